import os
import random
import shutil
import sys
from contextlib import suppress

import pytest

from quintet import Undone
from quintet.files.snapshots import keeping, undoing
from tests.workspace.runs import a_run, patch, redo, undo
from tests.workspace.trees import contents, git, needs_git, put

NAMES = ["a", "b", "é c"]
MODES = [0o600, 0o644, 0o755, 0o444, 0o4750]


def disturb(root, draw):
    """One random change. Files, folders and links take each other's places."""
    path, other = (root.joinpath(*draw.choices(NAMES, k=draw.randint(1, 3))) for _ in range(2))
    action = draw.choice(["write", "write", "write", "link", "mode", "remove", "move"])
    with suppress(OSError, RuntimeError):
        if action == "move":
            return path.rename(other)
        if action == "mode":
            return path.is_file() and path.chmod(draw.choice(MODES))
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "write":
            path.write_bytes(draw.choice([b"", b"a\r\n", b"\xef\xbb\xbf", draw.randbytes(50)]))
        elif action == "link":
            path.symlink_to(draw.choice(NAMES))
    return None


@pytest.mark.parametrize("seed", range(20))
async def test_undo_and_redo_restore_bytes_modes_and_links_exactly(root, workspaces, seed):
    draw = random.Random(seed)
    for _ in range(25):
        disturb(root, draw)
    before = contents(root)
    async with a_run(workspaces, root) as run:
        for _ in range(8):
            async with run.call():
                disturb(root, draw)
    after = contents(root)
    differing = tuple(sorted(path for path in before | after if before.get(path) != after.get(path)))
    assert await undo(workspaces, root, dry_run=True) == Undone(differing, ())
    assert contents(root) == after
    assert await undo(workspaces, root) == Undone(differing, ())
    assert contents(root) == before
    assert await undo(workspaces, root) == Undone((), ())
    assert await redo(workspaces, root) == Undone(differing, ())
    assert contents(root) == after


async def changing(workspaces, root, files):
    async with a_run(workspaces, root) as run, run.call():
        put(root, files)


def texts(root):
    return {path: data.decode() for path, (_, data) in contents(root).items() if path != ".gitignore"}


async def test_undo_leaves_what_has_changed_since(root, workspaces, either_worker):
    put(root, {"a": "0", "b": "0", "mine": "0"})
    await changing(workspaces, root, {"a": "run", "b": "run", "new": "run"})
    put(root, {"b": "me", "mine": "me", "new": "me"})
    assert await undo(workspaces, root) == Undone(restored=("a",), skipped=("b", "new"))
    assert texts(root) == {"a": "0", "b": "me", "mine": "me", "new": "me"}


async def test_a_line_that_the_user_adds_between_two_edits_stays_and_is_in_no_patch(root, workspaces):
    put(root, {"a": (start := "1\n2\n3\n4\n5\n")})
    async with a_run(workspaces, root) as run:
        async with run.call():
            put(root, {"a": (text := start.replace("1", "one"))})
        put(root, {"a": (text := text.replace("3", "mine")), "diary": "mine"})
        async with run.call():
            put(root, {"a": text.replace("5", "five")})
    changed = [line for line in (await patch(workspaces, root)).splitlines()[3:] if line[0] in b"+-"]
    assert changed == [b"-1", b"+one", b"-5", b"+five"]
    assert await undo(workspaces, root) == Undone(("a",), ())
    assert texts(root) == {"a": start.replace("3", "mine"), "diary": "mine"}


async def test_undo_counts_the_runs_that_changed_something(root, workspaces):
    put(root, {".gitignore": "*.log"})
    for files in ({"a": "1"}, {"a": "2"}, {}, {"a": "3"}, {"test.log": ""}):
        await changing(workspaces, root, files)
    for runs, left in ((1, "2"), (1, "2"), (2, "1")):
        await undo(workspaces, root, runs)
        assert texts(root) == {"a": left}
    await changing(workspaces, root, {"b": "4"})
    await undo(workspaces, root, 2)
    assert texts(root) == {}
    await workspaces.prune(needing_the_session)
    for back in ({"a": "1", "b": "4"}, {"a": "2", "b": "4"}, {"a": "3", "b": "4", "test.log": ""}):
        await redo(workspaces, root)
        assert texts(root) == back
    assert await redo(workspaces, root) == Undone((), ())
    await undo(workspaces, root, None)
    assert texts(root) == {}


async def needing_the_session():
    return ["session"]


