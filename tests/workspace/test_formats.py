"""Snapshots of every released format still open. `freeze.py` made them."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import quintet
from quintet.testing import ScriptedModel
from tests.security.kit import put
from tests.workspace.freeze import AFTER, BEFORE, FOLDER, WORKSPACE


def load(name, database, root):
    """The store names the workspace, as text and inside hexadecimal blobs."""
    old, new = str(WORKSPACE), str(root)
    script = (FOLDER / name).read_text().replace(old, new).replace(old.encode().hex().upper(), new.encode().hex())
    database.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(script)


async def test_a_run_of_format_1_is_shown_and_undone(root, tmp_path):
    for name in AFTER:
        put(root, {name: AFTER[name]})
        (root / name).chmod(0o644)
    load("sessions.sql", tmp_path / "sessions.db", root)
    async with quintet.open_host(tmp_path / "sessions.db") as host:
        folder = Path(host.resources.workspaces.data_dir, hashlib.sha256(bytes(root)).hexdigest()[:40])
        load("snapshots-1.sql", folder / "snapshots-1.db", root)
        session = await host.open_session("frozen", model=ScriptedModel([]))
        changed = [line for line in (await session.diff()).splitlines() if line[0] in "+-" and line[1] not in "+-"]
        assert changed == ["-x = 1", "+x = 2", "-old", "+y = 1"]
        assert (await session.undo()).restored == ("app.py", "docs/old.md", "notes.local", "src/new.py")
    assert {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()} == BEFORE
