"""Snapshots of every released format still open. `freeze.py` made them."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import quintet
from quintet.testing import ScriptedModel
from tests.security.kit import put
from tests.workspace.freeze import AFTER, BEFORE, LARGE, LATEST, places


def load(version, name, database, root):
    """The store names the workspace, as text and inside hexadecimal blobs."""
    folder, workspace = places(version)
    old, new = str(workspace), str(root)
    script = (folder / name).read_text().replace(old, new).replace(old.encode().hex().upper(), new.encode().hex())
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("version", range(1, LATEST + 1))
async def test_a_frozen_run_is_shown_undone_and_redone(root, tmp_path, version):
    before = BEFORE | ({"docs/large": LARGE} if version > 1 else {})
    for name in AFTER:
        put(root, {name: AFTER[name]})
        (root / name).chmod(0o644)
    load(version, "sessions.sql", tmp_path / "sessions.db", root)
    async with quintet.open_host(tmp_path / "sessions.db") as host:
        folder = Path(host.resources.workspaces.data_dir, hashlib.sha256(bytes(root)).hexdigest()[:40])
        load(version, "snapshots-1.sql", folder / "snapshots-1.db", root)
        session = await host.open_session("frozen", model=ScriptedModel([]))
        changed = [line for line in (await session.diff()).splitlines() if line[0] in "+-" and line[1] not in "+-"]
        assert [line for line in changed if line != "-line"] == ["-x = 1", "+x = 2", "-old", "+y = 1"]
        assert (await session.undo()).restored == tuple(sorted((before | AFTER).keys() - {".gitignore"}))
        assert texts(root) == before
        await session.redo()
        assert texts(root) == AFTER


def texts(root):
    return {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
