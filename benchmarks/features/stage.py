"""The workspaces and stores that the rows need. Making them is not timed."""

import os
import shutil
import sqlite3
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

import trio
from attrs import frozen

import quintet
from quintet.frontends.server.service import MARK
from quintet.testing import ScriptedModel, call, finish, together

from .embedded import Job

ANSWER = "All is done."
OLD = "old"
PYTHON = tuple(dict.fromkeys(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")))
PAGE_LINES = 25  # about 1 KB


def source(lines: int, word: str = "value") -> str:
    return "".join(f"{word}_{n} = compute({n}, scale={n % 97})  # a line\n" for n in range(lines))


@frozen
class Stage:
    folder: Path
    sources: Sequence[Path] = PYTHON

    def fresh(self, files: dict[str, str] | None = None, **fields: object) -> Job:
        """A job on a new store and a new workspace."""
        place = Path(tempfile.mkdtemp(dir=self.folder))
        (workspace := place / "workspace").mkdir()
        for name, text in (files or {}).items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text)
        return Job(**{"store": str(place / "store.db"), "workspace": str(workspace)} | fields)

    def after(self, job: Job, **fields: object) -> Job:
        """A job on a copy of that job's store, and in its session."""
        copy = self.fresh(**{"workspace": job.workspace, "session": OLD} | fields)
        with closing(sqlite3.connect(job.store)) as old, closing(sqlite3.connect(copy.store)) as new:
            old.backup(new)
        return copy


def play(job: Job, script: Iterable[quintet.Completion], window: int = 200_000) -> Job:
    """Leave a session named OLD in the job's store."""

    async def run() -> None:
        model = ScriptedModel([*script, finish(ANSWER)], context_window=window, record=False)
        policy = quintet.Policy(exploration_window=10**6, turns=10**6, auto_compactions=10**6)
        options = {"rules": {"allow": ["shell(*)"]}, "metadata": {MARK: True}}  # a server shows only its own sessions
        async with quintet.open_host(job.store) as host:
            session = await host.create_session(job.workspace, id=OLD, model=model, **options)
            result = await session.run("Do the work.", profile=policy, suite="off")
        assert result.outcome == "accepted", result.message

    trio.run(run)
    return job


def _source_files(root: Path) -> Iterable[Path]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - {".git", "__pycache__", "site-packages"})
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())


@cache
def tree(stage: Stage, percent: int) -> Job:
    """A git repository of that share of the real files, evenly spread, and a store that has a snapshot of it."""
    job = stage.fresh(options={"suite": "off"})  # else a change would run whatever tests the tree has
    for root in stage.sources:
        for path in list(_source_files(root))[:: 100 // percent]:
            (target := Path(job.workspace, root.name, path.relative_to(root))).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, target)
    return _with_snapshot(committed(job))


@cache
def shaped(stage: Stage, shape: str, size: int) -> tuple[Job, str]:
    """A tree of small files, with a store that has a snapshot of it, and the folder in it to work in."""
    folder, names = {
        "flat": ("all", (f"all/m{n}.py" for n in range(size))),
        "deep": ("in/" * size + "last", ("in/" * (n % size) + f"m{n}.py" for n in range(20 * size))),
        "installed": ("src", (f"node_modules/p{n // 50}/lib{n // 10}/m{n}.js" for n in range(size))),
        "no git": ("src", (f"src/p{n // 400}/q{n // 20}/m{n}.py" for n in range(size))),
    }[shape]
    job = stage.fresh({".gitignore": "node_modules\n"} | {name: source(2, f"v{n}") for n, name in enumerate(names)})
    return _with_snapshot(job if shape == "no git" else committed(job)), folder


def _with_snapshot(job: Job) -> Job:
    return play(job, [call("shell", command="true")])


def committed(job: Job) -> Job:
    git = ["git", "-C", job.workspace, "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "gc.auto=0"]
    for words in (["init", "-q"], ["-c", "core.compression=0", "add", "-A"], ["commit", "-qm", "Import"]):
        subprocess.run([*git, *words], check=True, env={"PATH": os.environ["PATH"]})
    return job


@cache
def long_session(stage: Stage, turns: int, reads: int = 1, window: int = 200_000) -> Job:
    """Each turn reads so many pages of 1 KB."""
    job = stage.fresh({f"part{n}.py": source(PAGE_LINES * 100, f"value{n}") for n in range(turns * reads // 100 + 1)})

    def read(page: int) -> quintet.Completion:
        return call("read_file", path=f"part{page // 100}.py", offset=page % 100 * PAGE_LINES + 1, limit=PAGE_LINES)

    return play(job, (together(*map(read, range(n * reads, (n + 1) * reads))) for n in range(turns)), window)


@cache
def crowded(stage: Stage, sessions: int) -> Job:
    """A store of one real session, and older copies of its row: `copy-1` is the newest of those."""
    job = play(stage.fresh(), [])
    numbers = f"WITH RECURSIVE numbers(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < {sessions - 1})"
    changed = {
        "text": "'copy ' || n || ' ' || text",
        "id": "'copy-' || n",
        "session": "'copy-' || n",
        "updated": "updated - n",
    }
    with closing(sqlite3.connect(job.store)) as connection, connection:
        for table in ("sessions", "settings", "words"):
            columns = [changed.get(name, name) for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")]
            connection.execute(f"{numbers} INSERT INTO {table} SELECT {', '.join(columns)} FROM {table}, numbers")
    return job
