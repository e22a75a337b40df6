"""The rules of progress: what a turn's evidence is worth, and when turns go round in a cycle."""

from collections.abc import Collection
from typing import NamedTuple

from ..events import ProgressWarning
from ..state.evidence import EvidenceKind
from ..state.policy import Policy
from ..state.result import StopReason

LONGEST_CYCLE = 4
TURNS_OF_WARNING = 2
_PROGRESS = frozenset({EvidenceKind.WRITE_APPLIED, EvidenceKind.VERIFY_PASSED, EvidenceKind.PHASE_ADVANCED})


class Streak(NamedTuple):
    score: str = "none"  # of the last turn
    idle: int = 0  # turns without progress
    explored: int = 0  # turns of exploration since the last progress
    informed: bool = False  # new information came since the last progress


def advance(streak: Streak, new: Collection[EvidenceKind], window: int) -> Streak:
    """Score one turn, given the kinds of its evidence that had not been seen before."""
    learnt = EvidenceKind.NEW_INFO in new
    # Ticking off todos is progress only after some work, or a model could live on bookkeeping.
    if not _PROGRESS.isdisjoint(new) or (EvidenceKind.TASK_STATE_CHANGED in new and (learnt or streak.informed)):
        return Streak("business")  # the documented name of this score
    if learnt:
        return Streak("exploration", streak.idle + (streak.explored >= window), streak.explored + 1, True)
    return Streak("none", streak.idle + 1, streak.explored, streak.informed)


class Cycles(NamedTuple):
    recent: tuple[str, ...] = ()  # signatures, the latest first
    echoes: tuple[int, ...] = ()  # for each length: how many turns in a row equalled the turn that far back
    repeats: int = 1


def follow(cycles: Cycles, signature: str) -> Cycles:
    """Add one turn. Turns without calls have an empty signature, and are no cycle by themselves."""
    recent = (signature, *cycles.recent[: LONGEST_CYCLE - 1])
    if signature not in cycles.recent or not any(recent):
        return Cycles(recent)
    before = (*cycles.echoes, *[0] * LONGEST_CYCLE)
    echoes = tuple(echo + 1 if old == signature else 0 for old, echo in zip(cycles.recent, before, strict=False))
    repeats = (1 + echo // length for length, echo in enumerate(echoes, 1) if any(recent[:length]))
    return Cycles(recent, echoes, max(repeats, default=1))


def warnings(policy: Policy, idle: tuple[int, int], repeats: tuple[int, int]) -> tuple[ProgressWarning, ...]:
    """What to warn of, given each count before and after a turn."""
    found = []
    if idle[0] < idle[1] == max(policy.no_progress_limit - TURNS_OF_WARNING, 1) < policy.no_progress_limit:
        left = policy.no_progress_limit - idle[1]
        message = (
            f"No progress for {idle[1]} turns; the run stops after {left} more. "
            "Change a file, get a check to pass, or call finish."
        )
        found.append(ProgressWarning(reason=StopReason.NO_PROGRESS, message=message))
    if repeats[0] < repeats[1] == policy.repeats - 1:
        message = (
            f"The same calls gave the same results {repeats[1]} times in a row; once more stops the run. "
            "Try another approach, or call finish."
        )
        found.append(ProgressWarning(reason=StopReason.REPEAT_CYCLE, message=message))
    return tuple(found)


def stops(policy: Policy, idle: int, repeats: int) -> tuple[tuple[StopReason, str], ...]:
    found = []
    if idle >= policy.no_progress_limit:
        found.append((StopReason.NO_PROGRESS, f"No progress for {idle} turns."))
    if repeats >= max(policy.repeats, 2):
        found.append((StopReason.REPEAT_CYCLE, f"The same calls gave the same results {repeats} times in a row."))
    return tuple(found)
