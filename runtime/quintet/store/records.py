"""What the store gives back."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from attrs import define, frozen

from quintet_actors.state.checkpoint import Checkpoint
from quintet_actors.state.transcript import Message

NEW, RUNNING, SUSPENDED, CRASHED = "new", "running", "suspended", "crashed"


@frozen(kw_only=True)
class SessionInfo:
    """A session, as it is listed.

    `status` is "new", "running", "suspended" (its host closed), "crashed" (its host died), or its last stop reason.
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


@define(kw_only=True)
class Lease:
    """The right to commit to one session, and where its log stands."""

    session_id: str
    seq: int
    step: int
    start_seq: int
    status: str
    checkpoint: bytes | None


@frozen(kw_only=True)
class Saved:
    """A session as its last commit left it."""

    messages: tuple[Message, ...]
    checkpoint: Checkpoint | None
    unreadable: bool  # there is a checkpoint, but of an unknown version
