import os
import random
import shutil
from contextlib import suppress

import pytest

from quintet import Undone
from quintet.files.snapshots import scan
from quintet.files.snapshots.history import BEFORE_UNDO
from tests.workspace.trees import contents, put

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


@pytest.mark.parametrize("seed", range(30))
async def test_undo_restores_bytes_modes_and_links_exactly(root, workspaces, seed):
    draw = random.Random(seed)
    for _ in range(25):
        disturb(root, draw)
    before = contents(root)
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        for _ in range(12):
            disturb(root, draw)
            final = await folder.snapshot(baseline)
    after = contents(root)
    differing = tuple(sorted(path for path in before | after if before.get(path) != after.get(path)))
    async with workspaces.open(root) as folder:
        assert await folder.undo(baseline, final) == Undone(differing, ())
        assert contents(root) == before
        assert await folder.undo(baseline, final) == Undone((), ())
        await folder.undo((await folder.named_snapshots()).get(BEFORE_UNDO, baseline), baseline)
    assert contents(root) == after


async def test_undo_leaves_what_has_changed_since(root, workspaces, either_worker):
    put(root, {"a": "0", "b": "0", "mine": "0"})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        put(root, {"a": "run", "b": "run", "new": "run"})
        final = await folder.snapshot(baseline)
        put(root, {"b": "me", "mine": "me", "new": "me"})
        assert await folder.undo(baseline, final) == Undone(restored=("a",), skipped=("b", "new"))
    assert [(root / name).read_text() for name in ("a", "b", "mine", "new")] == ["0", "me", "me", "me"]


async def test_undo_brings_back_folders_and_removes_only_those_the_run_made(root, workspaces):
    put(root, {"private/a": ""})
    (root / "private").chmod(0o700)
    (root / "empty").mkdir()
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        shutil.rmtree(root / "private")
        put(root, {"empty/a": "", "made/deep/a": ""})
        await folder.undo(baseline, await folder.snapshot(baseline))
    assert sorted(os.listdir(root)) == ["empty", "private"]
    assert (root / "private").stat().st_mode & 0o777 == 0o700


async def test_undo_never_writes_through_a_link(root, workspaces, tmp_path):
    put(tmp_path, {"root/src/a": "0", "outside/b": ""})
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        shutil.rmtree(root / "src")
        final = await folder.snapshot(baseline)
        (root / "src").symlink_to(tmp_path / "outside")
        assert (await folder.undo(baseline, final)).skipped == ("src/a",)
    assert os.listdir(tmp_path / "outside") == ["b"]


async def test_undo_does_not_delete_the_last_copy_of_a_file_too_large_to_store(root, workspaces):
    put(root, {"big": ""})
    os.truncate(root / "big", scan.MAX_KEPT_BYTES + 1)
    async with workspaces.open(root) as folder:
        baseline = await folder.snapshot(None)
        (root / "big").rename(root / "moved")
        assert await folder.undo(baseline, await folder.snapshot(baseline)) == Undone((), ("big", "moved"))
    assert os.listdir(root) == ["moved"]


async def test_ignored_files_that_a_tool_wrote_go_back_to_the_start_of_that_run(root, workspaces):
    put(root, {".gitignore": "*.local", "a.local": "0"})
    for run in "12":
        async with workspaces.open(root) as folder:
            await folder.lock(None)
            baseline = await folder.snapshot(None)
            for path, data in (("a.local", "draft"), ("a.local", "later"), (f"{run}.local", "")):
                await folder.write(baseline, path, data.encode())
            put(root, {"a.local": run})
            final = await folder.snapshot(baseline)
    async with workspaces.open(root) as folder:
        assert (await folder.undo(baseline, final)).restored == ("2.local", "a.local")
    assert (root / "a.local").read_text() == "1"


async def test_an_ignored_file_that_the_user_edited_since_is_left(root, workspaces):
    put(root, {".gitignore": "*.local", "a.local": "0"})
    async with workspaces.open(root) as folder:
        await folder.write(baseline := await folder.snapshot(None), "a.local", b"run")
    put(root, {"a.local": "me"})
    async with workspaces.open(root) as folder:
        assert await folder.undo(baseline, baseline) == Undone((), ("a.local",))
