"""What a run tells its subscribers: one envelope, and a typed payload for each type of event."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast, get_args

from attrs import frozen

from .state.checkpoint import Phase, RunSpec
from .state.checks import CheckResult, Status
from .state.evidence import Evidence
from .state.ledger import Entry, Estimate, Usage
from .state.plan import Plan
from .state.result import Attempt, Result, StopReason, Tests
from .state.todos import Todo
from .state.transcript import ToolCall

PAYLOAD_VERSION = 1


@frozen(kw_only=True)
class RunStarted:
    """First in every run, and again after a crash."""

    prompt: str
    model: str
    workspace: str | None
    sandbox: str  # its name, or "none"
    terms: RunSpec
    resumed_from: str | None = None  # after a crash this is the run's own id


@frozen(kw_only=True)
class PhaseChanged:
    """The run moved between "plan", "execute" and "verify"."""

    previous: Phase
    phase: Phase


@frozen(kw_only=True)
class BudgetChecked:
    """Before each model call."""

    usage: Usage
    seconds: float
    max_turns: int
    estimate: Estimate
    prompt_tokens: int  # the estimate, corrected by what the provider has reported
    context_window: int


@frozen(kw_only=True)
class TextDelta:
    """Live: a piece of the model's text."""

    text: str


@frozen(kw_only=True)
class ReasoningDelta:
    """Live: a piece of the model's reasoning."""

    text: str


@frozen(kw_only=True)
class ReplyRestarted:
    """Live: the request is being retried, which voids the deltas so far."""

    reason: str
    attempt: int
    delay: float


@frozen(kw_only=True)
class AssistantMessage:
    """A whole reply. A claim is a lone `finish` call, and gets no tool events."""

    text: str
    reasoning: str
    calls: tuple[ToolCall, ...]


@frozen(kw_only=True)
class UserMessage:
    """The user steered the run."""

    text: str


@frozen(kw_only=True)
class ToolStarted:
    """A call was allowed, and runs."""

    call_id: str
    tool: str
    arguments: str  # JSON as the model wrote it
    target: str  # the path, command or address, for display


@frozen(kw_only=True)
class ToolOutputDelta:
    """Live: what a command has printed, at most ten times a second and 8 KB each. `tool_finished` has the result."""

    call_id: str
    text: str  # as printed, with any colours and carriage returns
    skipped: int = 0  # bytes left out before it, since they came too fast


@frozen(kw_only=True)
class ToolFinished:
    """Every call gets one. A call that was refused or never ran has no `tool_started` before it."""

    call_id: str
    tool: str
    output: str
    error: bool
    diff: str = ""  # unified, from the file tools


@frozen(kw_only=True)
class PermissionRequested:
    """An ask: may this call run? After a restart each open ask is repeated, with its id."""

    request_id: str
    call_id: str | None
    tool: str
    target: str
    reason: str
    arguments: str = ""  # the call's, as JSON, after any hook
    diff: str = ""
    kind: str = ""  # the right that a command asks for, if any: "network", "git", "push" or "drop" (of the user's refs)

    @property
    def needs_person(self) -> bool:
        """A blanket yes does not settle it."""
        return self.kind in ("network", "push", "drop")


@frozen(kw_only=True)
class ApprovalRequested:
    """An ask: is this plan approved?"""

    request_id: str
    plan: Plan


@frozen(kw_only=True)
class TestChangesRequested:
    """An ask: the work passes only with its changes to the tests. Allowing them makes it verified."""

    request_id: str
    tests: tuple[str, ...]  # those that do not pass as they were
    files: tuple[str, ...]
    diff: str


@frozen(kw_only=True)
class QuestionAsked:
    """An ask: the model's own question."""

    request_id: str
    question: str
    options: tuple[str, ...] = ()


@frozen(kw_only=True)
class PermissionResolved:
    """An ask of any kind is over: answered, expired or cut short. Or a rule denied a call."""

    request_id: str
    allowed: bool
    text: str  # the reason for a denial, or the reply to a question
    unanswered: bool = False  # nobody said no: nobody was there, or the ask expired or was cut short


@frozen(kw_only=True)
class PlanUpdated:
    """The model set its plan."""

    plan: Plan


@frozen(kw_only=True)
class TodosUpdated:
    """The whole list, after a change."""

    todos: tuple[Todo, ...]


@frozen(kw_only=True)
class ProgressEvaluated:
    """After each scored turn."""

    evidence: tuple[Evidence, ...]
    signature: str  # of the turn's calls and results; empty when it had none
    score: str  # "business", "exploration" or "none"
    streak: int
    explored: int
    repeats: int


@frozen(kw_only=True)
class ProgressWarning:
    """The run is about to stop for want of progress."""

    reason: StopReason
    message: str


@frozen(kw_only=True)
class LedgerReconciled:
    """After each model call."""

    entry: Entry
    usage: Usage


@frozen(kw_only=True)
class EstimationDegraded:
    """Token estimates for this model are poor, so their margin grows. At most once in a run."""

    model: str
    mean_error: float
    factor: float


@frozen(kw_only=True)
class CompactApplied:
    """The transcript was shortened."""

    trigger: str  # "auto", "reactive" or "manual"
    methods: tuple[str, ...]  # of "images", "trim", "summary", "drop" and "cut", in the order used
    tokens_before: int
    tokens_after: int
    summary: str = ""


@frozen(kw_only=True)
class SkillActivated:
    """A skill was loaded."""

    name: str


@frozen(kw_only=True)
class SubagentFinished:
    """Last of a sub-agent's events."""

    result: Result


