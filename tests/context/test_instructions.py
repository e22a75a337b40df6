# ruff: noqa: F811
import os
from pathlib import Path

import platformdirs
import pytest

from quintet.context.instructions import MAX_FILE_BYTES, load_instructions, nested_instructions
from quintet.files.workspaces import Workspaces
from quintet.testing import ScriptedModel, call, finish, together
from tests.context.world import open_session, put, readable, reader, root  # noqa: F401

RULES = "# Rules\n\nUse tabs in café.py.\n"


async def load(root, *deny):
    return await load_instructions(reader(root), readable(root, *deny), user_files=True)


async def nested(root, path, kept=()):
    async with Workspaces(root.parent / "data").open(root) as files:
        return await nested_instructions(files, path, kept, readable(root))


async def test_the_users_file_comes_first_then_the_repository_down_to_the_workspace(root):
    put(platformdirs.user_config_path("quintet"), {"AGENTS.md": "MINE"})
    put(root.parent, {"AGENTS.md": "ABOVE THE REPOSITORY"})
    put(root, {".git/HEAD": "", "AGENTS.md": "TOP", "apps/CLAUDE.md": "APPS", "apps/web/AGENTS.md": "WEB"})
    bundle = await load(root / "apps/web")
    assert bundle.text.split("\n\n")[1::2] == ["MINE", "TOP", "APPS", "WEB"]
    assert "## Instructions from ../../AGENTS.md" in bundle.text
    assert not bundle.warnings


async def test_outside_a_repository_no_parent_is_read(root):
    put(root.parent, {"AGENTS.md": "ABOVE"})
    assert (await load(root)).text == ""


@pytest.mark.parametrize(("agents", "expected"), [("A", "A"), (" \n", "C"), (Path("CLAUDE.md"), "C")])
async def test_claude_md_counts_only_where_agents_md_says_nothing(root, agents, expected):
    put(root, {"AGENTS.md": agents, "CLAUDE.md": "C"})
    assert (await load(root)).text.split("\n\n")[1:] == [expected]


@pytest.mark.parametrize("name", ["AGENTS.md", "agents.md", "Claude.MD"])
@pytest.mark.parametrize("text", ["\ufeff" + RULES, RULES.replace("\n", "\r\n"), RULES.replace("\n", "\r")])
async def test_files_as_people_save_them_read_the_same(root, name, text):
    put(root, {name: text})
    bundle = await load(root)
    assert (bundle.text, bundle.warnings) == (f"## Instructions from {name}\n\n{RULES.strip()}", ())


async def test_another_encoding_is_never_misread_in_silence(root):
    put(root, {"AGENTS.md": "Größe".encode("utf-16")})
    assert (await load(root)).text.endswith("\nGröße")
    put(root, {"AGENTS.md": "Use £.".encode("cp1252")})
    (warning,) = (await load(root)).warnings
    assert "save it as UTF-8" in warning


async def test_a_long_file_is_cut_visibly_and_not_inside_a_character(root):
    put(root, {"AGENTS.md": "x" + "é" * MAX_FILE_BYTES})
    bundle = await load(root)
    assert bundle.text.endswith("é\n[... truncated at 32,768 bytes; the rest is in AGENTS.md ...]")
    assert len(bundle.warnings) == 1


@pytest.mark.parametrize("target", ["../notes.md", ".env", "private/notes.md", "AGENTS.md"])
async def test_a_link_reaches_nothing_that_the_model_could_not_read(root, target):
    put(root, {"../notes.md": "SECRET", ".env": "SECRET", "private/notes.md": "SECRET", "AGENTS.md": Path(target)})
    bundle = await load(root, "read(private/**)")
    assert bundle.text == ""
    assert "AGENTS.md was skipped" in bundle.warnings[0]


async def test_a_link_above_the_workspace_reaches_no_secret(root):
    put(root, {".git/config": "SECRET", "AGENTS.md": Path(".git/config"), "app/main.py": ""})
    assert (await load(root / "app")).text == ""


async def test_a_pipe_is_not_waited_for(root):
    os.mkfifo(root / "AGENTS.md")
    put(root, {"CLAUDE.md": "FALLBACK"})
    bundle = await load(root)
    assert "FALLBACK" in bundle.text
    assert "not a plain file" in bundle.warnings[0]


async def test_each_folder_on_the_way_gives_its_note_once(root):
    put(root, {"AGENTS.md": "ROOT", "a/AGENTS.md": "A", "a/b/c/CLAUDE.md": "C", "z/AGENTS.md": "Z"})
    for path in ("a/b/c/new.py", "a/b/c", "z/../a/b/c/d/new.py", str(root / "a/b/c/new.py")):
        assert [note.keep for note in await nested(root, path)] == ["instructions:a", "instructions:a/b/c"]
    (note,) = await nested(root, "a/b/c/new.py", {"instructions:a"})
    assert note.text == "For files under a/b/c/:\n\n## Instructions from a/b/c/CLAUDE.md\n\nC"


@pytest.mark.parametrize(
    "path", ["../out/x", "link/x", "node_modules/p/x", "a\0b/x", "\ud800/x", "x" * 5000 + "/x", "."]
)
async def test_no_note_comes_from_outside_or_from_a_dependency(root, path):
    put(root, {"../out/AGENTS.md": "NO", "link": Path("../out"), "node_modules/p/AGENTS.md": "NO"})
    assert await nested(root, path) == []


async def test_a_folders_instructions_reach_the_model_once_when_it_is_touched(root):
    put(root, {"AGENTS.md": "ROOT_RULE", "web/AGENTS.md": "WEB_RULE", "web/a.js": "a", "web/b.js": "b"})
    reads = together(call("read_file", path="web/a.js"), call("read_file", path="web/b.js"))
    model = ScriptedModel([reads, call("write_file", path="web/c.js", content=""), finish()])
    async with open_session(root, model) as session:
        await session.run("Follow the web rule")
    assert [model.seen(turn).count("WEB_RULE") for turn in range(3)] == [0, 1, 1]
    assert "ROOT_RULE" in model.prompts[0].system
    assert model.prompts[0].system == model.prompts[2].system
