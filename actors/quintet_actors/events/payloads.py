"""The payload of each type of event, other than the asks and the result."""

from attrs import frozen

from ..state.checkpoint import Phase, RunSpec
from ..state.checks import CheckResult, Status
from ..state.evidence import Evidence
from ..state.ledger import Entry, Estimate, Usage
from ..state.plan import Plan
from ..state.result import Attempt, Result, StopReason, Tests
from ..state.todos import Todo
from ..state.transcript import ToolCall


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
