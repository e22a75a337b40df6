"""One run's commands: the model's shell lines, its background jobs and the verifiers, all in one environment."""

import math
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path

import trio
from attrs import Factory, define, evolve, field, frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.commands import NO_RIGHTS, GrepQuery, Instrument, Matches, Output, Rights
from quintet_actors.state.checks import Check, Command, ErrorClass
from quintet_actors.state.facts import Exit

from ..files.placement import Placement
from ..permissions.bash import plain_command
from ..util.processes import Processes, WhileQueued
from ..util.variables import find_program, left_out, screened
from . import search
from .backend import Backend, Invocation, Launcher
from .bases import Bases
from .git import GitRunner, find_git
from .jobs import Jobs, ShellJob
from .output import MAX_SAVED, CommandOutput
from .scratch import fill, open_scratch, reports_in
from .withheld import VARIABLES, Withheld


@frozen(kw_only=True)
class ShellSpec:
    """How an environment's commands run. No variable that holds one of `secrets` reaches them."""

    processes: Processes
    backend: Backend
    bases: Bases
    env: Mapping[str, str] = field(repr=False)
    secrets: Sequence[str] = field(repr=False)
    withheld: Sequence[str] = ()  # the names of the user's variables that are not in `env`
    in_view: bool = False
    nested: bool = False  # it is a sub-agent's or a view's, so the backend outlasts it
    kept_jobs: Jobs | None = None  # those of a conversation, in place of the shell's own
    while_queued: WhileQueued = nullcontext  # entered for as long as a command waits for a slot


