"""Picking the one reason for which a run ends."""

from collections.abc import Collection

from ..state.checks import Status
from ..state.result import Outcome, StopReason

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
