"""One run's commands: the model's shell lines, its background jobs and the verifiers, all in one environment."""

import math
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import trio
from attrs import Factory, define, evolve, field

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check, Command, ErrorClass
from quintet_actors.state.facts import Exit

from ..permissions.bash import plain_command
from ..permissions.guard import Permissions, Rules
from ..util.processes import Processes
from ..util.variables import child_environment, find_program, screened
from .bubblewrap.mount_planner import MountPlanner
from .bubblewrap.reserved import unguarded
from .jobs import Job, Jobs
from .launch import PROBE, PROBE_SECONDS, Bare, Confined, Launch, Launcher
from .settings import Sandbox


@define
class _Trial:
    """One host's try of bubblewrap."""

    turn: trio.Lock = Factory(trio.Lock)
    trouble: str | None = None


_trials: WeakKeyDictionary[Processes, _Trial] = WeakKeyDictionary()


async def sandboxed(processes: Processes, sandbox: Sandbox, root: Path | None = None) -> bool:
    """Whether commands will run in the sandbox. ConfigError: it is `required`, and bubblewrap cannot run here."""
    if sandbox.mode == "off":
        return False
    if (trouble := await sandbox_trouble(processes, root)) and sandbox.mode == "required":
        raise ConfigError(f"The sandbox is required, but {trouble}.")
    return not trouble


async def sandbox_trouble(processes: Processes, root: Path | None = None) -> str:
    """Why bubblewrap cannot run here, or nothing if it can. It is tried once per host."""
    trial = _trials.setdefault(processes, _Trial())
    async with trial.turn:
        if trial.trouble is None:
            trial.trouble = await _probe(processes, root)
        return trial.trouble


async def _probe(processes: Processes, root: Path | None) -> str:
    if not (bwrap := await processes.in_thread(partial(find_program, "bwrap", root))):
        return "bubblewrap is not installed (on Debian or Ubuntu: apt install bubblewrap; it needs Linux)"
    try:
        done = await processes.run([bwrap, *PROBE], cwd="/", env={}, timeout=PROBE_SECONDS, queue=False)
    except OSError as error:
        return f"bubblewrap could not start: {error}"
    said = " ".join(done.output.decode(errors="replace").split()) or "it failed without a message"
    return "" if done.status == 0 else f"bubblewrap may not run here: {said}"


@define(kw_only=True, eq=False)
class Shell:
    """The `Commands` port. Nothing is looked up or created until the first command."""

    processes: Processes
    root: Path
    env: Mapping[str, str]
    sandboxed: bool
    jobs: Jobs
    _secrets: Sequence[str] = field(repr=False)
    _make_launcher: Callable[[], Launcher]
    _launcher: Launcher | None = None
    _making: trio.Lock = Factory(trio.Lock)
    _bash: str = "/bin/sh"
    _git_unguarded: bool = False

    @property
    def has_jobs(self) -> bool:
        return bool(self.jobs.alive)

    @property
    def jobs_can_write_git(self) -> bool:
        """A sandboxed job is running where no `.git` was there to be made read-only."""
        return self._git_unguarded and self.has_jobs

    def parse(self, line: str) -> Command | None:
        return plain_command(line, str(self.root))

    async def run(self, line: str, timeout: float, check: Check | None = None) -> Exit:
        """Run a line in the workspace's root. One that is the command of a `check` is confined just as that is."""
        launcher = await self._ready()
        async with self.processes.slot():
            return await launcher.run(evolve(self._launch(line, timeout), check=check))

    async def start(self, line: str, timeout: float = math.inf) -> tuple[Job, bool]:
        """Start a background job. Also tells whether later commands can reach a server that it opens."""
        launcher = await self._ready()
        reachable = await launcher.share_loopback(self.jobs.nursery)
        if self.sandboxed and ".git" in await self.processes.in_thread(partial(unguarded, self.root)):
            self._git_unguarded = True
        return self.jobs.start(lambda sink: launcher.run(evolve(self._launch(line, timeout), sink=sink))), reachable

    async def verify(self, check: Check) -> Exit:
        cwd = await self.processes.in_thread(partial(self._folder, check.cwd))
        if isinstance(cwd, Exit):
            return cwd
        launcher, env = await self._ready(), screened(check.env, self._secrets)
        async with self.processes.slot():
            return await launcher.run(Launch(argv=check.argv, cwd=cwd, env=env, timeout=check.timeout, check=check))

    async def end_jobs(self) -> None:
        await self.jobs.end()

    def _folder(self, name: str) -> Path | Exit:
        folder = Path(os.path.realpath(self.root / name.replace("\0", "?")))
        if not folder.is_relative_to(self.root):
            return Exit(status=None, output=f"{name} is outside the workspace.", error=ErrorClass.REFUSED)
        if not os.path.isdir(folder):
            return Exit(status=None, output=f"The workspace has no folder {name}.", error=ErrorClass.NOT_FOUND)
        return folder

    def _launch(self, line: str, timeout: float) -> Launch:
        return Launch(argv=(self._bash, "-c", "--", line), cwd=self.root, env={}, timeout=timeout)

    async def _ready(self) -> Launcher:
        async with self._making:
            return self._launcher or await self.processes.in_thread(self._make)

    def _make(self) -> Launcher:
        self._bash = find_program("bash", self.root) or self._bash
        self._launcher = self._make_launcher()
        return self._launcher

    async def _close(self) -> None:
        with trio.CancelScope(shield=True):
            await self.end_jobs()
            if self._launcher:
                await self.processes.in_thread(self._launcher.close)


@asynccontextmanager
async def open_shell(
    processes: Processes,
    root: Path,
    *,
    sandbox: Sandbox,
    env: Mapping[str, str],
    rules: Rules,
    hidden: Callable[[], Sequence[Path]],
    secrets: Sequence[str],
    checks: Sequence[Check] = (),
) -> AsyncIterator[Shell]:
    """One run's shell, for a `root` whose links are resolved. Leaving it ends the jobs and removes scratch space.

    The sandbox hides what `hidden` returns as each command starts, and shows the paths that `checks` name: give only
    those of the caller. No variable that holds one of `secrets` reaches a command.
    """
    confined = await sandboxed(processes, sandbox, root)
    child_env = child_environment({**env, **sandbox.env}, secrets)

    def make_launcher() -> Launcher:
        if not confined:
            return Bare(processes, root, child_env)
        permissions = Permissions(rules, root, sandboxed=True, ask_first=False)
        confinement = MountPlanner(root, sandbox, child_env, permissions, checks, processes.scratch_prefix)
        return Confined(processes, root, confinement, hidden, network=sandbox.network)

    try:
        async with trio.open_nursery() as nursery:
            shell = Shell(
                processes=processes,
                root=root,
                env=child_env,
                sandboxed=confined,
                jobs=Jobs(nursery, processes.job_slots),
                secrets=secrets,
                make_launcher=make_launcher,
            )
            try:
                yield shell
            finally:
                nursery.cancel_scope.cancel()
                await shell._close()
    except ExceptionGroup as group:  # the caller's own error leaves as it came
        error = group.exceptions[0] if len(group.exceptions) == 1 else group
        raise error from error.__cause__
