"""Background jobs: commands that go on while the model works."""

import itertools
import time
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
    line: str
    output: CommandOutput
    scope: trio.CancelScope = Factory(trio.CancelScope)
    ended: trio.Event = Factory(trio.Event)
    exit: Exit | None = None  # None while it runs, and if it was killed
    polls: int = 0
    may_write_git: bool = False  # it was started where it could make a `.git`
    ports: dict[int, int] = Factory(dict)
    tree: ProcessTree | None = None  # once it has started

    def started(self, tree: ProcessTree) -> None:
        self.tree = tree

    @property
    def alive(self) -> bool:
        return not self.ended.is_set()

    def read(self) -> str:
        unread = self.output.read()
        if self.exit:
            unread, self.exit = unread + self.exit.output, evolve(self.exit, output="")
        return unread

    async def wait(self, seconds: float) -> None:
        with trio.move_on_after(seconds):
            await self.ended.wait()

    async def kill(self) -> None:
        self.scope.cancel()
        await self.ended.wait()


class Jobs:
    """The jobs of one shell, which end with it."""

    kept = False

    def __init__(self, nursery: trio.Nursery, slots: trio.Semaphore) -> None:
        self.nursery, self._slots = nursery, slots
        self._jobs: dict[int, ShellJob] = {}
        self._numbers = itertools.count(1)
        self.last_ended = 0  # by the clock of file times

    @property
    def alive(self) -> list[ShellJob]:
        return [job for job in self._jobs.values() if job.alive]

    def start(self, line: str, output: CommandOutput, run: Callable[[ShellJob], Awaitable[Exit]]) -> ShellJob:
        """A job never waits for a slot: the jobs that hold them may be servers that end only with their runs."""
        if len(self.alive) >= MAX_JOBS or not self._slots.value:
            raise ToolError("Too many background jobs are running. Kill one, or run this in the foreground.")
        self._slots.acquire_nowait()
        for old in [job for job in self._jobs.values() if not job.alive][:-MAX_KEPT]:
            del self._jobs[old.id]
        job = ShellJob(next(self._numbers), line, output)
        self._jobs[job.id] = job
        self.nursery.start_soon(self._drive, job, run)
        return job

    def get(self, id: int) -> ShellJob:
        if id not in self._jobs:
            alive = ", ".join(str(job.id) for job in self.alive) or "none"
            raise ToolError(f"There is no job {id}. Running now: {alive}.")
        return self._jobs[id]

    async def halt(self, shell: object) -> None:
        """Keep them from doing anything, until this shell calls `release`."""
        jobs = self.alive
        for job in jobs:
            job.scope.cancel()
        for job in jobs:
            await job.ended.wait()

    async def release(self, shell: object) -> None:
        """These were ended, so none goes on."""

    def when_all_have_ended(self, work: Callable[[], Awaitable[None]]) -> None:
        """Have this done once no job is alive, if any is now."""

        async def wait() -> None:
            with trio.CancelScope(shield=True):  # the jobs are cancelled along with this, so the wait is short
                while alive := self.alive:
                    await alive[0].ended.wait()
                await work()

        if self.alive:
            self.nursery.start_soon(wait)

    async def leave(self, shell: object, clean_up: Callable[[], Awaitable[None]]) -> None:
        """The shell is closing. `clean_up` removes its scratch space."""
        await self.halt(shell)
        await clean_up()

    async def _run(self, job: ShellJob, run: Callable[[ShellJob], Awaitable[Exit]]) -> Exit:
        return await run(job)

    async def _drive(self, job: ShellJob, run: Callable[[ShellJob], Awaitable[Exit]]) -> None:
        try:
            with job.scope:
                job.exit = await self._run(job, run)
        finally:
            self.last_ended = time.time_ns()
            self._slots.release()
            job.ended.set()
