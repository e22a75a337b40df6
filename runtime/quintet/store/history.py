"""A session's commits, read back in order: for a fork, an export, or a look at the transcript."""

from collections.abc import Collection, Iterator

import msgspec
from attrs import frozen

from quintet_actors.events import Event
from quintet_actors.ports.model import Sent
from quintet_actors.state.result import Result
from quintet_actors.state.transcript import Message

from ..util.codec import converter, event_from, from_json
from .database import SqlConnection, session_row
from .sql import PAGE_STEPS, Store


@frozen(kw_only=True)
class StoredStep:
    """What one commit added to a session."""

    events: tuple[Event, ...]
    messages: tuple[Message, ...]
    restart: bool  # `messages` is the whole transcript from here on
    sent: tuple[Sent, ...]


def stored_steps(connection: SqlConnection, session_id: str) -> Iterator[StoredStep]:
    """All its commits, a page at a time. Use it inside `Store.read`."""
    sql = (
        "SELECT seq, step, restart, events, messages, sent FROM steps "
        f"WHERE session = ? AND (seq, step) > (?, ?) ORDER BY seq, step LIMIT {PAGE_STEPS}"
    )
    position = (0, 0)
    while rows := connection.execute(sql, (session_id, *position)).fetchall():
        position = rows[-1][:2]
        for _, _, restart, events, messages, sent in rows:
            yield StoredStep(
                events=tuple(map(event_from, msgspec.json.decode(events))),
                messages=from_json(messages, tuple[Message, ...]),
                restart=bool(restart),
                sent=from_json(sent, tuple[Sent, ...]) if sent else (),
            )


async def events_between(
    store: Store, session_id: str, after: int, until: int, types: Collection[str] | None
) -> list[Event]:
    """The events whose seq is above `after` and at most `until`. With `types`, only those of these types."""
    marks = [f'"{name}"'.encode() for name in types or ()]

    def may_hold(events: bytes) -> bool:
        """Looking for a name is cheaper than decoding."""
        return types is None or any(mark in events for mark in marks)

    def read(connection: SqlConnection) -> list[Event]:
        sql = "SELECT seq, step, events FROM steps WHERE session = ? AND (seq, step) > (?, ?) "
        sql += f"ORDER BY seq, step LIMIT {PAGE_STEPS}"
        position, found = (after + 1, 0), []
        while position[0] <= until and (rows := connection.execute(sql, (session_id, *position)).fetchall()):
            position = rows[-1][:2]
            stored = (fields for row in rows if may_hold(row[2]) for fields in msgspec.json.decode(row[2]))
            wanted = (fields for fields in stored if types is None or fields["type"] in types)
            found += [event_from(fields) for fields in wanted if after < fields["seq"] <= until]
        return found

    return await store.read(read)


async def last_result(store: Store, session_id: str) -> Result | None:
    """The result of its last run. None before the first, and while one has not ended."""

    def find(connection: SqlConnection) -> Result | None:
        sql = "SELECT seq, step, events FROM steps WHERE session = ? AND (seq, step) < (?, ?) "
        sql += f"ORDER BY seq DESC, step DESC LIMIT {PAGE_STEPS}"
        seq, ticket = session_row(connection, "seq, ticket", session_id)
        position = (seq + 1, 0)
        while not ticket and (rows := connection.execute(sql, (session_id, *position)).fetchall()):
            position = rows[-1][:2]
            for event in (event for row in rows for event in reversed(msgspec.json.decode(row[2]))):
                if event["type"] == "stop_reason_decided":
                    return converter().structure(event["payload"], Result)
                if event["type"] == "run_started" and not event["parent_run_id"]:
                    return None
        return None

    return await store.read(find)
