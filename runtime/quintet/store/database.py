"""The interface to a SQL database. All of it blocks, so it is called only in threads."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeVar

from quintet_actors.errors import SessionNotFound, StoreError

T = TypeVar("T")

# A server that is away is waited for this long, which outlasts a restart or a failover, and asked at this pace.
OUTAGE_SECONDS, RETRY_SECONDS = 60, 0.2
PAGE_STEPS = 64  # commits that are read at once


class Unreachable(StoreError):
    """The database's server is away."""


class SqlConnection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any] = ..., /) -> Any:
        """Run one statement, whose placeholders are `?`, and give a DB-API cursor."""


class Database(Protocol):
    name: str  # for messages; it holds no password
    owner: str  # this host, as the `owner` of the sessions that it drives
    errors: tuple[type[Exception], ...]
    files: Sequence[Path]  # on this machine, which runs must not see
    identity: str  # a file name that is the same for all its hosts, and no other store's
    data_dir: Path  # for snapshots, unless the host names another

    def open(self, migrate: Callable[[SqlConnection], None]) -> None:
        """Connect, call `migrate` in a transaction that other openers wait for, and show this host to be alive."""

    def close(self) -> None: ...

    def write(self, change: Callable[[SqlConnection], T]) -> T:
        """One durable transaction, of the writer thread. `change` may be called again, but takes effect once."""

    def read(self, query: Callable[[SqlConnection], T]) -> T: ...

    def is_alive(self, connection: SqlConnection, owner: str) -> bool:
        """Whether that host still holds its sessions."""


def in_one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def placeholders(rows: int, columns: int) -> str:
    return ", ".join([f"({', '.join('?' * columns)})"] * rows)


def steps_from(
    connection: SqlConnection, columns: str, session_id: str, seq: int, *, backwards: bool = False
) -> Iterator[Sequence[Any]]:
    """These columns of a session's commits, from the first whose seq is at least `seq`, or back from before it."""
    sign, order = ("<", "DESC") if backwards else (">", "ASC")
    sql = f"SELECT seq, step, {columns} FROM steps WHERE session = ? AND (seq, step) {sign} (?, ?) "
    sql += f"ORDER BY 1 {order}, 2 {order} LIMIT {PAGE_STEPS}"
    position = (seq, 0)
    while rows := connection.execute(sql, (session_id, *position)).fetchall():
        position = rows[-1][:2]
        yield from (row[2:] for row in rows)


def session_row(connection: SqlConnection, columns: str, session_id: str) -> Sequence[Any]:
    rows: list[Any] = connection.execute(f"SELECT {columns} FROM sessions WHERE id = ?", (session_id,)).fetchall()
    if not rows:
        raise SessionNotFound(f"There is no session {session_id!r} in this store.")
    return tuple(rows[0])
