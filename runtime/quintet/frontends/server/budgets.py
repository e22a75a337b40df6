"""The cost limits that clients name and share among sessions. A session's metadata says which one it draws on."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio

import quintet

from .errors import Refusal

KEY = "quintet.shared_budget"  # in a session's metadata: {"name": ..., "max_cost": ...}


class NamedBudgets:
    """The budgets by name. Each is made on first use, from what the stored sessions that name it have spent."""

    def __init__(self, host: quintet.Host, sessions: Callable[[], Awaitable[list[quintet.SessionInfo]]]) -> None:
        self._host, self._sessions = host, sessions
        self._budgets: dict[str, quintet.SharedBudget] = {}
        self._loading = anyio.Lock()

    async def named_in(self, metadata: Mapping[str, Any]) -> quintet.SharedBudget | None:
        if not isinstance(wanted := metadata.get(KEY), Mapping):
            return None
        if (name := wanted["name"]) not in self._budgets:
            async with self._loading:
                self._budgets[name] = self._budgets.get(name) or await self._load(name, wanted["max_cost"])
        if (limit := self._budgets[name].limits.max_cost) != wanted["max_cost"]:
            raise Refusal("conflict", f"The budget {name!r} has a max_cost of {limit}. Give that, or another name.")
        return self._budgets[name]

    async def _load(self, name: str, max_cost: float) -> quintet.SharedBudget:
        spent = 0.0
        for info in await self._sessions():
            if isinstance(stored := info.metadata.get(KEY), Mapping) and stored["name"] == name:
                max_cost = stored["max_cost"]
                with suppress(quintet.SessionNotFound):
                    spent += await _spent(await self._host.open_session(info.id))
        return quintet.SharedBudget(max_cost=max_cost, spent=quintet.Usage(cost=spent))


async def _spent(session: quintet.Session) -> float:
    """The cost of all of a session's runs. A sub-agent's calls are in its parent's ledger."""
    async with session.events() as events:
        return sum([event.payload.entry.cost or 0 async for event in events if event.type == "ledger_reconciled"])
