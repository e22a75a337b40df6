"""Picking the one reason for which a run ends."""

import json
from collections.abc import Collection

from ..acceptance.gate import verified_by
from ..state.checkpoint import Checkpoint
from ..state.checks import Status
from ..state.result import Outcome, Result, StopReason, VerifiedBy

VERDICTS = {
    Status.FAIL: StopReason.ACCEPTANCE_FAILED,
    Status.HARD_BLOCK: StopReason.ACCEPTANCE_BLOCKED,
    Status.SOFT_BLOCK: StopReason.ACCEPTANCE_FAILED,  # once no repair round is left
    Status.PASS: StopReason.COMPLETED,
}
# These hold only while the run needs another turn, so a verdict on the last allowed turn stands.
_ABOUT_THE_NEXT_TURN = frozenset(
    {
        StopReason.BUDGET_HARD_TURN,
        StopReason.BUDGET_ESTIMATED_PROMPT,
        StopReason.BUDGET_OBSERVED_TOKENS,
        StopReason.BUDGET_COST,
        StopReason.NO_PROGRESS,
        StopReason.REPEAT_CYCLE,
    }
)
_OUTCOMES = {
    StopReason.COMPLETED: Outcome.ACCEPTED,
    StopReason.FATAL_ERROR: Outcome.FAILED,
    StopReason.ACCEPTANCE_FAILED: Outcome.FAILED,
}


def pick(signals: Collection[StopReason]) -> StopReason | None:
    """The first, in order of priority, of the signals that hold."""
    if not signals:
        return None
    has_verdict = any(verdict in signals for verdict in VERDICTS.values())
    return next(r for r in StopReason if r in signals and not (has_verdict and r in _ABOUT_THE_NEXT_TURN))


def outcome_of(reason: StopReason) -> Outcome:
    return _OUTCOMES.get(reason, Outcome.INCOMPLETE)


def result_of(
    session_id: str, state: Checkpoint, reason: StopReason, message: str, changed: tuple[str, ...], narration: str = ""
) -> Result:
    """The result of a run that stops in this state. `narration` stands in for an answer that was never given."""
    return Result(
        reason=reason,
        outcome=outcome_of(reason),
        verified_by=verified_by(state.report) if reason is StopReason.COMPLETED else VerifiedBy.NOTHING,
        message=" ".join(message.split()),
        session_id=session_id,
        run_id=state.run_id,
        answer=state.answer or narration,
        changed_files=changed or next((each.changed_files for each in state.attempts if each.chosen), ()),
        attempts=state.attempts,
        dropped_checks=state.work.dropped,
        error=message if reason is StopReason.FATAL_ERROR else None,
        usage=state.usage,
        checks=state.report,
        output=json.loads(state.output) if state.output and reason is StopReason.COMPLETED else None,
        tests=state.tests,
    )
