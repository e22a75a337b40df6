"""A host's bases: for each large workspace, one frozen checkout that all its views are laid over."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from attrs import Factory, define

from ..util.processes import Processes
from .scratch import open_scratch

# A base that no view uses is kept for the next one, within these.
MAX_IDLE, IDLE_SECONDS = 2, 600


@define(eq=False)
class _Base:
    folder: Path
    life: trio.CancelScope = Factory(trio.CancelScope)
    users: int = 0

    @property
    def is_alive(self) -> bool:
        return not self.life.cancel_called


@define
class Bases:
    """Each lives in a task of `nursery`, so none outlasts the host."""

    _nursery: trio.Nursery
    _processes: Processes
    _latest: dict[Path, _Base] = Factory(dict)  # by snapshot store
    _turns: WeakValueDictionary[Path, trio.Lock] = Factory(WeakValueDictionary)

    @asynccontextmanager
    async def use(
        self, store: Path, fits: Callable[[Path], Awaitable[bool]], fill: Callable[[Path], Awaitable[None]]
    ) -> AsyncIterator[Path]:
        """The store's latest base if that fits, or else a new one. Other views wait while it is filled."""
        with ExitStack() as stack:
            async with self._turns.setdefault(store, trio.Lock()):
                base = self._latest.get(store)
                if not (base and base.is_alive and await fits(stack.enter_context(self._using(base)))):
                    self._latest.pop(store, None)
                    stack.close()
                    base = await self._new()
                    await fill(stack.enter_context(self._using(base)))
                    self._latest[store] = base
            yield base.folder

    async def _new(self) -> _Base:
        async def keep(task_status: trio.TaskStatus[_Base]) -> None:
            async with open_scratch(self._processes) as folder:
                with (base := _Base(folder)).life:
                    task_status.started(base)
                    await trio.sleep_forever()

        made: _Base = await self._nursery.start(keep)
        return made

    @contextmanager
    def _using(self, base: _Base) -> Iterator[Path]:
        base.users, base.life.deadline = base.users + 1, math.inf
        try:
            yield base.folder
        finally:
            base.users -= 1
            if not base.users:
                base.life.deadline = trio.current_time() + (IDLE_SECONDS if base in self._latest.values() else 0)
                self._drop_idle()

    def _drop_idle(self) -> None:
        idle = sorted((each for each in self._latest.values() if not each.users), key=lambda each: each.life.deadline)
        for base in idle[:-MAX_IDLE]:
            base.life.cancel()
        self._latest = {store: base for store, base in self._latest.items() if base.is_alive}