async def test_what_redo_must_skip_waits_for_a_later_redo_and_holds_up_no_other(root, workspaces):
    for name in "ab":
        await changing(workspaces, root, {name: "run"})
        await undo(workspaces, root)
    put(root, {"b": "mine"})
    assert await redo(workspaces, root) == Undone((), ("b",))
    assert await redo(workspaces, root) == Undone(("a",), ())
    (root / "b").rename(root / "c")
    assert await redo(workspaces, root) == Undone(("b",), ())
    assert texts(root) == {"a": "run", "b": "run", "c": "mine"}


async def test_undo_brings_back_folders_and_removes_only_those_the_run_made(root, workspaces):
    put(root, {"private/a": ""})
    (root / "private").chmod(0o700)
    (root / "empty").mkdir()
    async with a_run(workspaces, root) as run, run.call():
        shutil.rmtree(root / "private")
        put(root, {"empty/a": "", "made/deep/a": ""})
    await undo(workspaces, root)
    assert sorted(os.listdir(root)) == ["empty", "private"]
    assert (root / "private").stat().st_mode & 0o777 == 0o700


async def test_undo_never_writes_through_a_link(root, workspaces, tmp_path):
    put(tmp_path, {"root/src/a": "0", "outside/b": ""})
    async with a_run(workspaces, root) as run, run.call():
        shutil.rmtree(root / "src")
    (root / "src").symlink_to(tmp_path / "outside")
    assert (await undo(workspaces, root)).skipped == ("src/a",)
    assert os.listdir(tmp_path / "outside") == ["b"]


