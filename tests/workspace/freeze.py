"""Writes a run's store and snapshots as SQL, for later versions to be tested on. The model is scripted.

    python tests/workspace/freeze.py

Once a format is released, its files are never written again.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish

LATEST = 3
BEFORE = {".gitignore": "*.local\n", "app.py": "x = 1\n", "docs/old.md": "old\n", "notes.local": "mine\n"}
AFTER = {".gitignore": "*.local\n", "app.py": "x = 2\n", "src/new.py": "y = 1\n", "notes.local": "theirs\n"}
LARGE = "line\n" * 30_000  # from format 2 on, the run also deletes a file that is stored in pieces


def places(version):
    """Where a format's files are, and the workspace that they name."""
    return Path(__file__).parent / f"format{version}", Path(f"/tmp/quintet-format{version}/project")


async def freeze():
    folder, workspace = places(LATEST)
    for name, text in (BEFORE | {"docs/large": LARGE}).items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    writes = [call("write_file", path=name, content=AFTER[name]) for name in ("app.py", "src/new.py", "notes.local")]
    model = ScriptedModel([*writes, call("shell", command="rm -r docs"), finish()])
    async with quintet.open_host(workspace.parent / "sessions.db") as host:
        options = {"id": "frozen", "model": model, "sandbox": "off", "rules": quintet.Rules(allow=["shell(*)"])}
        print(await (await host.create_session(workspace, **options)).run("Change it."))
    folder.mkdir()
    for file in workspace.parent.rglob("*.db"):
        with closing(sqlite3.connect(file)) as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            lines = [*connection.iterdump(), f"PRAGMA user_version = {version};\n"]
            (folder / f"{file.stem}.sql").write_text("\n".join(lines))
    shutil.rmtree(workspace.parent)


if __name__ == "__main__":
    trio.run(freeze)
