"""One contestant's process: `python -m benchmarks.job MODULE JOB`. Peers run this too, so it needs only the stdlib.

A contestant is a module with `opened(job)`, an async context manager that makes its host or agent and yields
`converse(task, steps)`, which holds one conversation and returns the answer. `LOOP` names its event loop.
"""

import gc
import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple

from . import script

Converse = Callable[[str, int], Awaitable[str]]
Figures = dict[str, float]
WARM_UP_SESSIONS, WARM_UP_STEPS = 3, 3


class Job(NamedTuple):
    url: str
    folder: str  # for its store
    sessions: int
    steps: int
    latency: float
    saving: bool
    spawned: float  # on the monotonic clock, which processes share
    profile: str | None

    @property
    def store(self) -> str:
        return f"{self.folder}/store.db"


async def measure(contestant: Any, job: Job) -> Figures:
    async with contestant.opened(job) as converse:
        figures = {"ready_seconds": time.monotonic() - job.spawned}
        if job.sessions:
            await _together(contestant.LOOP, converse, script.WARM_UP, WARM_UP_SESSIONS, WARM_UP_STEPS)
            with timed(job, figures):
                await _together(contestant.LOOP, converse, "session", job.sessions, job.steps)
    return figures


@contextmanager
def timed(job: Job, figures: Figures) -> Iterator[None]:
    """Add what the block cost the whole process, with all its threads, to `figures`."""
    gc.collect()
    _forget_peak()
    resident, cpu, wall = _kilobytes("VmRSS"), time.process_time(), time.monotonic()
    with _profiled(job.profile):
        yield
    figures.update(cpu_seconds=time.process_time() - cpu, wall_seconds=time.monotonic() - wall)
    figures.update(grown_kb=_kilobytes("VmHWM") - resident)


@contextmanager
def _profiled(path: str | None) -> Iterator[None]:
    if path is None:
        yield
        return
    with import_module("cProfile").Profile() as profile:
        yield
    profile.dump_stats(path)


def _forget_peak() -> None:
    """Or a peak during the imports or the warm-up would count as growth."""
    if sys.platform == "linux":
        with open("/proc/self/clear_refs", "w") as control:
            control.write("5")


def _kilobytes(field: str) -> int:
    if sys.platform != "linux":
        return 0
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field))


async def _together(loop: str, converse: Converse, name: str, sessions: int, steps: int) -> None:
    async def one(number: int) -> None:
        if (answer := await converse(f"{name}-{number}", steps)) != "".join(script.ANSWER):
            raise RuntimeError(f"The conversation ended with {answer!r}.")

    if loop == "trio":
        async with import_module("trio").open_nursery() as nursery:
            for number in range(sessions):
                nursery.start_soon(one, number)
    else:
        await import_module("asyncio").gather(*map(one, range(sessions)))


def main(module: str, job: Job) -> Figures:
    contestant = import_module(f"benchmarks.contestants.{module}")
    run, work = import_module(contestant.LOOP).run, getattr(contestant, "measure", measure)
    figures: Figures = run(work, contestant, job) if contestant.LOOP == "trio" else run(work(contestant, job))
    return figures


if __name__ == "__main__":
    given = Job(**json.loads(sys.argv[2]))
    measured = main(sys.argv[1], given)
    with open(f"{given.folder}/figures.json", "w") as file:
        json.dump(measured, file)