@needs_git
async def test_what_was_moved_is_moved_back_though_it_is_not_stored(root, workspaces, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_KEPT_BYTES", 100_000)
    put(root, {".gitignore": "/app/uploads/\nnode_modules/\n", "app/lib/a": "", "app/node_modules/m/i.js": ""})
    put(root, {"app/uploads/photo": "only", "app/uploads/film": bytes(200_000), "app/asset": bytes(200_001)})
    git(root / "app/lib", "init")
    before = contents(root)
    async with a_run(workspaces, root) as run, run.call():
        (root / "app").rename(root / "service")
    after = contents(root)
    assert not any(kept is False for kept in run.lost.values())
    assert (await undo(workspaces, root)).skipped == ()
    assert (contents(root), sorted(os.listdir(root))) == (before, [".gitignore", "app"])
    assert (root / "app/lib/.git/HEAD").exists()
    assert (await redo(workspaces, root)).skipped == ()
    assert (contents(root), sorted(os.listdir(root))) == (after, [".gitignore", "service"])


@needs_git
async def test_a_repository_that_the_run_made_goes_and_comes_back_whole(root, workspaces):
    async with a_run(workspaces, root) as run, run.call():
        put(root, {"lib/a": "", "used/a": ""})
        for name in ("lib", "used"):
            git(root / name, "init")
    put(root, {"used/mine": ""})
    assert await undo(workspaces, root) == Undone(("lib/.git", "lib/a", "used/a"), ("used/.git",))
    assert os.listdir(root) == ["used"]
    await workspaces.prune(needing_the_session)
    await redo(workspaces, root)
    assert git(root / "lib", "status", "--short") == "?? a\n"


async def test_an_ignored_log_that_only_grew_is_left_without_a_word(root, workspaces):
    put(root, {".gitignore": "*.log", "server.log": "1", "notes.log": "mine"})
    await changing(workspaces, root, {"server.log": "12", "notes.log": "other"})
    put(root, {"server.log": "123"})
    assert await undo(workspaces, root) == Undone(("notes.log",), ())


async def test_a_moved_file_stays_if_its_old_place_is_taken(root, workspaces):
    put(root, {"a": "only copy"})
    async with a_run(workspaces, root) as run, run.call():
        (root / "a").rename(root / "b")
    put(root, {"a": "new"})
    assert await undo(workspaces, root) == Undone((), ("a", "b"))


async def test_undo_does_not_delete_a_file_that_is_too_large_to_store(root, workspaces, monkeypatch):
    monkeypatch.setattr(keeping, "MAX_KEPT_BYTES", 100_000)
    await changing(workspaces, root, {"big": bytes(200_000)})
    assert await undo(workspaces, root) == Undone((), ("big",))


async def test_ignored_files_come_back_and_lost_packages_are_listed(root, workspaces):
    mine = {"dev.db": "rows", "notes/todo": "mine"}
    put(root, mine | {".gitignore": "*.db\nnotes\nenv\n", "env/pyvenv.cfg": "", "__pycache__/a.pyc": ""})
    async with a_run(workspaces, root) as run, run.call():
        (root / "dev.db").unlink()
        for name in ("notes", "env", "__pycache__"):
            shutil.rmtree(root / name)
    assert run.lost == {"dev.db": True, "env": False, "notes/todo": True}
    assert await patch(workspaces, root) == b""
    assert await undo(workspaces, root) == Undone(("dev.db", "notes/todo"), ("env",))
    assert texts(root) == mine


async def test_source_and_other_ignored_files_are_kept_however_many_assets_come_first(root, workspaces, monkeypatch):
    for limit in ("ASSET_BYTES", "IGNORED_FOLDER_BYTES"):
        monkeypatch.setattr(keeping, limit, 250_000)
    put(root, {f"{folder}/{n}": bytes(100_000 + n) for folder in ("assets", "data") for n in range(4)})
    put(root, (mine := {"src/long.py": "x\n" * 200_000, "var/dev.db": "rows"}) | {".gitignore": "data\nvar\n"})
    async with a_run(workspaces, root) as run, run.call():
        for name in ("assets", "data", "src", "var"):
            shutil.rmtree(root / name)
    assert (await undo(workspaces, root)).skipped == ("assets/2", "assets/3", "data/2", "data/3")
    assert texts(root).items() >= mine.items()


async def test_a_file_tools_write_to_a_package_goes_back_to_the_start_of_that_run(root, workspaces):
    put(root, {".gitignore": "node_modules", "node_modules/a": "0"})
    for number in "12":
        async with a_run(workspaces, root) as run:
            for name, data in (("a", "draft"), ("a", "later"), (number, "")):
                async with run.call():
                    await run.files.write(run.baseline, f"node_modules/{name}", data.encode())
            async with run.call():
                put(root, {"node_modules/a": number})
    assert (await undo(workspaces, root)).restored == ("node_modules/2", "node_modules/a")
    assert (root / "node_modules/a").read_text() == "1"


async def test_a_run_keeps_only_the_versions_of_a_large_file_that_undo_and_checkpoints_need(root, workspaces):
    versions = [random.Random(n).randbytes(300_000) for n in range(9)]
    put(root, {"big": versions[0]})
    async with a_run(workspaces, root) as run:
        for number, data in enumerate(versions[1:], 1):
            async with run.call():
                put(root, {"big": data})
            if number == 4:
                await run.files.name_snapshot("half", position := await run.files.position(run.baseline))
    for _ in range(5):
        await changing(workspaces, root, {"big": (root / "big").read_bytes() + b"a line"})
    assert sum(file.stat().st_size for file in workspaces.data_dir.glob("*/*.db")) < 5 * 300_000
    await undo(workspaces, root, 5)
    async with a_run(workspaces, root, "other") as run, run.call():
        await run.files.revert(position, ["big"])
    assert (root / "big").read_bytes() == versions[4]
    await undo(workspaces, root, session="other")
    await undo(workspaces, root, None)
    assert (root / "big").read_bytes() == versions[0]


async def test_a_cut_off_undo_is_finished_by_the_next_and_taken_back_as_one(root, workspaces, monkeypatch):
    put(root, dict.fromkeys("abc", "0"))
    await changing(workspaces, root, dict.fromkeys("abc", "1"))
    real = undoing.disk.put

    def dying(root, path, *rest, **more):
        if path == "b":
            put(workspaces.data_dir.parent / "root", {".quintet-0123456789ab": "draft"})
            raise ZeroDivisionError
        real(root, path, *rest, **more)

    monkeypatch.setattr(undoing.disk, "put", dying)
    with pytest.raises(ZeroDivisionError):
        await undo(workspaces, root)
    monkeypatch.undo()
    assert await undo(workspaces, root) == Undone(("b", "c"), ())
    assert texts(root) == dict.fromkeys("abc", "0")
    assert await redo(workspaces, root) == Undone(("a", "b", "c"), ())


async def test_many_files_come_back_with_few_flushes(root, workspaces, monkeypatch):
    put(root, {f"{n % 7}/{n}": str(n) for n in range(200)})
    (root / "0/0").chmod(0o751)
    (root / "link").symlink_to("0/0")
    before = contents(root)
    async with a_run(workspaces, root) as run, run.call():
        shutil.rmtree(root / "0")
        (root / "link").unlink()
        put(root, dict.fromkeys(contents(root), "new"))
    put(root, {"1/1": "the user's"})
    flushes, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: flushes.append(fsync(fd)))
    assert (await undo(workspaces, root)).skipped == ("1/1",)
    assert contents(root) == before | {"1/1": (before["1/1"][0], b"the user's")}
    assert len(flushes) < 5 or sys.platform != "linux"
    assert not list(workspaces.data_dir.glob("*/drafts/*"))
