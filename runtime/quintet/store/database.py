"""What differs between SQL databases. All of it blocks, so it is called only in threads."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any:
        """Run one statement, whose placeholders are `?`, and give a DB-API cursor."""


class Database(Protocol):
    name: str  # for messages; it holds no password
    owner: str  # this host, as the `owner` of the sessions that it drives
    errors: tuple[type[Exception], ...]
    files: Sequence[Path]  # on this machine, which runs must not see
    data_dir: Path  # for snapshots, unless the host names another

    def open(self) -> None: ...

    def close(self) -> None: ...

    def writing(self) -> AbstractContextManager[Connection]:
        """One durable transaction. Only the writer thread calls this."""

    def reading(self) -> AbstractContextManager[Connection]: ...

    def is_alive(self, connection: Connection, owner: str) -> bool:
        """Whether that host still holds its sessions."""
