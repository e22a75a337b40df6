"""Which budgets are spent. Each message names the option to raise."""

from ..state.checkpoint import RunSpec
from ..state.ledger import Usage
from ..state.result import StopReason


def max_turns(terms: RunSpec) -> int:
    return terms.budget.max_turns or terms.policy.turns


def spent(terms: RunSpec, usage: Usage, *, out_of_time: bool) -> dict[StopReason, str]:
    budget, found = terms.budget, {}
    if usage.turns >= (turns := max_turns(terms)):
        found[StopReason.BUDGET_HARD_TURN] = f"All {turns} turns are used. Raise --max-turns."
    if out_of_time:
        found[StopReason.BUDGET_WALL_TIME] = f"The {budget.max_seconds:g} seconds are up. Raise --max-seconds."
    if budget.max_tokens and usage.tokens >= budget.max_tokens:
        used = f"{usage.tokens:,} of {budget.max_tokens:,} tokens"
        found[StopReason.BUDGET_OBSERVED_TOKENS] = f"{used} are used. Raise --max-tokens."
    if budget.max_cost and (usage.cost or 0) >= budget.max_cost:
        found[StopReason.BUDGET_COST] = f"${usage.cost:.4f} of ${budget.max_cost:g} is spent. Raise --max-cost."
    return found
