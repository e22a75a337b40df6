"""The ports: everything that the core needs from the world."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Any, Protocol

from attrs import frozen

from ..events import Answer, Ask, Event
from ..state.checkpoint import Checkpoint
from ..state.ledger import Capabilities
from ..state.transcript import Message
from .attempts import Attempts
from .context import Context
from .environment import Environment
from .examiner import Examiner
from .model import ModelPort, Sent
from .plugins import Plugins
from .shared_budget import SharedBudget
from .tool import Guard


@frozen(kw_only=True)
class Step:
    """What one transaction adds to a session."""

    events: tuple[Event, ...] = ()
    messages: tuple[Message, ...] = ()
    restart: bool = False  # a compaction: `messages` is the whole transcript from here on
    checkpoint: Checkpoint | None = None  # None leaves the stored one as it is
    status: str | None = None  # "running", "suspended" or a stop reason; None leaves it as it is
    last: bool  # the session is free after this step
    sent: tuple[Sent, ...] = ()


class Journal(Protocol):
    async def commit(self, step: Step) -> None:
        """Store all of the step durably, or none of it and raise StoreError. Cancellation cannot tear it."""

    def publish(self, events: Sequence[Event]) -> None:
        """Hand events to the subscribers, without waiting for any."""


class Calibration(Protocol):
    """The recent estimation errors of one provider and model, shared by its runs."""

    @property
    def mean_error(self) -> float: ...

    def record(self, error_ratio: float) -> None: ...


@frozen
class OpenModel:
    """A model that is ready to be called, with what is known of it."""

    port: ModelPort
    capabilities: Capabilities
    calibration: Calibration


@frozen(kw_only=True)
class Ports:
    models: tuple[OpenModel, ...]  # the session's own, then its fallbacks
    context: Context
    journal: Journal
    guard: Guard
    environment: Environment | None  # None without a workspace
    now: Callable[[], datetime]
    new_id: Callable[[], str]
    examiner: Examiner | None = None  # None without a workspace
    attended: bool = False  # someone can answer an ask
    ask: Callable[[Ask, bool], Awaitable[Answer]] | None = None  # a sub-agent asks through its parent
    on_idle: Callable[[bool], None] | None = None  # told whether the run only waits for a person, and can be parked
    secrets: tuple[str, ...] = ()  # blotted out of tool output
    attempts: Attempts | None = None  # for a run that leaves its turns to several attempts
    user_context: Any = None
    plugins: Plugins = Plugins()
    shared_budgets: tuple[SharedBudget, ...] = ()
