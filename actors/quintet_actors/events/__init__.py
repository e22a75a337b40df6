"""What a run tells its subscribers: one envelope, and a typed payload for each type of event."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast, get_args

from attrs import frozen

from ..state.checkpoint import Phase
from ..state.result import Result
from .asks import *
from .payloads import *

PAYLOAD_VERSION = 1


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
