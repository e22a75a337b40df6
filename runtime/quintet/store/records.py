"""The records that the store returns."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from attrs import define, frozen

from quintet_actors.events import Event, event_of
from quintet_actors.state.checkpoint import Checkpoint
from quintet_actors.state.transcript import Message

NEW, QUEUED, RUNNING, SUSPENDED, CRASHED = "new", "queued", "running", "suspended", "crashed"
UNDONE = "undone"


@frozen(kw_only=True)
class Ticket:
    """A submitted run, until it ends. It holds no word of the task, which stays in the store."""

    session_id: str
    run_id: str
    after: int  # its events come after this seq
    interactive: bool
    resumed_from: str | None
    prompted: bool  # until the run begins, its prompt is the last note in its checkpoint
    notices: tuple[str, ...]
    storage: str  # tells the submitter's data folder from others


@frozen(kw_only=True)
class SessionInfo:
    """A session, as it is listed.

    `status` is "new", "queued" (it waits for a worker), "running", "suspended" (its host closed), "crashed" (its host
    died), "undone", or its last stop reason.
    """

    id: str
    workspace: str | None
    model: str | None
    title: str
    status: str
    created: datetime
    updated: datetime
    seq: int
    metadata: Mapping[str, Any]
    cursor: str  # for `list_sessions(after=)`
    ticket: Ticket | None = None  # of its run, if that was submitted and has not ended


@define(kw_only=True)
class Lease:
    """The right to commit to one session, and where its log stands."""

    session_id: str
    seq: int
    step: int
    start_seq: int
    status: str
    ticket: Ticket | None
    run_id: str | None = None  # for other processes to see from the next commit on, like the open asks
    asks: bytes = b""
    settings: bytes | None = None  # the session's, which the next commit stores
    title: str = ""  # stored with them, if the session has none
    prompt: str = ""  # its words are stored with them, for searches

    def next_event(self, payload: object, last: Checkpoint, run_id: str = "") -> Event:
        """An event that the host adds while no actors run, at the turn and phase of the `last` checkpoint."""
        return event_of(
            payload,
            seq=self.seq + 1,
            session_id=self.session_id,
            run_id=run_id or last.run_id,
            turn=last.usage.turns,
            phase=last.phase,
            timestamp=datetime.now(UTC),
        )


@frozen(kw_only=True)
class Saved:
    """A session as its last commit left it."""

    messages: tuple[Message, ...]
    checkpoint: Checkpoint | None
    unreadable: bool  # there is a checkpoint, but of an unknown version
