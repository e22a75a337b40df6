"""A budget that many runs draw on."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack

import trio

from ..state.ledger import Entry, Usage
from ..state.policy import Budget
from ..state.result import StopReason

WhileWaiting = Callable[[], AbstractAsyncContextManager[object]]


class BudgetSpent(Exception):
    """A shared budget ran out before a model call could be made."""


class SharedBudget:
    """Limits on the total of all the runs that are given this object, in one host. `spent` is where it starts.

    Each model call sets aside the most that it can cost. While that might use up the budget, other calls wait, so
    the total passes a limit by about one call however many runs there are.
    """

    def __init__(
        self,
        *,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        max_turns: int | None = None,
        max_tool_calls: int | None = None,
        spent: Usage = Usage(),  # noqa: B008 (it is frozen)
    ) -> None:
        self.limits = Budget(
            max_cost=max_cost, max_tokens=max_tokens, max_turns=max_turns, max_tool_calls=max_tool_calls
        )
        self.spent = spent
        self._calls, self._reserved = 0, Usage()  # the model calls under way, and the most that they can use
        self._queue, self._call_ended = trio.StrictFIFOLock(), trio.Event()

    def __repr__(self) -> str:
        return f"SharedBudget(limits={self.limits}, spent={self.spent})"

    @property
    def exhausted(self) -> dict[StopReason, str]:
        """The reasons for which no further model call is made, each with its message."""
        return {reason: f"Shared budget: {why}" for reason, why in used_up(self.limits, self.spent).items()}

    def charge(self, entry: Entry, turns: int) -> None:
        self.spent = self.spent.plus(entry, turns)

    async def reserve(self, most: Usage, stack: AsyncExitStack, while_waiting: WhileWaiting) -> None:
        """Set aside what one model call may use, until `stack` closes. Raises BudgetSpent."""
        async with AsyncExitStack() as waiting:
            if self._queue.locked() or self._in_doubt():
                await waiting.enter_async_context(while_waiting())
                await waiting.enter_async_context(self._queue)
            while self._in_doubt():
                await self._call_ended.wait()
            if self.exhausted:
                raise BudgetSpent
            self._calls, self._reserved = self._calls + 1, self._reserved.adding(most)
            stack.callback(self._release, most)

    def _release(self, most: Usage) -> None:
        self._calls, self._reserved = self._calls - 1, self._reserved.adding(most, -1)
        self._call_ended.set()
        self._call_ended = trio.Event()

    def _in_doubt(self) -> bool:
        """Whether the calls under way decide if anything is left."""
        at_most = self.spent.adding(self._reserved)
        return bool(self._calls and used_up(self.limits, at_most) and not self.exhausted)


def take_tool_calls(budgets: Sequence[SharedBudget], wanted: int) -> int:
    """Count as many of the wanted calls as every budget has left, and say how many that is."""
    left = [limit - each.spent.tool_calls for each in budgets if (limit := each.limits.max_tool_calls)]
    taken = max(min([wanted, *left]), 0)
    for budget in budgets:
        budget.spent = budget.spent.counting(0, taken)
    return taken


def used_up(limits: Budget, usage: Usage) -> dict[StopReason, str]:
    """The limits on turns, tokens and cost that `usage` has reached."""
    found = {}
    if limits.max_turns and usage.turns >= limits.max_turns:
        found[StopReason.BUDGET_HARD_TURN] = f"All {limits.max_turns} turns are used."
    if limits.max_tokens and usage.tokens >= limits.max_tokens:
        found[StopReason.BUDGET_OBSERVED_TOKENS] = f"{usage.tokens:,} of {limits.max_tokens:,} tokens are used."
    if limits.max_cost and (usage.cost or 0) >= limits.max_cost:
        found[StopReason.BUDGET_COST] = f"${usage.cost:.4f} of ${limits.max_cost:g} is spent."
    return found
