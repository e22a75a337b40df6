"""Background jobs: commands that go on while the model works, and end with their run."""

import itertools
from collections.abc import Awaitable, Callable

import trio
from attrs import Factory, define, evolve

from quintet_actors.errors import ToolError
from quintet_actors.state.facts import Exit

from ..util.processes import ProcessTree
from .output import CommandOutput

MAX_JOBS = 8  # alive in one run: a server, a watcher and a few builds
MAX_KEPT = 64  # ended jobs whose output can still be read


@define
class ShellJob:
    """The `BackgroundJob` port."""

    id: int
    output: CommandOutput
    scope: trio.CancelScope = Factory(trio.CancelScope)
    ended: trio.Event = Factory(trio.Event)
    exit: Exit | None = None  # None while it runs, and if it was killed
    polls: int = 0
    tree: ProcessTree | None = None  # once it has started

    def started(self, tree: ProcessTree) -> None:
        self.tree = tree

    @property
    def alive(self) -> bool:
        return not self.ended.is_set()

    def read(self) -> str:
        unread = self.output.read()
        if self.exit:
            unread, self.exit = self.exit.output, evolve(self.exit, output="")
        return unread

    async def wait(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self.ended.wait()

    async def kill(self) -> None:
        self.scope.cancel()
        await self.ended.wait()


class Jobs:
    """The jobs of one shell."""

    def __init__(self, nursery: trio.Nursery, slots: trio.Semaphore) -> None:
        self.nursery, self._slots = nursery, slots
        self._jobs: dict[int, ShellJob] = {}
        self._numbers = itertools.count(1)

    @property
    def alive(self) -> list[ShellJob]:
        return [job for job in self._jobs.values() if job.alive]

    def start(self, output: CommandOutput, run: Callable[[ShellJob], Awaitable[Exit]]) -> ShellJob:
        """A job never waits for a slot: the jobs that hold them may be servers that end only with their runs."""
        if len(self.alive) >= MAX_JOBS or not self._slots.value:
            raise ToolError("Too many background jobs are running. Kill one, or run this in the foreground.")
        self._slots.acquire_nowait()
        for old in [job for job in self._jobs.values() if not job.alive][:-MAX_KEPT]:
            del self._jobs[old.id]
        job = ShellJob(next(self._numbers), output)
        self._jobs[job.id] = job
        self.nursery.start_soon(self._drive, job, run)
        return job

    def get(self, id: int) -> ShellJob:
        if id not in self._jobs:
            alive = ", ".join(str(job.id) for job in self.alive) or "none"
            raise ToolError(f"There is no job {id}; jobs end with their run. Running now: {alive}.")
        return self._jobs[id]

    async def end(self) -> None:
        jobs = self.alive
        for job in jobs:
            job.scope.cancel()
        for job in jobs:
            await job.ended.wait()

    async def _drive(self, job: ShellJob, run: Callable[[ShellJob], Awaitable[Exit]]) -> None:
        try:
            with job.scope:
                job.exit = await run(job)
        finally:
            self._slots.release()
            job.ended.set()
