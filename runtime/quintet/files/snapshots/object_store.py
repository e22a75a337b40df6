"""Where one workspace's snapshots are kept: an SQLite file of contents and trees, each stored once by its digest."""

import fcntl
import hashlib
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

from quintet_actors.errors import WorkspaceError

# Another process may be storing a large baseline of the same workspace.
BUSY_SECONDS = 60
# The rollback journal, unlike WAL, also works on a volume that several machines share.
_SETTINGS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL;"
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS objects (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, rules TEXT, folders TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unseen (run TEXT, path BLOB, before TEXT, after TEXT, PRIMARY KEY (run, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pauses (run TEXT, stopped TEXT, resumed TEXT);
CREATE TABLE IF NOT EXISTS checkpoints (name TEXT PRIMARY KEY, snapshot TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS listings (data BLOB);
COMMIT;
"""
FILE = "snapshots-1.db"  # the number is the format's version
IN_USE = "in-use"

# An entry is "MODE-DIGEST", with IGNORED after it if it is seen only for being protected. "" is no entry.
IGNORED = "!"
DIGEST_LENGTH = 40
TREE = f"{stat.S_IFDIR:o}-"


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest_of_file(file: BufferedReader) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def run_of(snapshot: str) -> str:
    return snapshot.partition(".")[0]


def tree_of(snapshot: str) -> str:
    return snapshot.partition(".")[2]


def split_entry(entry: str) -> tuple[int, str]:
    mode, digest = entry.removesuffix(IGNORED).split("-")
    return int(mode, 8), digest


class ObjectStore:
    """While one is open, in any process, pruning leaves its workspace alone. Writes last from `db.commit()` on."""

    def __init__(self, directory: Path, *, pruning: bool = False) -> None:
        self._in_use = _hold(directory, fcntl.LOCK_EX | fcntl.LOCK_NB if pruning else fcntl.LOCK_SH)
        try:
            self.db = sqlite3.connect(directory / FILE, timeout=BUSY_SECONDS, check_same_thread=False)
            self.db.executescript(_SETTINGS)
            if not self.rows("SELECT 1 FROM sqlite_master LIMIT 1"):
                self.db.executescript(_SCHEMA)
        except sqlite3.Error:
            os.close(self._in_use)
            raise

    def close(self) -> None:
        self.db.close()
        with suppress(OSError):
            os.utime(self._in_use, ns=(time.time_ns(),) * 2)
        os.close(self._in_use)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.db.execute(query, values).fetchall()

    def has(self, digest: str) -> bool:
        return bool(self.rows("SELECT 1 FROM objects WHERE digest = ?", digest))

    def put(self, data: bytes) -> str:
        if not self.has(digest := digest_of(data)):
            self.rows("INSERT OR IGNORE INTO objects VALUES (?, ?)", digest, zlib.compress(data, 1))
        return digest

    def get(self, digest: str) -> bytes | None:
        """None for contents that were only hashed."""
        found = self.rows("SELECT data FROM objects WHERE digest = ?", digest)
        return zlib.decompress(found[0][0]) if found else None

    def need(self, digest: str) -> bytes:
        if (data := self.get(digest)) is None:
            raise gone()
        return data

    def put_tree(self, entries: Mapping[str, str]) -> str:
        """The entry for a folder. Its subfolders' names end with a slash. One with no files has no entry."""
        lines = [f"{entry} {name}" for name, entry in sorted(entries.items()) if entry]
        return TREE + self.put(os.fsencode("\0".join(lines))) if lines else ""

    def tree(self, entry: str) -> dict[str, str]:
        lines = os.fsdecode(self.need(split_entry(entry)[1])).split("\0") if entry else ()
        return {name: entry for entry, name in (line.split(" ", 1) for line in lines)}

    def differences(self, before: str, after: str, folder: str = "") -> Iterator[tuple[str, str, str]]:
        """Each file's path with its entries in two trees, where they differ. Equal subtrees are not read."""
        if before == after:
            return
        old, new = self.tree(before), self.tree(after)
        for name in sorted(old.keys() | new.keys()):
            pair = old.get(name, ""), new.get(name, "")
            if name.endswith("/"):
                yield from self.differences(*pair, folder + name)
            elif pair[0] != pair[1]:
                yield folder + name, *pair


def gone() -> WorkspaceError:
    return WorkspaceError("The snapshot is gone: it was pruned, or taken with another data folder or workspace path.")


def _hold(directory: Path, how: int) -> int:
    while True:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
        try:
            fd = os.open(directory / IN_USE, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            if directory.exists():
                raise
            continue
        try:
            fcntl.flock(fd, how)
        except OSError:
            os.close(fd)
            raise
        if os.fstat(fd).st_nlink:  # else a prune removed the folder while this waited
            return fd
        os.close(fd)
