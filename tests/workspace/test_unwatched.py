"""Ignored folders that snapshots do not enter: hand-made files in a build folder, and a pattern protected late."""

import pytest

import quintet
from quintet.files.snapshots import build_folders
from quintet.testing import finish
from tests.acceptance.kit import ONE_CLAIM
from tests.support import shell, write

FILES = {".gitignore": "build/\nnode_modules/\n*.local\n", "build/notes.txt": "mine", "build/deep/a": "old"}


@pytest.mark.parametrize(
    "lines",
    [
        ["rm -rf build"],
        ["rm -rf build; mkdir build"],
        ["rm -rf build", "mkdir build; touch build/new"],
        ["rm -r build/*"],
    ],
)
async def test_undo_brings_back_what_a_command_removed_from_a_build_folder(project, lines):
    project.put(FILES)
    played = await project.play([*map(shell, lines), finish()])
    await project.host.prune()
    assert played.result.changed_files == (("build",) if lines == ["rm -rf build"] else ())
    assert await played.session.undo(dry_run=True) == quintet.Undone(("build/deep/a", "build/notes.txt"), ())
    await played.session.undo()
    assert {name: project.get(name) for name in FILES} == FILES


async def test_of_a_large_one_the_top_comes_back_and_the_rest_is_named(project, monkeypatch):
    monkeypatch.setattr(build_folders, "MAX_FILES", 1)
    project.put(FILES)
    played = await project.play([shell("rm -rf build"), finish()])
    assert "build. Undo cannot" in played.of("notice")[-1].message
    assert await played.session.undo() == quintet.Undone(("build/notes.txt",), ("build",))


async def test_a_build_that_is_made_again_or_moved_has_lost_nothing(project):
    project.put(FILES | {"app/build/b": "b", "app/main": ""})
    again = shell("mkdir -p build/deep; echo new | tee build/notes.txt build/deep/a; mv app moved")
    played = await project.play([shell("rm -rf build"), again, finish()])
    assert (await played.session.undo()).skipped == ()
    assert (project.get("build/deep/a"), project.get("app/build/b")) == ("new\n", "b")


@pytest.mark.parametrize("isolate", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ("true", "true", None),
        ("true", "echo 2 > a.local", "a.local (modified)"),
        ("true", "rm node_modules/p/a.js", "node_modules/p/a.js (deleted)"),
        ("echo 2 > a.local", "true", "a.local (modified)"),
        ("echo 2 > a.local", "printf 1 > a.local", None),
    ],
)
async def test_a_pattern_protected_on_a_resume_covers_ignored_files(project, isolate, before, after, found):
    project.put(FILES | {"a.local": "1", "node_modules/p/a.js": "1"})
    script = [shell(before), write("new"), shell(after), finish()]
    played = await project.play(script, budget=quintet.Budget(max_turns=2), isolate=isolate, **ONE_CLAIM)
    result = await played.session.resume(budget=quintet.Budget(max_turns=4), protect=["*.local", "node_modules/p"])
    details = [check.detail for check in result.checks if check.status != "pass" and check.kind == "unchanged"]
    assert details == ([f"Put back as they were: {found}"] if found else [])
    if not found:
        assert (result.reason, result.changed_files) == ("completed", ("new",))
        await played.session.undo()
        assert [project.get(name) for name in ("a.local", "node_modules/p/a.js", "new")] == ["1", "1", None]
