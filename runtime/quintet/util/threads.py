"""Threads for blocking work. Each kind has a bound of its own, so that none can starve another, or DNS."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import trio

T = TypeVar("T")


class Threads:
    """A pool of up to `limit` threads for each `trio.run`. Make one at module level."""

    def __init__(self, limit: float) -> None:
        self._limit, self._limiter = limit, trio.lowlevel.RunVar[trio.CapacityLimiter | None]("threads", None)

    async def run(self, call: Callable[[], T], *, abandon: bool = False) -> T:
        """Run the call in a thread. Cancellation waits for it, unless `abandon` is set."""
        if (limiter := self._limiter.get()) is None:
            self._limiter.set(limiter := trio.CapacityLimiter(self._limit))
        return await trio.to_thread.run_sync(call, limiter=limiter, abandon_on_cancel=abandon)


# For work on files. Cancellation waits for the call, so give it bounded work.
in_thread = Threads(16).run
_imported: set[str] = set()  # `sys.modules` also names those that another thread is still importing


async def preload(module: str) -> None:
    """Import a module off the Trio thread, so that an import statement for it no longer blocks."""
    if module not in _imported:
        await in_thread(partial(importlib.import_module, module))
        _imported.add(module)
