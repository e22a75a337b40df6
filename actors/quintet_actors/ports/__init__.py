"""Everything that the core needs from the world. The model and tool ports stand beside their actors."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol

from attrs import field, frozen

from ..events import Answer, Ask, Event
from ..state.checkpoint import Checkpoint
from ..state.ledger import Capabilities, Estimate
from ..state.transcript import Assistant, Message, User
from .environment import Commands, Files, Notify
from .model import ModelPort, Prompt
from .tool import Access, Guard, Tool

Summarize = Callable[[str, str], Awaitable[str | None]]


@frozen(kw_only=True)
class Step:
    """What one transaction adds to a session."""

    events: tuple[Event, ...]
    messages: tuple[Message, ...]
    restart: bool  # a compaction: `messages` is the whole transcript from here on
    checkpoint: Checkpoint | None  # None leaves the stored one as it is
    status: str | None  # "running", "suspended" or a stop reason; None leaves it as it is
    last: bool  # the session is free after this step


class Journal(Protocol):
    async def commit(self, step: Step) -> None:
        """Store all of the step durably, or none of it and raise StoreError. Cancellation cannot tear it."""

    def publish(self, events: Sequence[Event]) -> None:
        """Hand events to the subscribers, without waiting for any."""


@frozen(kw_only=True)
class Setup:
    """What a run starts with, once it has its place in the host."""

    tools: Mapping[str, Tool]
    notes: tuple[User, ...] = ()  # for the model


@frozen(kw_only=True)
class Compaction:
    messages: tuple[Message, ...]
    methods: tuple[str, ...]  # empty when nothing could be saved


class Context(Protocol):
    """What the model is shown, for one run."""

    async def prepare(self, notify: Notify) -> Setup:
        """Wait for a place, then gather tools and context. It is called first, once, and may be cancelled."""

    def compose(self, messages: tuple[Message, ...], epoch: int, max_output: int) -> Prompt: ...

    def estimate(self, messages: tuple[Message, ...], epoch: int) -> Estimate:
        """The size of the prompt for these messages. Within an epoch only new messages are counted."""

    def count(self, message: Assistant | str) -> int:
        """The estimated tokens of a reply or a text."""

    async def touched(self, access: Access, kept: Collection[str]) -> Sequence[User]:
        """The notes that a call has made relevant, less those whose `keep` key the model has already."""

    async def compact(
        self, messages: tuple[Message, ...], recap: str, room: int, summarize: Summarize | None, *, thorough: bool
    ) -> Compaction:
        """Shrink the transcript to well under `room` estimated tokens, and end it with `recap`."""


class Calibration(Protocol):
    """The recent estimation errors of one provider and model, shared by its runs."""

    @property
    def mean_error(self) -> float: ...

    def record(self, error_ratio: float) -> None: ...


@frozen(kw_only=True)
class Ports:
    model: ModelPort
    capabilities: Capabilities
    calibration: Calibration
    context: Context
    journal: Journal
    guard: Guard
    files: Files | None
    commands: Commands | None
    now: Callable[[], datetime]
    new_id: Callable[[], str]
    attended: bool = False  # someone can answer an ask
    ask: Callable[[Ask], Awaitable[Answer]] | None = None  # a sub-agent asks through its parent
    secrets: tuple[str, ...] = ()  # blotted out of tool output
    services: Mapping[type, Any] = field(factory=dict)  # for `ToolContext.use`
    workspace: str | None = None
    user_context: Any = None
