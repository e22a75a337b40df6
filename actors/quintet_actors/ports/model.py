"""The model port: what a provider must offer, and the values that cross it."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from typing import Any, Literal, Protocol

from attrs import field, frozen

from ..events import Delta
from ..state.ledger import Tokens
from ..state.transcript import Assistant, Message

OnDelta = Callable[[Delta], Awaitable[None]]


@frozen(kw_only=True)
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema


@frozen(kw_only=True)
class Prompt:
    """One request.

    On one connection, prompts of the same `epoch` have the same system prompt and tools, and each one's messages
    extend the last one's. So a provider need only encode what is new.
    """

    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]
    max_output: int
    epoch: int
    session_id: str = ""  # for providers that route a conversation to its cache
    #: a port adds what had come of each request that it gave up, but that is paid for
    unfinished: list["Completion"] = field(factory=list, eq=False, repr=False)


@frozen(kw_only=True)
class Sent:
    """Something that a model was sent and that the session's transcript does not hold. It is stored for exports.

    That is how a run's prompts open, a request for a summary, a request as a hook rewrote it, or a sub-agent's
    transcript. Each says what differs from the last of its kind: None is no change.
    """

    kind: Literal["opening", "summary", "rewritten", "transcript"]
    system: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    kept: int | None = None  # how many of the earlier messages come before these
    messages: tuple[Message, ...] = ()
    subagent: str = ""  # the id of its run, if that is a sub-agent's
    call_id: str = ""  # the call that began that sub-agent


class Ending(StrEnum):
    COMPLETE = "complete"
    CUT = "cut"  # by the output limit
    FILTERED = "filtered"  # cut off by the provider's content filter
    REFUSED = "refused"  # the same request would be refused again
    REPEATING = "repeating"  # cut off, since it said the same thing over and over
    CALL_AS_TEXT = "call_as_text"


@frozen(kw_only=True)
class Completion:
    """A whole reply. Call ids may be empty or repeated: the ProviderActor makes them unique."""

    message: Assistant
    reasoning: str = ""
    ending: Ending = Ending.COMPLETE
    tokens: Tokens | None = None
    why: str = ""  # the provider's words for a refusal or a filter
    cost: float | None = None  # in US dollars, if the provider says what it charged
    window: int | None = None  # if the server says what it is
    opaque_rejected: bool = False  # so the prompt was sent without its opaque fields


@frozen(kw_only=True)
class Overflow:
    """The provider refused the prompt as too long, perhaps naming its window and the prompt's size."""

    message: str
    window: int | None = None
    size: int | None = None
    in_bytes: bool = False  # the limit is on the request's bytes, which says nothing of the window
    advice: str = ""  # how a person can raise the window


@frozen(kw_only=True)
class Failure:
    """The provider refused for good, or the retries ran out. `message` is one line for a person, with no secret."""

    message: str


ModelReply = Completion | Overflow | Failure


async def ignore_delta(delta: Delta) -> None:
    """An `OnDelta` for a reply that is streamed to nobody."""


class Connection(Protocol):
    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Completion | Overflow | Failure:
        """Make one model call, retries included. Cancellation abandons it and leaves the connection usable."""


class ModelPort(Protocol):
    @property
    def name(self) -> str: ...

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        """A connection, which serves one run, one call at a time. Entering does no I/O."""
