"""Where one workspace's snapshots are kept: an SQLite file of contents and trees, each stored once by its digest."""

import fcntl
import hashlib
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

from quintet_actors.errors import SnapshotGone, WorkspaceError

from ..patches import blob_id
from . import borrowed
from .borrowed import Borrowed, Clean

# Another process may be storing a large baseline of the same workspace.
BUSY_SECONDS = 60
_SETTINGS = "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304"
# Each takes the file to the next format. Once released, one is never edited: add another.
_MIGRATIONS = ("""
CREATE TABLE IF NOT EXISTS objects (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, rules TEXT, folders TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unseen (run TEXT, path BLOB, before TEXT, after TEXT, PRIMARY KEY (run, path)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS pauses (run TEXT, stopped TEXT, resumed TEXT);
CREATE TABLE IF NOT EXISTS checkpoints (name TEXT PRIMARY KEY, snapshot TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS listings (data BLOB)
""", """
DELETE FROM listings;
CREATE TABLE pieces (digest TEXT NOT NULL UNIQUE, data BLOB NOT NULL);
CREATE TABLE large (digest TEXT PRIMARY KEY, pieces TEXT NOT NULL, run TEXT);
CREATE TABLE blob_ids (digest TEXT PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE records (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, session TEXT NOT NULL, kind TEXT NOT NULL,
    run_ids TEXT NOT NULL, began REAL NOT NULL, byproducts TEXT NOT NULL DEFAULT '[]',
    acting_from TEXT, acting_since INTEGER NOT NULL DEFAULT 0);
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, record INTEGER NOT NULL, path BLOB NOT NULL,
    before TEXT NOT NULL, after TEXT NOT NULL, undone_by INTEGER);
CREATE INDEX edits_by_record ON edits (record);
CREATE TABLE provenance (
    path BLOB, entry TEXT, finished TEXT, trusted TEXT, kind TEXT, PRIMARY KEY (path, entry)) WITHOUT ROWID;
CREATE TABLE marks (name TEXT PRIMARY KEY, value) WITHOUT ROWID
""", """
DELETE FROM listings;
CREATE TABLE quick_looks (record INTEGER NOT NULL, tree TEXT NOT NULL, acted_from INTEGER, acted_until INTEGER);
-- Some marks are large, and a table without row ids reads each row whole to compare its key.
ALTER TABLE marks RENAME TO old_marks;
CREATE TABLE marks (name TEXT PRIMARY KEY, value);
INSERT INTO marks SELECT * FROM old_marks;
DROP TABLE old_marks
""")  # fmt: skip
FILE = "snapshots-1.db"  # every format has this name; SQLite's user_version gives it from 2 on
COMPANIONS = ("-journal", "-wal", "-shm")  # the endings of the files that SQLite keeps beside it
IN_USE = "in-use"  # its time is when Quintet last wrote or closed the store
WRITER_ENDED = "writer-ended"  # its time is when the last run that was cut off had ended
# A larger file is stored in pieces, so that appending to it or changing a page stores little.
PIECE_BYTES = 128 << 10
# A store that something else has written to is read through before it is trusted, if that takes under a second.
MAX_VERIFIED_BYTES = 64 << 20

# The flags of an entry: it is ignored, and seen for being protected; or it is recorded for undo alone.
IGNORED, UNCHECKED = "!", "~"
FLAGS = IGNORED + UNCHECKED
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


def position_of(checkpoint: str) -> int | None:
    """A checkpoint is "RUN.@POSITION", a place in the journal. None for a snapshot."""
    _, found, position = checkpoint.partition("@")
    return int(position) if found else None


def split_entry(entry: str) -> tuple[int, str]:
    mode, digest = entry.rstrip(FLAGS).split("-")
    return int(mode, 8), digest


class Damaged(Exception):
    """The store's file does not hold what was written to it."""


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged | zlib.error) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(directory: Path) -> Path:
    """Move a damaged store out of the way, so that the next use starts a new one."""
    aside = directory / f"damaged-{time.time_ns()}.db"
    os.rename(directory / FILE, aside)
    for ending in COMPANIONS:
        with suppress(FileNotFoundError):
            os.rename(directory / f"{FILE}{ending}", f"{aside}{ending}")
    with suppress(FileNotFoundError):
        os.rename(directory / borrowed.FOLDER, f"{aside}-{borrowed.FOLDER}")
    return aside


