"""How a run ended."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from attrs import frozen

from .checks import CheckResult
from .ledger import Usage


class StopReason(StrEnum):
    """Why a run ended. Where several hold, the first of these counts."""

    FATAL_ERROR = "fatal_error"
    BUDGET_HARD_TURN = "budget_hard_turn"
    BUDGET_WALL_TIME = "budget_wall_time"
    BUDGET_TOOL_CALLS = "budget_tool_calls"
    BUDGET_ESTIMATED_PROMPT = "budget_estimated_prompt"
    BUDGET_OBSERVED_TOKENS = "budget_observed_tokens"
    BUDGET_COST = "budget_cost"
    NO_PROGRESS = "no_progress"
    REPEAT_CYCLE = "repeat_cycle"
    PERMISSION_DENIED = "permission_denied"
    ACCEPTANCE_FAILED = "acceptance_failed"
    ACCEPTANCE_BLOCKED = "acceptance_blocked"
    COMPLETED = "completed"
    USER_INTERRUPT = "user_interrupt"


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    INCOMPLETE = "incomplete"
    FAILED = "failed"


class VerifiedBy(StrEnum):
    CALLER = "caller"
    SUITE = "suite"
    PLAN = "plan"
    NOTHING = "nothing"


@frozen(kw_only=True)
class Tests:
    """How the tests came out, against how they stood before the work. Each list holds test ids."""

    passed: int = 0
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()  # they were there, and do not pass as they were
    removed: tuple[str, ...] = ()  # gone or skipped now, but they pass as they were
    still_failing: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()


@frozen(kw_only=True)
class Attempt:
    """One of a run's attempts, which has a session of its own."""

    session_id: str
    number: int
    model: str
    reason: StopReason | None = None  # None until it ends
    message: str = ""
    verified_by: VerifiedBy = VerifiedBy.NOTHING
    usage: Usage = Usage()
    changed_files: tuple[str, ...] = ()
    chosen: bool = False


def best_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """The one that speaks for the run: the first of those that came nearest to being accepted."""
    nearest = (StopReason.COMPLETED, StopReason.ACCEPTANCE_BLOCKED, StopReason.ACCEPTANCE_FAILED)
    return min(attempts, key=lambda each: (not each.chosen, (*nearest, each.reason).index(each.reason)))


@frozen(kw_only=True)
class Result:
    """How a run ended. It is the payload of the run's last event."""

    reason: StopReason
    outcome: Outcome
    verified_by: VerifiedBy  # whose evidence it was
    message: str
    session_id: str
    run_id: str
    answer: str  # the model's last, whatever the reason
    changed_files: tuple[str, ...]
    dropped_checks: tuple[str, ...]  # those that the model declared and later withdrew
    error: str | None  # the cause of a `fatal_error`
    usage: Usage
    checks: tuple[CheckResult, ...]  # the report on the last claim; empty if there was none
    tests: Tests | None = None  # None if no check reported on tests
    attempts: tuple[Attempt, ...] = ()
    output: Any = None  # the typed answer of an accepted run. In an event it is plain JSON
