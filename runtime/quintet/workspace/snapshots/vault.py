"""Where one workspace's snapshots are kept: an SQLite file of contents and trees, each stored once by its digest."""

import fcntl
import hashlib
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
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
CREATE TABLE IF NOT EXISTS checkpoints (name TEXT PRIMARY KEY, snapshot TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS listings (data BLOB);
COMMIT;
"""
_FILE = "snapshots-1.db"  # the number is the format's version
_IN_USE = "in-use"

# An entry is "MODE-DIGEST", with IGNORED after it if it is seen only for being protected. "" is no entry.
IGNORED = "!"
DIGEST_LENGTH = 40
TREE = f"{stat.S_IFDIR:o}-"


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


def digest_of_file(file: BufferedReader) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def split_entry(entry: str) -> tuple[int, str]:
    mode, digest = entry.removesuffix(IGNORED).split("-")
    return int(mode, 8), digest


class Vault:
    """While one is open, in any process, pruning leaves its workspace alone. Writes last from `db.commit()` on."""

    def __init__(self, place: Path, *, pruning: bool = False) -> None:
        self._in_use = _hold(place, fcntl.LOCK_EX | fcntl.LOCK_NB if pruning else fcntl.LOCK_SH)
        try:
            self.db = sqlite3.connect(place / _FILE, timeout=BUSY_SECONDS, check_same_thread=False)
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


def _hold(place: Path, how: int) -> int:
    while True:
        place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        place.mkdir(mode=0o700, exist_ok=True)
        try:
            fd = os.open(place / _IN_USE, os.O_RDWR | os.O_CREAT, 0o600)
        except FileNotFoundError:
            if place.exists():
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


def prune(data_dir: Path, keep: Collection[str], since: int) -> int:
    """Drop what `keep` does not need, in every workspace that has not been in use `since`. Returns the bytes freed."""
    freed = 0
    for file in data_dir.glob(f"*/{_FILE}"):
        with suppress(BlockingIOError, FileNotFoundError), closing(Vault(file.parent, pruning=True)) as vault:
            if (file.parent / _IN_USE).stat().st_mtime_ns < since:
                size = file.stat().st_size
                if _sweep(vault, keep):
                    size -= file.stat().st_size
                else:
                    _remove(file.parent)
                freed += max(size, 0)
    return freed


def _remove(place: Path) -> None:
    """The lock goes last, since a run may start afresh here as soon as it has gone."""
    for name in (_FILE, f"{_FILE}-journal", _IN_USE):
        (place / name).unlink(missing_ok=True)
    with suppress(OSError):
        place.rmdir()


def _sweep(vault: Vault, keep: Collection[str]) -> bool:
    """False if nothing here is needed."""
    runs = {run for (run,) in vault.rows("SELECT run FROM runs")} & {snapshot.partition(".")[0] for snapshot in keep}
    if not runs:
        return False
    vault.db.create_function("kept", 1, lambda snapshot: snapshot.partition(".")[0] in runs)
    for table, column in (("runs", "run"), ("unseen", "run"), ("checkpoints", "snapshot")):
        vault.rows(f"DELETE FROM {table} WHERE NOT kept({column})")
    snapshots = [*keep, *(snapshot for (snapshot,) in vault.rows("SELECT snapshot FROM checkpoints"))]
    entries = [tree for run, _, tree in (snapshot.partition(".") for snapshot in snapshots) if run in runs]
    entries += [entry for row in vault.rows("SELECT before, after FROM unseen") for entry in row]
    needed = _reach(vault, entries) | {
        digest for row in vault.rows("SELECT rules, folders FROM runs") for digest in row
    }
    vault.db.create_function("needed", 1, needed.__contains__)
    if vault.db.execute("DELETE FROM objects WHERE NOT needed(digest)").rowcount:
        vault.rows("DELETE FROM listings")  # they vouch for contents that are now gone
    vault.db.commit()
    return True


def _reach(vault: Vault, entries: list[str]) -> set[str]:
    seen = {""}
    while entries:
        if (entry := entries.pop()) not in seen:
            seen.add(entry)
            with suppress(WorkspaceError):  # pruned earlier
                entries += vault.tree(entry).values() if entry.startswith(TREE) else ()
    return {split_entry(entry)[1] for entry in seen if entry}