class ObjectStore:
    """While one is open, in any process, pruning leaves its workspace alone. Writes last from `commit()` on."""

    def __init__(self, directory: Path, root: Path | None = None, *, pruning: bool = False) -> None:
        self._in_use = _hold(directory, fcntl.LOCK_EX | fcntl.LOCK_NB if pruning else fcntl.LOCK_SH)
        self.directory, self._root = directory, root
        self._borrowed: Borrowed | None = None
        self.run: str | None = None  # the run whose look this is, which may drop the large files that only it stored
        try:
            # A transaction that began by reading could not wait for another's write, and would fail.
            self.db = sqlite3.connect(
                directory / FILE, timeout=BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            self.db.executescript(_SETTINGS)
            self._verify()
            self._migrate()
        except BaseException:
            os.close(self._in_use)
            raise

    def write_ahead(self) -> None:
        """Change to a write-ahead log, unless another process is writing. A commit then takes one sync.

        A store starts with a rollback journal, which writes a large first snapshot once, and works on a shared volume.
        """
        self.commit()
        with suppress(sqlite3.OperationalError):
            self.rows("PRAGMA journal_mode = WAL")

    def _verify(self) -> None:
        status = (self.directory / FILE).stat()
        if status.st_mtime_ns > os.fstat(self._in_use).st_mtime_ns and 0 < status.st_size <= MAX_VERIFIED_BYTES:
            if self.rows("PRAGMA quick_check(1)") != [("ok",)]:
                raise Damaged("its tables are broken")
            for (table,) in self.rows("SELECT name FROM sqlite_master WHERE name IN ('objects', 'pieces')"):
                for (data,) in self.db.execute(f"SELECT data FROM {table}"):
                    zlib.decompress(data)

    def _migrate(self) -> None:
        if (version := self.rows("PRAGMA user_version")[0][0]) > len(_MIGRATIONS):
            raise WorkspaceError(f"The snapshots in {self.directory} are from a newer Quintet. Upgrade Quintet.")
        if version < len(_MIGRATIONS):
            self.db.executescript("PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE")
            for script in _MIGRATIONS[self.rows("PRAGMA user_version")[0][0] :]:  # another process may have come first
                for statement in script.split(";"):
                    self.rows(statement)
            self.rows(f"PRAGMA user_version = {len(_MIGRATIONS)}")
            self.commit()

    @property
    def borrowed(self) -> Borrowed:
        """It is settled before anything is stored, so that equal contents always have one digest."""
        if self._borrowed is not None:
            return self._borrowed
        is_settled = not self._is_empty()
        found = self.rows("SELECT value FROM marks WHERE name = 'borrowed'")
        contents = Borrowed(self.directory, found[0][0] if found else b"", self._root)
        self._borrowed = contents if found or is_settled else None
        return contents

    def borrow(self, root: Path, spend: Callable[[int], None]) -> Clean:
        """In a new store, borrow what git holds of a checkout. Gives the files that need not be read."""
        if not self._is_empty():
            return {}
        self.rows("DELETE FROM marks WHERE name = 'borrowed'")  # it waits for any other process's first snapshot
        if not self._is_empty():
            self.rollback()
            return {}
        catalogue, clean = borrowed.borrow(root, self.directory, spend)
        self.rows("INSERT INTO marks VALUES ('borrowed', ?)", catalogue)
        self._borrowed = None
        return clean

    def _is_empty(self) -> bool:
        return not self.rows("SELECT 1 FROM objects LIMIT 1")

    def rest(self) -> None:
        """End the git that reads borrowed contents."""
        if self._borrowed:
            self._borrowed.close()

    def rollback(self) -> None:
        self.rest()
        self._borrowed = None
        self.db.rollback()

    def close(self) -> None:
        self.rest()
        self.db.close()
        self._note_use()
        os.close(self._in_use)

    def commit(self) -> None:
        if self.db.in_transaction:
            self.db.commit()
            self._note_use()

    def _note_use(self) -> None:
        with suppress(OSError):
            os.utime(self._in_use, ns=(time.time_ns(),) * 2)

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.db.execute(query, values).fetchall()

    def has(self, digest: str) -> bool:
        return self._is_in("objects", digest) or self._is_in("large", digest) or self.borrowed.size(digest) is not None

    def _is_in(self, table: str, digest: str) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {table} WHERE digest = ?", digest))

    def put(self, data: bytes) -> str:
        if self.borrowed and self.borrowed.size(blob := blob_id(data)) is not None:
            return blob
        return self._put(data, "objects")

    def _put(self, data: bytes, table: str) -> str:
        if not self._is_in(table, digest := digest_of(data)):
            # Compressing media gains nothing, and takes most of the time that storing it does.
            is_dense = len(data) == PIECE_BYTES and len(zlib.compress(data[-4096:], 1)) > 4000
            self.rows(f"INSERT OR IGNORE INTO {table} VALUES (?, ?)", digest, zlib.compress(data, 0 if is_dense else 1))
        return digest

    def put_file(self, file: BufferedReader) -> str:
        if len(data := file.read(PIECE_BYTES)) < PIECE_BYTES:
            return self.put(data)
        whole, pieces = hashlib.sha256(), []
        while data:
            whole.update(data)
            pieces.append(self._put(data, "pieces"))
            data = file.read(PIECE_BYTES)
        digest = whole.hexdigest()[:DIGEST_LENGTH]
        shared = "ON CONFLICT (digest) DO UPDATE SET run = NULL WHERE run != coalesce(excluded.run, '')"
        self.rows(f"INSERT INTO large VALUES (?, ?, ?) {shared}", digest, " ".join(pieces), self.run)
        return digest

    def get(self, digest: str) -> bytes | None:
        """None for contents that were only hashed."""
        for (data,) in self.rows("SELECT data FROM objects WHERE digest = ?", digest):
            return zlib.decompress(data)
        for (pieces,) in self.rows("SELECT pieces FROM large WHERE digest = ?", digest):
            found = [self.rows("SELECT data FROM pieces WHERE digest = ?", piece) for piece in pieces.split()]
            if not all(found):
                raise Damaged("a part of a file is missing")
            return b"".join(zlib.decompress(rows[0][0]) for rows in found)
        return self.borrowed.get(digest)

    def own_digest(self, digest: str) -> str:
        """What `digest_of` gives for the contents, also if they are borrowed."""
        return digest if (data := self.borrowed.get(digest)) is None else digest_of(data)

    def least_size(self, digest: str) -> int:
        """The contents are at least this long. It reads none of them."""
        found = self.rows("SELECT pieces FROM large WHERE digest = ?", digest)
        return found[0][0].count(" ") * PIECE_BYTES if found else self.borrowed.size(digest) or 0

    def drop_large(self, digests: Collection[str]) -> None:
        if digests:
            self.db.executemany("DELETE FROM large WHERE digest = ?", ((digest,) for digest in digests))
            used = {piece for (pieces,) in self.rows("SELECT pieces FROM large") for piece in pieces.split()}
            spare = [row for row in self.rows("SELECT digest FROM pieces") if row[0] not in used]
            self.db.executemany("DELETE FROM pieces WHERE digest = ?", spare)

    def need(self, digest: str) -> bytes:
        if (data := self.get(digest)) is None:
            raise gone()
        return data

    def mark(self, name: str) -> Any:
        """A value that is stored under a name, or None."""
        return next((value for (value,) in self.rows("SELECT value FROM marks WHERE name = ?", name)), None)

    def set_mark(self, name: str, value: object) -> None:
        if self.mark(name) != value:  # most turns then write nothing
            self.rows("REPLACE INTO marks VALUES (?, ?)", name, value)

    def put_tree(self, entries: Mapping[str, str]) -> str:
        """The entry for a folder. Its subfolders' names end with a slash. One with no files has no entry."""
        if not (lines := [f"{entries[name]} {name}" for name in sorted(entries) if entries[name]]):
            return ""
        digest = digest_of(data := os.fsencode("\0".join(lines)))
        # It is mostly digests, so compressing gains less than half, and would take most of the time.
        self.db.execute("INSERT OR IGNORE INTO objects VALUES (?, ?)", (digest, zlib.compress(data, 0, 9)))
        return TREE + digest

    def tree(self, entry: str) -> dict[str, str]:
        return _parsed(self._lines(entry))

    def _lines(self, tree: str) -> list[str]:
        return os.fsdecode(self.need(split_entry(tree)[1])).split("\0") if tree else []

    def differences(self, before: str, after: str, folder: str = "") -> Iterator[tuple[str, str, str]]:
        """Each file's path with its entries in two trees, where they differ. Equal subtrees are not read."""
        if before == after:
            return
        old_lines, new_lines = set(self._lines(before)), set(self._lines(after))
        old, new = _parsed(old_lines - new_lines), _parsed(new_lines - old_lines)
        for name in sorted(old.keys() | new.keys()):
            pair = old.get(name, ""), new.get(name, "")
            if name.endswith("/"):
                yield from self.differences(*pair, folder + name)
            else:
                yield folder + name, *pair


class Trees:
    """Looks paths up in one tree. Each of its folders is read once."""

    def __init__(self, objects: ObjectStore, tree: str) -> None:
        self._objects, self._tree = objects, tree
        self._folders: dict[str, dict[str, str]] = {}

    def of(self, folder: str) -> dict[str, str]:
        """The entries in a folder, which is "" or ends with a slash."""
        if folder not in self._folders:
            self._folders[folder] = self._objects.tree(self.entry(folder) if folder else self._tree)
        return self._folders[folder]

    def entry(self, path: str) -> str:
        cut = path.rfind("/", 0, -1) + 1
        return self.of(path[:cut]).get(path[cut:], "")


def _parsed(lines: Iterable[str]) -> dict[str, str]:
    return {name: entry for entry, name in (line.split(" ", 1) for line in lines)}


def gone() -> SnapshotGone:
    return SnapshotGone("The snapshot is gone: it was pruned or damaged, or is in another data folder or workspace.")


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
