"""A session's commits, read back in order: for a fork, an export, or a look at the transcript."""

from collections.abc import Collection, Iterator
from math import inf

import msgspec
from attrs import frozen

from quintet_actors.events import Event
from quintet_actors.ports.model import Sent
from quintet_actors.state.result import Result
from quintet_actors.state.transcript import Message

from ..util.codec import converter, event_from, from_json
from .database import SqlConnection, session_row, steps_from
from .sql import Store


@frozen(kw_only=True)
class StoredStep:
    """What one commit added to a session."""

    events: tuple[Event, ...]
    messages: tuple[Message, ...]
    restart: bool  # `messages` is the whole transcript from here on
    sent: tuple[Sent, ...]


def stored_steps(connection: SqlConnection, session_id: str) -> Iterator[StoredStep]:
    """All its commits, a page at a time. Use it inside `Store.read`."""
    for restart, events, messages, sent in steps_from(connection, "restart, events, messages, sent", session_id, 0):
        yield StoredStep(
            events=tuple(map(event_from, msgspec.json.decode(events))),
            messages=from_json(messages, tuple[Message, ...]),
            restart=bool(restart),
            sent=from_json(sent, tuple[Sent, ...]) if sent else (),
        )


async def find_events(
    store: Store, session_id: str, types: Collection[str] | None, after: int = 0, until: float = inf
) -> list[Event]:
    """The events of these types, or of all, whose seq is above `after` and at most `until`."""
    marks = [f'"{name}"'.encode() for name in types or ()]

    def read(connection: SqlConnection) -> list[Event]:
        found = []
        for seq, events in steps_from(connection, "seq, events", session_id, after + 1):
            if types is None or any(mark in events for mark in marks):  # which is cheaper than decoding
                wanted = (fields for fields in msgspec.json.decode(events) if types is None or fields["type"] in types)
                found += [event_from(fields) for fields in wanted if after < fields["seq"] <= until]
            if seq >= until:
                break
        return found

    return await store.read(read)


async def last_result(store: Store, session_id: str) -> Result | None:
    """The result of its last run. None before the first, and while one has not ended."""

    def find(connection: SqlConnection) -> Result | None:
        seq, ticket = session_row(connection, "seq, ticket", session_id)
        for (events,) in () if ticket else steps_from(connection, "events", session_id, seq + 1, backwards=True):
            for event in reversed(msgspec.json.decode(events)):
                if event["type"] == "stop_reason_decided":
                    return converter().structure(event["payload"], Result)
                if event["type"] == "run_started" and not event["parent_run_id"]:
                    return None
        return None

    return await store.read(find)
