"""All that the caller and the five actors say to one another."""

from typing import Any, ClassVar, Generic, TypeVar

import trio
from attrs import frozen

from .events import (
    Answer,
    Ask,
    Delta,
    Event,
    ProgressEvaluated,
    ProgressWarning,
    ToolFinished,
    ToolOutputDelta,
)
from .ports.context import Compaction, Opening
from .ports.model import Completion, Failure, Overflow, Prompt, Sent
from .state.checkpoint import Checkpoint, Child, TaskState
from .state.checks import CheckResult
from .state.evidence import Evidence
from .state.ledger import Entry, Usage
from .state.result import Attempt, StopReason, Tests
from .state.transcript import Message, ToolCall, ToolResult, User

T = TypeVar("T")
R = TypeVar("R")

# From the caller to the SessionActor


@frozen(kw_only=True)
class CompactNow:
    """The one-off task of compacting a session between runs."""

    hint: str = ""  # what the user wants the summary to keep


@frozen(kw_only=True)
class Start:
    """Start or resume a run, or do a one-off task for the user: a tool call or a compaction."""

    session_id: str
    checkpoint: Checkpoint
    messages: tuple[Message, ...] = ()
    seq: int = 0  # of the session's last stored event
    prompt: User | None = None
    resumed_from: str | None = None
    history: tuple[Any, ...] = ()  # the payloads from which progress is replayed
    cut_off: int = 0  # the size of a prompt that was with the model when the run crashed
    notices: tuple[str, ...] = ()
    parent_run_id: str | None = None
    opening: Opening | None = None  # a sub-agent gets its own from its parent
    one_off: ToolCall | CompactNow | None = None
    woken: bool = False  # it was parked, so for its subscribers it never stopped
    mail: tuple["CallerMessage", ...] = ()  # what woke it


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


@frozen
class Park:
    """If the run only waits for a person, end its actors and leave it open in the store."""


# From the SessionActor to the others. Each request gets exactly one `Done`.


@frozen
class Done:
    """The reply to a request. `Request.done` makes it."""

    reply: Any


class Request(Generic[R]):
    """A request whose reply is an R, from the actor so named."""

    __slots__ = ()
    actor: ClassVar[str]

    def done(self, reply: R) -> Done:
        return Done(reply)


@frozen
class Envelope(Generic[T]):
    """A request on its way, with the scope that the actor works in."""

    scope: trio.CancelScope
    request: T


@frozen(kw_only=True)
class Replied:
    completion: Completion
    entry: Entry
    interrupted: bool = False  # `completion` is only the text streamed so far


@frozen(kw_only=True)
class CallModel(Request[Replied | Overflow | Failure | None]):
    """Make one model call. The reply is None if it was cancelled before any text came."""

    actor = "provider"
    prompt: Prompt
    estimate: int
    model: int = 0  # its place in `Ports.models`


@frozen(kw_only=True)
class Compacted:
    compaction: Compaction
    summary: str | None  # None if none was asked for, and empty if none came
    failure: str = ""  # why the provider gave none


@frozen(kw_only=True)
class Compact(Request[Compacted | None]):
    """Shrink the transcript. The reply is None if that was cancelled."""

    actor = "provider"
    messages: tuple[Message, ...]
    recap: str
    room: int  # estimated tokens, for the system prompt and the tools too
    fixed_tokens: int  # what those two take
    may_summarize: bool
    thorough: bool
    hint: str = ""
    model: int = 0


@frozen(kw_only=True)
class CallsRan:
    evidence: tuple[Evidence, ...] = ()
    signature: str = ""
    waited: bool = False
    stop: tuple[StopReason, str] | None = None


@frozen(kw_only=True)
class RunCalls(Request[CallsRan]):
    """Run a batch of calls. Each result is reported by itself, as CallFinished."""

    actor = "tool"
    calls: tuple[ToolCall, ...]
    opening: Opening
    work: TaskState
    usage: Usage
    planning: bool
    recovering: bool = False  # a crash cut this batch short
    repeated: bool = False  # it waited on an ask, and is taken up again
    children: tuple[Child, ...] = ()  # the sub-agents that it had by then


@frozen(kw_only=True)
class Begin(Request[None]):
    """The run has changed a file. Start, and do not wait for, what a claim will need to know of the starting files."""

    actor = "acceptance"
    work: TaskState


@frozen(kw_only=True)
class Verified:
    work: TaskState
    report: tuple[CheckResult, ...] | None  # None when cancelled
    tests: Tests | None = None


@frozen(kw_only=True)
class Verify(Request[Verified]):
    """Judge a claim."""

    actor = "acceptance"
    answer: str
    output: str = ""  # the typed answer, as JSON
    work: TaskState
    blocked: bool  # the model gave up, so no command is run
    plain: bool = False  # a reply with no call, and with nothing to prove
    may_repair: bool = False  # a repair round is left


@frozen(kw_only=True)
class Settled:
    work: TaskState
    changed_files: tuple[str, ...]


@frozen(kw_only=True)
class Settle(Request[Settled]):
    """End the background jobs, and list what the run changed."""

    actor = "acceptance"
    work: TaskState


@frozen(kw_only=True)
class Scored:
    evaluation: ProgressEvaluated
    warnings: tuple[ProgressWarning, ...]
    stops: tuple[tuple[StopReason, str], ...]


@frozen(kw_only=True)
class Score(Request[Scored]):
    """Score one turn."""

    actor = "progress"
    evidence: tuple[Evidence, ...]
    signature: str
    compacted: bool  # since the last scored turn


# From the others to the SessionActor, while they work


@frozen
class Stream:
    delta: Delta | ToolOutputDelta


@frozen
class Emit:
    payload: Any


@frozen
class Charge:
    """Add a model call that is not a turn's own to the ledger."""

    entry: Entry


@frozen
class Count:
    """Add a sub-agent's turns and tool calls to the run's."""

    turns: int
    calls: int


@frozen
class AttemptEnded:
    attempt: Attempt


@frozen
class BeginWriting:
    """The batch holds a call that may write."""


@frozen(kw_only=True)
class CommitIntent:
    """Commit that a call which may write is starting, or going on after an ask, and say when that is done."""

    call_id: str
    payload: Any | None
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
    call_id: str  # of the call that waits; empty for a claim
    repeatable: bool  # that call may be made again from the top
    answered: trio.MemorySendChannel[Answer]


@frozen
class AskAbandoned:
    """The call that waited on this channel was cancelled."""

    answered: trio.MemorySendChannel[Answer]


@frozen
class CommitWaiting:
    """Commit that this sub-agent is about to ask through its parent, and say when that is done."""

    committed: trio.MemorySendChannel[None]


@frozen
class Running:
    """The number of calls that are under way side by side."""

    calls: int


@frozen
class Queued:
    """A call has begun to wait its turn in the host, or has stopped waiting."""

    waiting: bool


@frozen(kw_only=True)
class Relay:
    """Send a sub-agent's events down this run's path. Without `committed` they are live deltas."""

    events: tuple[Event, ...]
    committed: trio.MemorySendChannel[None] | None
    child: Child | None = None


@frozen(kw_only=True)
class Crashed:
    actor: str
    error: Exception


CallerMessage = Steer | Respond | Interrupt | Park
Report = AttemptEnded | Stream | Emit | Charge | Count | BeginWriting | CommitIntent | CallFinished | Relay
AskMessage = AskPerson | AskAbandoned | CommitWaiting | Running
Mail = CallerMessage | Report | AskMessage | Sent | Queued | Done | Crashed
