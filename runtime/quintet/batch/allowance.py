"""A cost limit on runs in other processes, which cannot draw on one `SharedBudget`."""

from collections.abc import Iterable

import trio

from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.state.ledger import Capabilities, Tokens, cost_of, reply_limit

# To set aside the price of a full window of a million tokens for each run would leave few running at once.
LONG_PROMPT = 200_000


class Allowances:
    """Shares out what is left of a budget among `parallel` runs. A run that uses up its share asks for another.

    A run passes its share by its last call, so the price of a dear one is set aside with each share.
    """

    def __init__(self, budget: SharedBudget, parallel: int, call: float) -> None:
        self._budget, self._parallel, self._call = budget, parallel, call
        self._shares: dict[str, float] = {}  # by session
        self._returned = trio.Event()

    async def take(self, session_id: str) -> float | None:
        """Dollars that a run may spend: 0 if all are spent, None if there is no limit."""
        if (limit := self._budget.limits.max_cost) is None:
            return None
        while (free := limit - self._promised) <= self._call and self._shares:
            await self._returned.wait()
        even = free / max(self._parallel - len(self._shares), 1) - self._call
        self.hold(session_id, share := max(min(free, max(even, self._call)), 0))
        return share

    def hold(self, session_id: str, share: float) -> None:
        self._shares[session_id] = share

    def give_back(self, session_id: str) -> None:
        """Charge what the run spent first."""
        self._shares.pop(session_id, None)
        self._returned.set()
        self._returned = trio.Event()

    @property
    def _promised(self) -> float:
        return (self._budget.spent.cost or 0) + sum(self._shares.values()) + self._call * len(self._shares)


def dear_call(models: Iterable[Capabilities]) -> float:
    """The price of a long prompt with the longest reply, on the dearest of these models."""
    calls = [
        (Tokens(input=min(each.window, LONG_PROMPT), output=reply_limit(each.max_output, each.window)), each.prices)
        for each in models
    ]
    return max((cost_of(tokens, prices) for tokens, prices in calls if prices), default=0)
