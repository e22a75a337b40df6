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

FOLDER = Path(__file__).parent / "format1"
WORKSPACE = Path("/tmp/quintet-format1/project")  # the store names it
BEFORE = {".gitignore": "*.local\n", "app.py": "x = 1\n", "docs/old.md": "old\n", "notes.local": "mine\n"}
AFTER = {".gitignore": "*.local\n", "app.py": "x = 2\n", "src/new.py": "y = 1\n", "notes.local": "theirs\n"}


async def freeze():
    for name, text in BEFORE.items():
        (WORKSPACE / name).parent.mkdir(parents=True, exist_ok=True)
        (WORKSPACE / name).write_text(text)
    writes = [call("write_file", path=name, content=AFTER[name]) for name in ("app.py", "src/new.py", "notes.local")]
    model = ScriptedModel([*writes, call("shell", command="rm -r docs"), finish()])
    async with quintet.open_host(WORKSPACE.parent / "sessions.db") as host:
        options = {"id": "frozen", "model": model, "sandbox": "off", "rules": quintet.Rules(allow=["shell(*)"])}
        print(await (await host.create_session(WORKSPACE, **options)).run("Change it."))
    FOLDER.mkdir(exist_ok=True)
    for file in WORKSPACE.parent.rglob("*.db"):
        with closing(sqlite3.connect(file)) as connection:
            (FOLDER / f"{file.stem}.sql").write_text("\n".join(connection.iterdump()) + "\n")
    shutil.rmtree(WORKSPACE.parent)


if __name__ == "__main__":
    trio.run(freeze)
