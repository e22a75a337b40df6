"""Trio with a seeded scheduler and a virtual clock. All use of Trio's private names is here."""

from math import inf
from unittest.mock import patch

import trio
from trio._core import _run


class Hang(Exception):
    """Every task waits, and no deadline is left."""


class VirtualClock(trio.abc.Clock):
    """Time passes only when every task waits, and then jumps to the next deadline."""

    def __init__(self):
        self._now, self.finished = 0.0, False

    def start_clock(self):
        pass

    def current_time(self):
        return self._now

    def deadline_to_sleep_time(self, deadline):
        if deadline < inf:
            self._now = max(self._now, deadline)
        elif not self.finished:  # as Trio shuts down, it waits for a wake-up of its own
            raise Hang("the run hangs")
        return 0


class EachStep(trio.abc.Instrument):
    """Calls `before(task)` and `after(task)` around each scheduler step."""

    def __init__(self, before, after=lambda task: None):
        self.before_task_step, self.after_task_step = before, after


def run_seeded(main, seed, *instruments):
    clock = VirtualClock()

    async def whole():
        try:
            return await main()
        finally:
            clock.finished = True

    with patch.object(_run, "_ALLOW_DETERMINISTIC_SCHEDULING", True), patch.object(_run, "_r", type(_run._r)(seed)):
        try:
            return trio.run(whole, clock=clock, instruments=instruments)
        except trio.TrioInternalError as error:
            raise error.__cause__ from None
