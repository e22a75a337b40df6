"""Quintet holding a crowd of working sessions, some of which are interrupted.

The sessions start evenly over one model latency, so their turns come at an even rate. During the next, a tenth of
them are interrupted at even intervals, and each of those is replaced by a new one.
"""

import random
import statistics
from typing import Any

import trio

import quintet

from .. import script
from ..job import WARM_UP_STEPS, Figures, Job, timed
from .quintet_trio import converse, follow, model_of, start, tune_collector

LOOP = "trio"
INTERRUPTED_SHARE = 0.1


class Crowd:
    def __init__(self, host: quintet.Host, job: Job, nursery: trio.Nursery) -> None:
        self._host, self._job, self._model, self._nursery = host, job, model_of(job), nursery
        self.runs: list[quintet.Run] = []
        self.waits: list[float] = []

    async def fill(self) -> None:
        begun = trio.current_time()
        async with trio.open_nursery() as starting:
            for number in range(self._job.sessions):
                await trio.sleep_until(begun + self._job.latency * number / self._job.sessions)
                starting.start_soon(self._join, f"session-{number}")

    async def disturb(self) -> None:
        chosen = random.Random(0).sample(self.runs, max(2, round(len(self.runs) * INTERRUPTED_SHARE)))
        begun = trio.current_time()
        async with trio.open_nursery() as interrupting:
            for number, run in enumerate(chosen):
                due = begun + self._job.latency * number / len(chosen)
                await trio.sleep_until(due)
                interrupting.start_soon(self._interrupt, run, due)

    async def _join(self, task: str) -> None:
        self.runs.append(run := await start(self._host, self._model, task, self._job.steps))
        self._nursery.start_soon(follow, run)

    async def _interrupt(self, run: quintet.Run, due: float) -> None:
        await run.interrupt()
        result = await run.result()
        self.waits.append(trio.current_time() - due)  # from when it was due, so that a stalled loop counts
        if result.reason != "user_interrupt":
            raise RuntimeError(f"An interrupted run ended with {result.reason}: {result.message}")
        await self._join(f"after-{run.id}")


async def measure(_: Any, job: Job) -> Figures:
    figures: Figures = {}
    tune_collector(job)
    async with quintet.open_host(job.store, max_runs=job.sessions) as host, trio.open_nursery() as nursery:
        await converse(host, model_of(job), script.WARM_UP, WARM_UP_STEPS)
        crowd = Crowd(host, job, nursery)
        with timed(job, figures):
            await crowd.fill()
            await crowd.disturb()
        if (live := sum(not run.done for run in crowd.runs)) != job.sessions:
            raise RuntimeError(f"Only {live} of {job.sessions} sessions were live at the end.")
        nursery.cancel_scope.cancel()
    cuts = statistics.quantiles(crowd.waits, n=100, method="inclusive")
    return figures | {"p50_ms": cuts[49] * 1000, "p99_ms": cuts[98] * 1000, "worst_ms": max(crowd.waits) * 1000}
