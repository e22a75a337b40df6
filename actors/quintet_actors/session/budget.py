"""Which budgets are spent."""

from ..state.checkpoint import RunSpec
from ..state.ledger import Usage
from ..state.result import StopReason


def spent(spec: RunSpec, usage: Usage, *, out_of_time: bool) -> dict[StopReason, str]:
    budget, found = spec.budget, {}
    if usage.turns >= (turns := spec.max_turns):
        found[StopReason.BUDGET_HARD_TURN] = f"All {turns} turns are used."
    if out_of_time:
        found[StopReason.BUDGET_WALL_TIME] = f"The {budget.max_seconds:g} seconds are up."
    if budget.max_tokens and usage.tokens >= budget.max_tokens:
        used = f"{usage.tokens:,} of {budget.max_tokens:,} tokens"
        found[StopReason.BUDGET_OBSERVED_TOKENS] = f"{used} are used."
    if budget.max_cost and (usage.cost or 0) >= budget.max_cost:
        found[StopReason.BUDGET_COST] = f"${usage.cost:.4f} of ${budget.max_cost:g} is spent."
    return found