@frozen(kw_only=True)
class AttemptStarted:
    """One of several attempts. Its own events are those of the session so named."""

    session_id: str
    number: int
    model: str


@frozen(kw_only=True)
class AttemptFinished:
    """An attempt ended."""

    attempt: Attempt


@frozen(kw_only=True)
class CheckStarted:
    """A command of the caller's is about to run."""

    target: str


@frozen(kw_only=True)
class AcceptanceDecided:
    """A claim was judged."""

    status: Status
    answer: str
    checks: tuple[CheckResult, ...]
    repairing: bool  # the claim goes back to the model
    repairs_left: int
    tests: Tests | None = None


@frozen(kw_only=True)
class Notice:
    """Something that a person should know and that stops nothing, such as a broken skill or a wait for a lock."""

    message: str


@frozen(kw_only=True)
class ChangesUndone:
    """The user took back what these runs changed, so their verdicts no longer hold."""

    run_ids: tuple[str, ...]
    restored: tuple[str, ...]
    skipped: tuple[str, ...]


@frozen(kw_only=True)
class ChangesRedone:
    """The user took back an undo."""

    run_ids: tuple[str, ...]
    restored: tuple[str, ...]
    skipped: tuple[str, ...]


Delta = TextDelta | ReasoningDelta | ReplyRestarted
Ask = PermissionRequested | ApprovalRequested | TestChangesRequested | QuestionAsked


@frozen(kw_only=True)
class BaseEvent:
    """What all events have. `seq` is None for what was not stored, such as live deltas."""

    type: str
    seq: int | None
    session_id: str
    run_id: str
    parent_run_id: str | None = None
    turn: int
    phase: Phase
    timestamp: datetime
    payload_version: int = PAYLOAD_VERSION
    payload: Any


_Type = TypeVar("_Type", bound=str)
_Payload = TypeVar("_Payload")


class EventOf(BaseEvent, Generic[_Type, _Payload]):
    """An event of one type, as type checkers see it."""

    type: _Type
    payload: _Payload


# Every type of event, with the class of its payload. A new one needs only its line here.
_Events = (
    EventOf[Literal["run_started"], RunStarted]
    | EventOf[Literal["phase_changed"], PhaseChanged]
    | EventOf[Literal["budget_checked"], BudgetChecked]
    | EventOf[Literal["text_delta"], TextDelta]
    | EventOf[Literal["reasoning_delta"], ReasoningDelta]
    | EventOf[Literal["reply_restarted"], ReplyRestarted]
    | EventOf[Literal["assistant_message"], AssistantMessage]
    | EventOf[Literal["user_message"], UserMessage]
    | EventOf[Literal["tool_started"], ToolStarted]
    | EventOf[Literal["tool_output"], ToolOutputDelta]
    | EventOf[Literal["tool_finished"], ToolFinished]
    | EventOf[Literal["permission_requested"], PermissionRequested]
    | EventOf[Literal["permission_resolved"], PermissionResolved]
    | EventOf[Literal["approval_requested"], ApprovalRequested]
    | EventOf[Literal["test_changes_requested"], TestChangesRequested]
    | EventOf[Literal["question_asked"], QuestionAsked]
    | EventOf[Literal["plan_updated"], PlanUpdated]
    | EventOf[Literal["todos_updated"], TodosUpdated]
    | EventOf[Literal["progress_evaluated"], ProgressEvaluated]
    | EventOf[Literal["progress_warning"], ProgressWarning]
    | EventOf[Literal["ledger_reconciled"], LedgerReconciled]
    | EventOf[Literal["estimation_degraded"], EstimationDegraded]
    | EventOf[Literal["compact_applied"], CompactApplied]
    | EventOf[Literal["skill_activated"], SkillActivated]
    | EventOf[Literal["subagent_finished"], SubagentFinished]
    | EventOf[Literal["attempt_started"], AttemptStarted]
    | EventOf[Literal["attempt_finished"], AttemptFinished]
    | EventOf[Literal["check_started"], CheckStarted]
    | EventOf[Literal["acceptance_decided"], AcceptanceDecided]
    | EventOf[Literal["notice"], Notice]
    | EventOf[Literal["changes_undone"], ChangesUndone]
    | EventOf[Literal["changes_redone"], ChangesRedone]
    | EventOf[Literal["stop_reason_decided"], Result]
)
PAYLOADS: dict[str, type] = {get_args(name)[0]: payload for name, payload in map(get_args, get_args(_Events))}
TYPE_OF = {payload: name for name, payload in PAYLOADS.items()}

if TYPE_CHECKING:  # so that a test of `type`, or a match on `payload`, narrows the payload
    Event = _Events
else:

    @frozen(kw_only=True)
    class Event(BaseEvent):
        """An event, whose `payload` is an instance of `PAYLOADS[type]`."""


def event_of(payload: object, **envelope: Any) -> Event:
    """The event with this payload, and the type that goes with it."""
    return cast("Callable[..., Event]", Event)(type=TYPE_OF[type(payload)], payload=payload, **envelope)


@frozen
class Allow:
    """Yes to a permission or a plan. `remember` allows the same access for the rest of the session."""

    remember: bool = False


@frozen
class Deny:
    """No. The model reads the reason. With `unanswered`, nobody was there to say so, and it is not shown as refused."""

    reason: str = ""
    unanswered: bool = False


@frozen
class Reply:
    """The answer to a question. To a plan or a permission it is a no, with feedback."""

    text: str


Answer = Allow | Deny | Reply


def words_of(answer: Answer) -> str:
    """What the person wrote with their answer."""
    match answer:
        case Deny(words) | Reply(words):
            return words
    return ""
