"""The store, in the SQL that SQLite and PostgreSQL share."""

import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar

import msgspec
import trio

from quintet_actors.errors import ConfigError, SessionBusy, StoreError
from quintet_actors.events import Event
from quintet_actors.ports import Step
from quintet_actors.state import checkpoint as checkpoints
from quintet_actors.state.checkpoint import Checkpoint
from quintet_actors.state.transcript import Message

from ..util.codec import converter, event_from, from_json, to_json
from .database import (
    OUTAGE_SECONDS,
    PAGE_STEPS,
    RETRY_SECONDS,
    Database,
    SqlConnection,
    Unreachable,
    placeholders,
    session_row,
)
from .listing import COLUMNS, SETTINGS, page_of_rows, session_infos
from .records import NEW, RUNNING, Lease, Saved, SessionInfo, Ticket
from .search import add_names, add_words
from .writer import Writer, explain

T = TypeVar("T")
_Row = tuple[Any, ...]
_Commit = tuple[_Row, Step]  # the session's new values, which begin with its id, seq and step number

# Reading is mostly decoding, which more threads would only slow.
READERS = 2
MAX_IDS = 500  # in one query


class Store:
    """The sessions in one database. Every method may raise StoreError. Cancellation never tears a write."""

    def __init__(self, database: Database) -> None:
        self.database, self._owner = database, database.owner
        self.writer = Writer(database)
        self._readers = trio.CapacityLimiter(READERS)

    async def read(self, query: Callable[[SqlConnection], T]) -> T:
        """Run a query in a thread. The wait for a server that is away can be cancelled."""
        deadline = trio.current_time() + OUTAGE_SECONDS
        while True:
            try:
                return await trio.to_thread.run_sync(self._read, query, limiter=self._readers)
            except Unreachable:
                if trio.current_time() > deadline:
                    raise
            except self.database.errors as error:
                raise explain(self.database, error) from None
            await trio.sleep(RETRY_SECONDS)

    def _read(self, query: Callable[[SqlConnection], T]) -> T:
        self.writer.check_open()  # only now, since the store may have closed while this waited for a thread
        return self.database.read(query)

    async def close(self) -> None:
        """Refuse new work and wait for what has begun, so that no connection is closed under a query."""
        await self.writer.close()
        self._readers.total_tokens = 1
        await trio.to_thread.run_sync(lambda: None, limiter=self._readers)

    async def create(
        self, session_id: str, workspace: str | None, settings: bytes, messages: Sequence[Message] = (), title: str = ""
    ) -> None:
        """Add a session. A fork has the `messages` and the `title` of another from the start."""

        def create(connection: SqlConnection) -> None:
            row = "(?, ?, ?, ?, ?, ?, NULL, 0, ?, 0, NULL, ?, NULL, ?)"
            sql = f"INSERT INTO sessions VALUES {row} ON CONFLICT DO NOTHING"
            values = (session_id, now := time.time(), now, workspace, title, NEW, int(bool(messages)), b"", b"")
            if not connection.execute(sql, values).rowcount:
                raise ConfigError(f"A session {session_id!r} exists already. Open it, or choose another id.")
            connection.execute("INSERT INTO settings VALUES (?, ?)", (session_id, settings))
            add_names(connection, session_id, workspace, title)
            if messages:
                sql = "INSERT INTO steps VALUES (?, 0, 1, 1, ?, ?, NULL)"
                connection.execute(sql, (session_id, b"[]", to_json(messages)))

        await self.writer.call(create)

    async def delete(self, session_id: str) -> None:
        def delete(connection: SqlConnection) -> None:
            self._take(connection, session_id, submitted=True)
            for table in "steps", "mail", "settings", "words":
                connection.execute(f"DELETE FROM {table} WHERE session = ?", (session_id,))
            connection.execute("DELETE FROM sessions WHERE id = ?", (session_id,))

        await self.writer.call(delete)

    async def acquire(self, session_id: str, *, submitted: bool = False) -> Lease:
        """Become the session's one driver, until a last step or `release`.

        A session whose run was submitted is busy, unless the caller comes for that `submitted` run.
        """

        def acquire(connection: SqlConnection) -> Lease:
            self._take(connection, session_id, submitted)
            connection.execute(
                "UPDATE sessions SET run = CASE WHEN ticket IS NOT NULL THEN run END WHERE id = ?",
                (session_id,),
            )
            seq, step, start, status, ticket, asks = connection.execute(  # RETURNING would need SQLite 3.35
                "SELECT seq, step, start_seq, status, ticket, asks FROM sessions WHERE id = ?", (session_id,)
            ).fetchall()[0]
            return Lease(
                session_id=session_id,
                seq=seq,
                step=step,
                start_seq=start,
                status=status,
                ticket=from_json(ticket, Ticket) if ticket else None,
                asks=bytes(asks),
            )

        return await self.writer.call(acquire)

    def _take(self, connection: SqlConnection, session_id: str, submitted: bool) -> None:
        """Take a session that is free, or whose host has died. The host itself keeps its own callers apart."""
        take = "UPDATE sessions SET owner = ? WHERE id = ? AND coalesce(owner, ?) = ?"
        take += "" if submitted else " AND ticket IS NULL"
        if connection.execute(take, (self._owner, session_id, self._owner, self._owner)).rowcount:
            return
        owner, ticket = session_row(connection, "owner, ticket", session_id)
        if ticket and not submitted:
            raise SessionBusy(f"The session {session_id!r} has a run with the workers. Wait for it, or interrupt it.")
        if self.database.is_alive(connection, owner or "") or not (
            connection.execute(take, (self._owner, session_id, owner, owner)).rowcount
        ):
            raise SessionBusy(f"The session {session_id!r} has a run in another process. Wait for it, or interrupt it.")

    async def release(self, lease: Lease) -> None:
        sql = "UPDATE sessions SET owner = NULL WHERE id = ? AND owner = ?"
        await self.writer.call(lambda connection: connection.execute(sql, (lease.session_id, self._owner)).rowcount)

    async def commit(self, lease: Lease, step: Step, ticket: Ticket | None = None) -> None:
        """Store one step durably. With a `ticket`, the step submits a run."""
        seq, number = lease.seq + len(step.events), lease.step + 1
        start = seq if step.restart else lease.start_seq
        status = step.status or lease.status
        owner = None if step.last else self._owner
        run_id = None if step.last and status != RUNNING else lease.run_id
        head = (lease.session_id, seq, number, start, status, owner, run_id, lease.asks)
        if lease.settings or ticket:
            await self.writer.submit(self._append_first, ((head, step), lease, ticket))
        else:
            await self.writer.submit(self._append, (head, step))
        lease.seq, lease.step, lease.start_seq, lease.status, lease.settings = seq, number, start, status, None
        lease.prompt = ""

    def _append_first(
        self, connection: SqlConnection, firsts: Sequence[tuple[_Commit, Lease, Ticket | None]]
    ) -> Sequence[None]:
        """The first commits of runs, which also store the session's settings, title and ticket."""
        results = self._append(connection, [commit for commit, _, _ in firsts])
        for _, lease, ticket in firsts:
            if lease.settings:
                connection.execute(
                    "UPDATE settings SET value = ? WHERE session = ?", (lease.settings, lease.session_id)
                )
            connection.execute(
                "UPDATE sessions SET updated = ?, title = CASE title WHEN '' THEN ? ELSE title END WHERE id = ?",
                (time.time(), lease.title, lease.session_id),
            )
            if lease.prompt:
                add_words(connection, lease.session_id, lease.prompt)
            if ticket:
                connection.execute("UPDATE sessions SET ticket = ? WHERE id = ?", (to_json(ticket), lease.session_id))
        return results

    def _append(self, connection: SqlConnection, commits: Sequence[_Commit]) -> Sequence[None]:
        """Append a group of commits in two statements, since each statement contends for the interpreter lock.

        The group is padded to a power of two, because the statement for each size stays prepared with its values:
        without that, a busy host with large tool results needs a third more memory.
        """
        size = 1 << (len(commits) - 1).bit_length()
        padding = [((None,) * 9, (None,) * 7)] * (size - len(commits))
        heads, rows = zip(*map(_rows_of, commits), *padding, strict=True)
        moved = connection.execute(
            "UPDATE sessions SET seq = new.column2, step = new.column3, start_seq = new.column4, status = new.column5, "
            "owner = new.column6, run = new.column7, asks = new.column8, "
            "checkpoint = CASE length(new.column9) WHEN 0 THEN checkpoint ELSE new.column9 END, "
            f"ticket = CASE new.column5 WHEN '{RUNNING}' THEN ticket END "
            f"FROM (VALUES {placeholders(len(heads), 9)}) AS new "
            "WHERE id = new.column1 AND owner = ? AND step = new.column3 - 1",
            (*chain.from_iterable(heads), self._owner),
        )
        if moved.rowcount != len(commits):  # the fence: nothing is written by a host that has lost the session
            raise StoreError("This host no longer holds the session, so it may not commit to it.")
        insert = (
            f"INSERT INTO steps SELECT * FROM (VALUES {placeholders(len(rows), 7)}) AS new WHERE column1 IS NOT NULL"
        )
        connection.execute(insert, tuple(chain.from_iterable(rows)))
        return [None] * len(commits)

    async def load(self, lease: Lease) -> Saved:
        def load(connection: SqlConnection) -> Saved:
            (data,) = session_row(connection, "checkpoint", lease.session_id)
            checkpoint = checkpoint_from(data)
            transcript = _transcript(connection, lease.session_id, lease.start_seq)
            return Saved(messages=transcript, checkpoint=checkpoint, unreadable=bool(data) and not checkpoint)

        return await self.read(load) if lease.step else Saved(messages=(), checkpoint=None, unreadable=False)

    async def messages(self, session_id: str) -> tuple[Message, ...]:
        return await self.read(lambda c: _transcript(c, session_id, session_row(c, "start_seq", session_id)[0]))

    async def checkpoint(self, session_id: str) -> Checkpoint | None:
        return await self.read(lambda connection: checkpoint_from(session_row(connection, "checkpoint", session_id)[0]))

    async def snapshots(self) -> set[str]:
        """The sessions that have a workspace, and the snapshots that they name."""

        def gather(connection: SqlConnection) -> set[str]:
            found: set[str | None] = set()
            for key, data in connection.execute("SELECT id, checkpoint FROM sessions WHERE workspace IS NOT NULL"):
                fields = msgspec.json.decode(data or b"{}")
                if fields and fields.get("version") != checkpoints.VERSION:
                    raise StoreError(f"The session {key!r} is from a newer Quintet. Prune with that one, or delete it.")
                found.add(key)
                if work := fields.get("work"):
                    found |= {work["baseline"], work["snapshot"], *(fact["snapshot"] for fact in work["facts"])}
            return {snapshot for snapshot in found if snapshot}

        return await self.read(gather)

    async def events(self, session_id: str, after: int) -> list[Event]:
        """The next page of events, which is empty at the end."""

        def read(connection: SqlConnection) -> list[Event]:
            sql = f"SELECT events FROM steps WHERE session = ? AND seq > ? ORDER BY seq, step LIMIT {PAGE_STEPS}"
            rows = connection.execute(sql, (session_id, after))
            stored = chain.from_iterable(msgspec.json.decode(data) for (data,) in rows)
            return [event_from(fields) for fields in stored if fields["seq"] > after]

        return await self.read(read)

    async def moved(self, seqs: Mapping[str, int]) -> dict[str, int | None]:
        """The last seq of each session that is not at the given one, or None if it was deleted."""
        return await self._mismatches("seq", list(seqs.items()))

    async def lost(self, session_ids: Iterable[str]) -> Collection[str]:
        """Those of these sessions that this host does not hold."""
        return await self._mismatches("owner", [(session_id, self._owner) for session_id in session_ids])

    async def _mismatches(self, column: str, expected: Sequence[tuple[str, Any]]) -> dict[str, Any]:
        """The sessions whose column is not as expected. SQL compares them, since returning each row is costly."""

        def compare(connection: SqlConnection) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for start in range(0, len(expected), MAX_IDS):
                batch = expected[start : start + MAX_IDS]
                sql = (
                    f"SELECT column1, {column} FROM (VALUES {placeholders(len(batch), 2)}) AS expected "
                    f"LEFT JOIN sessions ON id = column1 WHERE {column} IS NULL OR {column} <> column2"
                )
                found |= connection.execute(sql, tuple(chain.from_iterable(batch))).fetchall()
            return found

        return await self.read(compare)

    async def settings(self, session_id: str) -> bytes:
        return bytes(await self.read(lambda connection: session_row(connection, SETTINGS, session_id)[0]))

    async def info(self, session_id: str) -> SessionInfo:
        (info,) = await self.read(lambda c: session_infos(self.database, c, [session_row(c, COLUMNS, session_id)]))
        return info

    async def sessions(
        self,
        *,
        workspace: str | None,
        statuses: Sequence[str],
        before: tuple[float, str] | None,
        limit: int,
        search: str | None = None,
        waiting: bool = False,
    ) -> list[SessionInfo]:
        """A page of sessions, the latest first. The statuses running, queued and crashed each bring all three."""
        return await self.read(
            lambda c: session_infos(
                self.database, c, page_of_rows(c, workspace, statuses, before, limit, search, waiting)
            )
        )

    async def get(self, key: str) -> bytes | None:
        row = await self.read(lambda c: c.execute("SELECT value FROM cache WHERE key = ?", (key,)).fetchall())
        return bytes(row[0][0]) if row else None

    async def put(self, key: str, value: bytes) -> None:
        sql = "INSERT INTO cache VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        await self.writer.call(lambda connection: connection.execute(sql, (key, value)).rowcount)


def _rows_of(commit: _Commit) -> tuple[_Row, _Row]:
    """A commit's values for `sessions` and `steps`. The writer encodes them, so a commit that waits holds no JSON."""
    head, step = commit
    checkpoint, sent = (to_json(value) if value else b"" for value in (step.checkpoint, step.sent))
    return (*head, checkpoint), (*head[:3], int(step.restart), to_json(step.events), to_json(step.messages), sent)


def _transcript(connection: SqlConnection, session_id: str, start_seq: int) -> tuple[Message, ...]:
    messages: list[Any] = []
    sql = "SELECT restart, messages FROM steps WHERE session = ? AND seq >= ? ORDER BY seq, step"
    for restart, added in connection.execute(sql, (session_id, start_seq)):
        messages[0 if restart else len(messages) :] = msgspec.json.decode(added)
    return converter().structure(messages, tuple[Message, ...])


def checkpoint_from(data: bytes) -> Checkpoint | None:
    fields = msgspec.json.decode(data or b"{}")
    return converter().structure(fields, Checkpoint) if fields.get("version") == checkpoints.VERSION else None
