"""The jobs of a conversation, which outlive its runs. The user can open their ports, and they pause for checks."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from quintet_actors.state.facts import Exit

from ..util import process_tree
from ..util.processes import LOOK_SECONDS, Processes
from .bubblewrap.caches import Fetched
from .jobs import Jobs, ShellJob
from .loopback import Loopback, listening, network_of

MAX_PORTS = 16  # of one job
FIRST_PORT = 1024  # lower ones belong to the machine's own services, and are opened under another number


class KeptJobs(Jobs):
    """The jobs of one workspace, for as long as `nursery` lasts."""

    kept = True

    def __init__(self, nursery: trio.Nursery, processes: Processes) -> None:
        super().__init__(nursery, processes.job_slots)
        self.loopback = Loopback(processes, nursery)
        self._processes = processes
        self._halted_by: set[object] = set()
        self._fetched: Fetched | None = None

    def keep_fetched(self, new: Fetched) -> Fetched:
        """The layer of downloaded packages that the conversation's runs share: the first that is offered."""
        if self._fetched is None:
            self._fetched = evolve(new, kept=True)
            self.nursery.start_soon(self._remove_at_the_end, new.folder)
        return self._fetched

    async def _remove_at_the_end(self, folder: Path) -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                for job in self.alive:
                    await job.ended.wait()
                await self._processes.in_thread(partial(process_tree.remove, str(folder)))

    async def halt(self, shell: object) -> None:
        """Pause them. One that will not keep still is ended."""
        self._halted_by.add(shell)
        for job in self.alive:
            paused = await self._processes.in_thread(job.tree.pause) if job.tree else False
            if not paused:
                await job.kill()

    async def release(self, shell: object) -> None:
        if shell in self._halted_by:
            self._halted_by.remove(shell)
            for job in self.alive if not self._halted_by else ():
                if job.tree:
                    with trio.CancelScope(shield=True):
                        await self._processes.in_thread(job.tree.resume)

    async def leave(self, shell: object, clean_up: Callable[[], Awaitable[None]]) -> None:
        """They go on, and the shell's scratch space stays until those that may use it have ended."""
        await self.release(shell)
        if not (jobs := self.alive):
            return await clean_up()
        for job in jobs:
            job.output.stop_saving()  # no later shell sees that space
        return self.nursery.start_soon(_after, jobs, clean_up)

    async def _run(self, job: ShellJob, run: Callable[[ShellJob], Awaitable[Exit]]) -> Exit:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch_ports, job, nursery)
            exit = await run(job)
            nursery.cancel_scope.cancel()
        return exit

    async def _watch_ports(self, job: ShellJob, nursery: trio.Nursery) -> None:
        """A port stays open until the job ends, so that a server which restarts keeps its address."""
        while len(job.ports) < MAX_PORTS:
            await trio.sleep(LOOK_SECONDS)
            found = await self._processes.in_thread(partial(_ports_of, job))
            for port in sorted(found.keys() - job.ports.keys())[: MAX_PORTS - len(job.ports)]:
                with suppress(OSError):
                    if found[port] == self.loopback.network:
                        wanted = port if port >= FIRST_PORT else 0
                        job.ports[port] = await nursery.start(self.loopback.forward, port, wanted)
                    elif found[port] == network_of("self"):
                        job.ports[port] = port


def _ports_of(job: ShellJob) -> dict[int, str]:
    return listening(job.tree.members()) if job.tree else {}


async def _after(jobs: list[ShellJob], clean_up: Callable[[], Awaitable[None]]) -> None:
    with trio.CancelScope(shield=True):  # the jobs are cancelled along with this, so the wait is short
        for job in jobs:
            await job.ended.wait()
        await clean_up()
