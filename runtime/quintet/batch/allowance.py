"""A cost limit on runs in other processes, which cannot draw on one `SharedBudget`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from quintet_actors.ports.shared_budget import SharedBudget


class Allowances:
    """Shares out what is left of a budget among `parallel` runs. A run that uses up its share asks for another."""

    def __init__(self, budget: SharedBudget, parallel: int) -> None:
        self._budget, self._parallel = budget, parallel
        self._shares: list[float] = []
        self._returned = trio.Event()

    @asynccontextmanager
    async def share(self) -> AsyncIterator[float | None]:
        """Dollars that one run may spend: 0 if all are spent, None if there is no limit. Charge them before leaving."""
        if (limit := self._budget.limits.max_cost) is None:
            yield None
            return
        while (free := limit - (self._budget.spent.cost or 0) - sum(self._shares)) <= 0 and self._shares:
            await self._returned.wait()
        self._shares.append(share := max(free, 0) / (self._parallel - len(self._shares)))
        try:
            yield share
        finally:
            self._shares.remove(share)
            self._returned.set()
            self._returned = trio.Event()