@define(eq=False)
class Shell:
    """The `Commands` port. Nothing is looked up or created until the first command."""

    _spec: ShellSpec
    _placement: Placement
    _jobs: Jobs
    _launcher: Launcher | None = None
    _making: trio.Lock = Factory(trio.Lock)
    _bash: str = "/bin/sh"
    _withheld: Withheld = Factory(lambda: Withheld(VARIABLES))

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs.alive)

    @property
    def jobs_until(self) -> float:
        """The file time after which no job has written. It is infinite while one is alive."""
        return math.inf if self.has_jobs else self._jobs.last_ended

    @property
    def jobs(self) -> list[ShellJob]:
        return self._jobs.alive

    @property
    def keeps_jobs(self) -> bool:
        return self._jobs.kept

    def new_output(self, save_from: int) -> CommandOutput:
        return CommandOutput(self._spec.processes, self._spec.secrets, self._scratch_path, save_from)

    def parse(self, line: str) -> Command | None:
        return plain_command(line, str(self._placement.root))

    async def run(
        self,
        line: str,
        timeout: float,
        check: Check | None = None,
        output: Output | None = None,
        rights: Rights = NO_RIGHTS,
    ) -> Exit:
        launcher = await self._ready()
        async with self._slot():
            invocation = evolve(self._invocation(line, timeout), check=check, sink=self._sink(output), rights=rights)
            return self._explained(await launcher.run(invocation), invocation)

    async def start(
        self, line: str, timeout: float = math.inf, output: Output | None = None, rights: Rights = NO_RIGHTS
    ) -> tuple[ShellJob, bool]:
        launcher = await self._ready()
        reachable = await launcher.share_loopback(self._jobs.nursery)
        may_write_git = await self._spec.processes.in_thread(launcher.can_write_git)
        invocation = evolve(self._invocation(line, timeout), sink=(sink := self._sink(output)), rights=rights)
        job = self._jobs.start(line, sink, lambda job: launcher.run(evolve(invocation, as_job=job.started)))
        job.may_write_git = may_write_git
        return job, reachable

    async def verify(self, check: Check) -> Exit:
        return await self._verify(check, check.argv, check.env)

    async def observe(self, check: Check, instrument: Instrument) -> tuple[Exit, list[bytes]]:
        in_thread = self._spec.processes.in_thread
        async with open_scratch(self._spec.processes) as folder:
            wanted = await in_thread(partial(instrument, str(folder), {**self._spec.env, **check.env}))
            await in_thread(partial(fill, folder, wanted.files))
            ended = await self._verify(check, wanted.argv, {**check.env, **wanted.env}, folder)
            return ended, await in_thread(partial(reports_in, folder))

    async def _verify(
        self, check: Check, argv: Sequence[str], env: Mapping[str, str], shared: Path | None = None
    ) -> Exit:
        cwd = await self._spec.processes.in_thread(partial(self._folder, check.cwd))
        if isinstance(cwd, Exit):
            return cwd
        launcher, env = await self._ready(), screened(env, self._spec.secrets)
        invocation = Invocation(
            argv=argv, cwd=cwd, env=env, timeout=check.timeout, check=check, apart=True, shared=shared
        )
        async with self._slot():
            return self._explained(await launcher.run(invocation), invocation)

    def job(self, id: int) -> ShellJob:
        return self._jobs.get(id)

    async def end_jobs(self) -> None:
        await self._jobs.halt(self)

    async def resume_jobs(self) -> None:
        await self._jobs.release(self)

    async def git(self, *, contents: bool = False) -> GitRunner | None:
        """A view has none, since its `.git` may lead to the workspace's own repository."""
        if self._spec.in_view:
            return None
        unguarded = any(job.may_write_git for job in self.jobs)  # it could name a filter just after the config was read
        git = await find_git(self._spec.processes, self._placement.source, self._spec.env, self._slot)
        if git and unguarded:
            raise WorkspaceError(
                "The workspace has no `.git` of its own. End the background jobs first, or use the shell."
            )
        if git and contents and (objects := await self._spec.processes.in_thread((await self._ready()).git_objects)):
            return evolve(git, env={**git.env, "GIT_OBJECT_DIRECTORY": str(objects)})
        return git

    async def grep(self, query: GrepQuery, timeout: float) -> Matches:
        async with self._slot():
            return await search.grep(self._spec.processes, self._placement, query, timeout)

    async def find_words(self, words: Sequence[str], timeout: float, limit: int) -> tuple[dict[str, str], bool] | None:
        return await search.find_words(self._spec.processes, self._placement, words, timeout, limit)

    def _explained(self, exit: Exit, invocation: Invocation) -> Exit:
        if not exit.status:
            return exit
        said = f"{' '.join(invocation.argv)}\n{exit.output}"
        others = [name for name in left_out({**self._spec.env, **invocation.env}, self._spec.secrets) if name in said]
        note = self._withheld.note(self._spec.withheld, said, check=bool(invocation.check), others=others)
        return evolve(exit, output=f"{exit.output.rstrip()}\n[{note}]".lstrip("\n")) if note else exit

    def _sink(self, output: Output | None) -> CommandOutput:
        return output if isinstance(output, CommandOutput) else self.new_output(MAX_SAVED)

    def _scratch_path(self, name: str) -> tuple[str, str]:
        assert self._launcher  # a command has printed
        return self._launcher.scratch_path(name)

    def _slot(self) -> AbstractAsyncContextManager[None]:
        return self._spec.processes.slot(self._spec.while_queued)

    def _folder(self, name: str) -> Path | Exit:
        folder = self._placement.resolve(self._placement.root / name.replace("\0", "?"))
        if not folder.is_relative_to(self._placement.root):
            return Exit(status=None, output=f"{name} is outside the workspace.", error=ErrorClass.REFUSED)
        if not os.path.isdir(self._placement.on_disk(folder)):
            return Exit(status=None, output=f"The workspace has no folder {name}.", error=ErrorClass.NOT_FOUND)
        return folder

    def _invocation(self, line: str, timeout: float) -> Invocation:
        return Invocation(argv=(self._bash, "-c", "--", line), cwd=self._placement.root, env={}, timeout=timeout)

    async def _ready(self) -> Launcher:
        async with self._making:
            return self._launcher or await self._spec.processes.in_thread(self._make)

    def _make(self) -> Launcher:
        self._bash = find_program("bash", self._placement.root) or self._bash
        self._launcher = self._spec.backend.launcher(self._placement, self._spec.env)
        return self._launcher

    async def _close(self) -> None:
        with trio.CancelScope(shield=True):
            await self._jobs.leave(self, self._remove_scratch)

    async def _remove_scratch(self) -> None:
        if self._launcher:
            await self._spec.processes.in_thread(self._launcher.close)
        if not self._spec.nested:
            await self._spec.processes.in_thread(self._spec.backend.close)


@asynccontextmanager
async def open_shell(spec: ShellSpec, placement: Placement) -> AsyncIterator[Shell]:
    """A shell in a workspace whose path has its links resolved. Leaving ends the jobs and removes scratch space."""
    try:
        async with trio.open_nursery() as nursery:
            kept = None if placement.is_copy or spec.in_view else spec.kept_jobs  # a copy is gone after its run
            shell = Shell(spec, placement, kept or Jobs(nursery, spec.processes.job_slots))
            try:
                yield shell
            finally:
                nursery.cancel_scope.cancel()
                await shell._close()
    except ExceptionGroup as group:  # the caller's own error leaves as it came
        error = group.exceptions[0] if len(group.exceptions) == 1 else group
        raise error from error.__cause__
