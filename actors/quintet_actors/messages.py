"""All that the caller and the five actors say to one another."""

from typing import Any, Generic, TypeVar

import trio
from attrs import frozen

from .events import Answer, Ask, Delta, Event, PermissionResolved, ProgressEvaluated, ProgressWarning, ToolFinished
from .ports import Compaction
from .ports.model import Completion, Prompt
from .state.checkpoint import Checkpoint, TaskState
from .state.checks import CheckResult
from .state.evidence import Evidence
from .state.ledger import Entry, Usage
from .state.result import StopReason
from .state.transcript import Message, ToolCall, ToolResult, User

T = TypeVar("T")

# From the caller to the SessionActor


@frozen(kw_only=True)
class CompactNow:
    """The errand of compacting a session between runs."""


@frozen(kw_only=True)
class Start:
    """Start or resume a run, or do one errand for the user: a tool call or a compaction."""

    session_id: str
    checkpoint: Checkpoint
    messages: tuple[Message, ...] = ()
    seq: int = 0  # of the session's last stored event
    prompt: User | None = None
    resumed_from: str | None = None
    history: tuple[Any, ...] = ()  # the payloads from which progress is replayed
    notices: tuple[str, ...] = ()
    parent_run_id: str | None = None
    one_off: ToolCall | CompactNow | None = None


@frozen(kw_only=True)
class Steer:
    text: str


@frozen(kw_only=True)
class Respond:
    request_id: str
    answer: Answer


@frozen(kw_only=True)
class Interrupt:
    suspend: bool = False  # the host is closing, and the run should be picked up again


# From the SessionActor to the others. Each request gets exactly one `Done`.


@frozen
class Request(Generic[T]):
    scope: trio.CancelScope
    body: T


@frozen
class Done:
    """The reply to a request. It is None when the request was cancelled and has nothing to show."""

    reply: Any


@frozen(kw_only=True)
class CallModel:
    prompt: Prompt
    estimate: int


@frozen(kw_only=True)
class Replied:
    completion: Completion
    entry: Entry
    interrupted: bool = False  # `completion` is only the text streamed so far


@frozen(kw_only=True)
class Compact:
    messages: tuple[Message, ...]
    recap: str
    room: int
    may_summarize: bool
    thorough: bool


@frozen(kw_only=True)
class Compacted:
    compaction: Compaction
    summaries: int


@frozen(kw_only=True)
class Prepare:
    """Wait for a place in the host, and gather the run's tools and context."""


@frozen(kw_only=True)
class RunCalls:
    calls: tuple[ToolCall, ...]
    work: TaskState
    usage: Usage
    planning: bool
    recovering: bool = False  # a crash cut this batch short


@frozen(kw_only=True)
class CallsRan:
    evidence: tuple[Evidence, ...] = ()
    signature: str = ""
    waited: bool = False
    stop: tuple[StopReason, str] | None = None


@frozen(kw_only=True)
class Verify:
    answer: str
    work: TaskState
    blocked: bool  # the model gave up, so no command is run


@frozen(kw_only=True)
class Verified:
    work: TaskState
    report: tuple[CheckResult, ...] | None  # None when cancelled


@frozen(kw_only=True)
class Settle:
    """End the background jobs, and list what the run changed."""

    work: TaskState


@frozen(kw_only=True)
class Settled:
    work: TaskState
    changed_files: tuple[str, ...]


@frozen(kw_only=True)
class Score:
    evidence: tuple[Evidence, ...]
    signature: str
    compacted: bool  # since the last scored turn


@frozen(kw_only=True)
class Scored:
    evaluation: ProgressEvaluated
    warnings: tuple[ProgressWarning, ...]
    stops: tuple[tuple[StopReason, str], ...]


# From the others to the SessionActor, while they work


@frozen
class Stream:
    delta: Delta


@frozen
class Emit:
    payload: Any


@frozen
class Charge:
    """Add a summary's or a sub-agent's model call to the ledger."""

    entry: Entry


@frozen
class Count:
    """Add a sub-agent's turns and tool calls to the run's."""

    turns: int
    calls: int


@frozen
class BeginWriting:
    """The batch holds a call that may write."""


@frozen(kw_only=True)
class CommitIntent:
    """Commit that a call which may write is starting, and say when that is done."""

    payload: Any
    work: TaskState
    committed: trio.MemorySendChannel[None]


@frozen(kw_only=True)
class CallFinished:
    result: ToolResult
    payload: ToolFinished
    events: list[Any]
    notes: list[User]
    work: TaskState
    counted: bool  # against the tool call budget


@frozen(kw_only=True)
class AskPerson:
    ask: Ask
    answered: trio.MemorySendChannel[Answer]


@frozen
class AskEnded:
    payload: PermissionResolved


@frozen
class Queued:
    """A call has begun to wait its turn in the host, or has stopped waiting."""

    waiting: bool


@frozen(kw_only=True)
class Relay:
    """Send a sub-agent's events down this run's path. Without `committed` they are live deltas."""

    events: tuple[Event, ...]
    committed: trio.MemorySendChannel[None] | None


@frozen(kw_only=True)
class Crashed:
    actor: str
    error: Exception


Command = Steer | Respond | Interrupt
Report = Stream | Emit | Charge | Count | BeginWriting | CommitIntent | CallFinished | AskPerson | AskEnded | Relay
Mail = Command | Report | Queued | Done | Crashed
