"""Which budgets are spent."""

from collections.abc import Iterable

from ..ports.shared_budget import SharedBudget, used_up
from ..state.checkpoint import RunSpec
from ..state.ledger import Usage
from ..state.result import StopReason


def spent(
    spec: RunSpec, usage: Usage, shared: Iterable[SharedBudget] = (), *, out_of_time: bool
) -> dict[StopReason, str]:
    found = used_up(spec.budget, usage)
    if usage.turns >= (turns := spec.max_turns):  # the profile's, if the budget has none
        found[StopReason.BUDGET_HARD_TURN] = f"All {turns} turns are used."
    if out_of_time:
        found[StopReason.BUDGET_WALL_TIME] = f"The {spec.budget.max_seconds:g} seconds are up."
    for budget in shared:
        found |= budget.exhausted
    return found
