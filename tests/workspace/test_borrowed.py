"""What git holds is not copied, and undo still brings back every byte."""

import errno
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from quintet.files.patches import blob_id
from quintet.files.snapshots import borrowed, entries
from quintet.files.snapshots.object_store import digest_of
from quintet_actors.errors import WorkspaceError
from tests.workspace.runs import a_run, patch, redo, undo
from tests.workspace.trees import changed, contents, git, needs_git, put

pytestmark = needs_git
LARGE = random.Random(0).randbytes(400_000)


@pytest.fixture(autouse=True)
def borrow_from_small_checkouts(monkeypatch):
    monkeypatch.setattr(borrowed, "MIN_INDEX_BYTES", 0)


def commit(root, files):
    put(root, files)
    time.sleep(0.03)  # so that no file is as new as the index
    for command in ("init -q", "add -A", "commit -qm all"):
        git(root, *command.split())


def stored_bytes(workspaces):
    (file,) = workspaces.data_dir.glob("*/*.db")
    with closing(sqlite3.connect(file)) as db:
        return sum(db.execute(f"SELECT total(length(data)) FROM {t}").fetchone()[0] for t in ("objects", "pieces"))


async def wipe(workspaces, root):
    async with a_run(workspaces, root) as run, run.call():
        for name in contents(root).keys() - {".git"}:
            (root / name).unlink()


@pytest.mark.parametrize("state", ["loose", "packed", "worktree", "copied"])
async def test_a_clean_checkout_is_not_copied_and_outlasts_its_repository(root, workspaces, monkeypatch, state):
    origin = root if state in ("loose", "packed") else root.with_name("origin")
    commit(origin, {"a.py": "a\n", "b/large": LARGE, "b/empty": "", "c\nd": "e"})
    if state == "packed":
        git(root, "gc", "-q")
    elif state == "worktree":
        git(origin, "worktree", "add", "-q", "--detach", str(root))
    elif state == "copied":  # the index then describes other files
        shutil.copytree(origin, root, dirs_exist_ok=True)
    before, opened, open_in = contents(root), [], entries.disk.open_in
    monkeypatch.setattr(entries.disk, "open_in", lambda fd, name: opened.append(name) or open_in(fd, name))
    async with workspaces.open(root) as files:
        await files.snapshot(None)
    assert state in ("worktree", "copied") or not opened
    assert stored_bytes(workspaces) < 5000
    await wipe(workspaces, root)
    shutil.rmtree(origin / ".git")
    await undo(workspaces, root)
    assert contents(root) == before


async def test_an_amend_a_gc_and_a_prune_lose_nothing(root, workspaces):
    commit(root, {"a": "first\n", "large": LARGE})
    git(root, "gc", "-q")
    before = contents(root)
    async with a_run(workspaces, root) as run, run.call():
        put(root, {"a": "second\n", "large": "small\n"})
        for command in ("commit -qa --amend -m other", "reflog expire --expire=now --all", "gc -q --prune=now"):
            git(root, *command.split())
    after = contents(root)

    async def kept(*sessions):
        return sessions

    await workspaces.prune(lambda: kept("session"))
    assert b"-first\n+second\n" in await patch(workspaces, root)
    await undo(workspaces, root)
    assert contents(root) == before
    await redo(workspaces, root)
    assert contents(root) == after
    await undo(workspaces, root)
    async with a_run(workspaces, root) as run, run.call():
        pass  # its baseline finds that no work of a model's is left
    await workspaces.prune(kept)
    assert not list(workspaces.data_dir.iterdir())


async def test_files_that_differ_from_their_blobs_come_back_as_they_were(root, workspaces):
    git(root, "init", "-q")
    git(root, "config", "filter.same-size.clean", "tr a-z A-Z")
    git(root, "config", "filter.pointer.clean", "sha1sum")
    git(root, "config", "core.autocrlf", "input")
    attributes = "upper filter=same-size\nmodel.bin filter=pointer\nid ident\nwide working-tree-encoding=ISO-8859-1\n"
    files = {"upper": "abc", "model.bin": LARGE, "id": "$Id: 1 $", "wide": b"caf\xe9", "crlf": "a\r\nb\r\n"}
    commit(root, {".gitattributes": attributes, **files, "edited": "1", "assumed": "1", "staged": "1"})
    git(root, "config", "--unset", "core.autocrlf")
    git(root, "config", "filter.same-size.clean", f"touch {root.parent}/ran")
    git(root, "update-index", "--assume-unchanged", "assumed")
    for name in ("edited", "assumed", "staged"):
        old = (root / name).stat()
        (root / name).write_text("2")
        os.utime(root / name, ns=(old.st_atime_ns, old.st_mtime_ns))
    git(root, "add", "staged")
    (root.parent / "ran").unlink(missing_ok=True)
    before = contents(root)
    await wipe(workspaces, root)
    await undo(workspaces, root)
    assert contents(root) == before
    assert not (root.parent / "ran").exists()


def test_a_file_as_new_as_the_index_is_read(root, tmp_path):
    commit(root, {"old": "1"})
    commit(root, {"new": "2"})
    os.utime(root / ".git/index", ns=((root / "new").stat().st_ctime_ns,) * 2)
    _, clean = borrowed.borrow(root, tmp_path / "store", lambda _: None)
    assert clean == {borrowed.key_of((root / "old").stat()): blob_id(b"1")}


@pytest.mark.parametrize("obstacle", ["another file system", "shared objects"])
async def test_what_cannot_be_linked_is_copied(root, workspaces, monkeypatch, obstacle):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    commit(origin := root.with_name("origin"), {"large": LARGE})
    git(origin, "clone", "-q", "--shared" if obstacle == "shared objects" else "--local", ".", str(root))
    if obstacle == "another file system":
        monkeypatch.setattr(os, "link", refuse)
    await wipe(workspaces, root)
    shutil.rmtree(origin)
    await undo(workspaces, root)
    assert (root / "large").read_bytes() == LARGE


async def test_equal_contents_have_one_name_whether_borrowed_or_read(root, workspaces):
    commit(root, {"a": "1", "large": LARGE})
    async with a_run(workspaces, root) as run:
        async with run.call():
            put(root, {"a": "2", "large": LARGE})
        assert await changed(run.files, run.baseline) == {"a": "modified"}
        assert not await run.files.changed_by_others("a", digest_of(b"1"), digest_of(b"2"))
        async with run.call():
            put(root, {"a": "1"})
        assert await run.files.snapshot(run.baseline) == run.baseline
        assert not await run.files.changed_by_others("a", digest_of(b"2"), digest_of(b"1"))


async def test_a_damaged_object_is_an_error_and_no_file_gets_other_bytes(root, workspaces):
    commit(root, {"a": "1", "b": "2"})
    await wipe(workspaces, root)
    a, b = (root / ".git/objects" / blob[:2] / blob[2:] for blob in map(blob_id, (b"1", b"2")))
    a.chmod(0o600)
    a.write_bytes(b.read_bytes())
    with pytest.raises(WorkspaceError, match="Git cannot read"):
        await undo(workspaces, root)
    assert not (root / "a").exists()
