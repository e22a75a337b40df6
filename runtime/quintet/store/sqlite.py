"""The default database: one SQLite file, shared safely by the processes of one machine."""

import fcntl
import hashlib
import os
import secrets
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TypeVar

from quintet_actors.errors import StoreError

from .database import SqlConnection

T = TypeVar("T")

# How long to wait for another process's transaction.
BUSY_SECONDS = 30
OLDEST_VERSION = (3, 24)  # for ON CONFLICT


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error, OSError)

    def __init__(self, path: Path) -> None:
        self._path = path = path.expanduser().resolve()
        self.name, self.owner = str(path), secrets.token_hex(8)
        self.identity = f"sqlite-{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
        self.data_dir = path.with_name(f"{path.name}.d")
        self.files: Sequence[Path] = [
            *(path.with_name(path.name + end) for end in ("", "-wal", "-shm", "-journal")),
            self.data_dir,
        ]
        self._hosts = self.data_dir / "hosts"
        self._readers: list[sqlite3.Connection] = []
        self._opened = ExitStack()

    def open(self, migrate: Callable[[SqlConnection], None]) -> None:
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            needed = ".".join(map(str, OLDEST_VERSION))
            raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}. Use one with {needed} or later.")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):  # transcripts are private, and SQLite's side files take this mode too
            self._path.touch(0o600, exist_ok=False)
        self._writer = self._connect()
        tables = {name for (name,) in self._writer.execute("SELECT name FROM sqlite_master")}
        if tables and "quintet_format" not in tables:
            raise StoreError(f"{self.name} is another program's database. Name a new file as the store.")
        self.data_dir.mkdir(0o700, exist_ok=True)
        self._hosts.mkdir(exist_ok=True)
        with open(self.data_dir / "opening", "w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # a change of journal mode does not wait for other connections
            self._writer.execute("PRAGMA page_size = 8192")  # for a new file: most commits then fit in a page
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._announce()
        self.write(migrate)

    def _announce(self) -> None:
        """Hold a file's lock for as long as this host lives. The system frees it however the process ends."""
        for host in self._hosts.iterdir():
            if not self.is_alive(self._writer, host.name):
                host.unlink(missing_ok=True)
        mark = self._hosts / self.owner
        fcntl.flock(self._opened.enter_context(mark.open("w")), fcntl.LOCK_EX)
        self._opened.callback(mark.unlink, missing_ok=True)

    def close(self) -> None:
        self._opened.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        self._opened.enter_context(closing(connection))
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA temp_store = MEMORY")  # for the rows of a group commit
        connection.execute("PRAGMA fullfsync = ON")  # macOS otherwise leaves commits in the drive's cache
        return connection

    def write(self, change: Callable[[SqlConnection], T]) -> T:
        self._writer.execute("BEGIN IMMEDIATE")
        with self._writer:
            return change(self._writer)

    def read(self, query: Callable[[SqlConnection], T]) -> T:
        try:
            connection = self._readers.pop()
        except IndexError:
            connection = self._connect()
        try:
            return query(connection)
        finally:
            self._readers.append(connection)

    def is_alive(self, connection: SqlConnection, owner: str) -> bool:
        try:
            with open(os.path.join(self._hosts, owner)) as mark:
                fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
