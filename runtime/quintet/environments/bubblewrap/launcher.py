"""Starting commands inside bubblewrap."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from functools import partial
from pathlib import Path
from typing import IO

import trio
from attrs import Factory, define, evolve, frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.commands import NO_RIGHTS
from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit

from ...files.bounds import RESERVED
from ...files.placement import Placement
from ...permissions.rules import Rules
from ...util import process_tree
from ...util.processes import OutputBuffer, Processes
from ...util.variables import find_program
from ..backend import Invocation, exit_of
from ..loopback import Loopback
from ..settings import Sandbox
from ..withheld import FILES, Withheld
from .caches import Overlays
from .description import describe
from .git.mounts import needs_draft
from .git.rescue import rescue_command
from .layers import LiveLayers, mounted
from .layout import ISOLATE, Layout, Mount, hides_network_failure, variables
from .long_job import while_guarded
from .mount_planner import MountPlanner, RunFiles
from .probe import PROBE, cache_overlays
from .reserved import set_aside, set_aside_command, unguarded
from .resident import Resident
from .supervisor import supervised, unless_started

ADVICE_WINDOW = 8_000  # characters at the end of a failed command's output that are searched for its cause


class InheritedFiles(ExitStack):
    """Nameless files that a child inherits. Leaving closes them."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self.fds: list[int] = []

    def add(self, data: bytes) -> IO[bytes]:
        """It blocks."""
        file = self.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        file.write(data)
        file.seek(0)
        self.fds.append(file.fileno())
        return file


@frozen(kw_only=True)
class Bubblewrap:
    """The backend that confines commands with bubblewrap.

    It hides what `hidden` returns as each command starts, and shows the paths that `checks` name: give only the
    caller's.
    """

    name = "bubblewrap"
    keeps_path = True

    processes: Processes
    settings: Sandbox
    rules: Rules
    hidden: Callable[[], Sequence[Path]]
    shared: RunFiles
    checks: Sequence[Check] = ()
    loopback: Loopback | None = None  # that of a conversation's jobs

    def launcher(self, placement: Placement, env: Mapping[str, str]) -> "BubblewrapLauncher":
        planner = MountPlanner(placement, self.settings, env, self.rules, self.checks, self.shared, self.hidden())
        return BubblewrapLauncher(self, placement, planner)

    def describe(self) -> list[str]:
        return describe(self.settings, self.rules)

    def close(self) -> None:
        if not self.shared.fetched.kept:
            process_tree.remove(str(self.shared.fetched.folder))

    def for_view(self, *, network: bool) -> "Bubblewrap":
        return evolve(self, settings=evolve(self.settings, network=self.settings.network and network), loopback=None)

    async def can_layer(self, root: Path) -> bool:
        return await cache_overlays(self.processes, root) is Overlays.LASTING

    def mount(self, placement: Placement, scratch: Path) -> AbstractAsyncContextManager[Placement | None]:
        return mounted(self.processes, placement, scratch)


@define
class _Command:
    """One that is under way."""

    invocation: Invocation
    unguarded: dict[str, str | None] = Factory(dict)  # the reserved names as it began
    on_crash: ExitStack = Factory(ExitStack)


class BubblewrapLauncher:
    """Keeps one sandbox for ordinary shell lines. A check, a job or a line with more rights gets a new one."""

    def __init__(self, backend: Bubblewrap, placement: Placement, planner: MountPlanner) -> None:
        self._processes, self._hidden, self._network = backend.processes, backend.hidden, backend.settings.network
        self._source, self._planner, root = placement.merged, planner, placement.root
        self._bwrap, self._nsenter = find_program("bwrap", root) or "/usr/bin/bwrap", find_program("nsenter", root)
        self._placement, self._withheld = placement, Withheld(FILES)
        self._bash = find_program("bash", root)
        self._loopback, self._keeps_jobs = backend.loopback, backend.loopback is not None
        self._resident: Resident | None = None
        self._resident_enter: Sequence[str] = ()
        self._resident_turn = trio.Lock()
        self._may_keep, self._layers = bool(self._bash), LiveLayers(placement)

    def scratch_path(self, name: str) -> tuple[str, str]:
        (folder := self._planner.scratch / "tmp").mkdir(exist_ok=True)
        return str(folder / name), f"/tmp/{name}"

    def git_objects(self) -> Path | None:
        return self._planner.git_objects()

    def can_write_git(self) -> bool:
        return ".git" in unguarded(self._source)

    async def run(self, invocation: Invocation) -> Exit:
        command = _Command(invocation)
        try:
            exit = await self._run(command)
        except (OSError, ValueError, WorkspaceError) as error:
            exit = Exit(status=None, output=f"The sandbox could not start: {error}", error=ErrorClass.SANDBOX_ERROR)
        finally:
            with trio.CancelScope(shield=True):
                note = await self._processes.in_thread(partial(self._end, command))
        return _noted(exit, note)

    def _begin(self, command: _Command) -> None:
        """Have the watchdog settle the command if Quintet cannot."""
        self._layers.refresh()
        invocation, before = command.invocation, unguarded(self._source)
        command.unguarded, programs = before, []
        if before:
            programs.append(set_aside_command(self._source, before, bool(invocation.as_job)))
        if invocation.rights.git:
            programs.append(rescue_command(self._planner.scratch))
        for program in () if self._placement.is_copy else programs:
            command.on_crash.enter_context(self._processes.run_on_crash(program))

    def _end(self, command: _Command) -> str:
        if not command.invocation.as_job:
            self._planner.command_ended()
        with command.on_crash:
            return self._settle(command.invocation, command.unguarded)

    def _settle(self, invocation: Invocation, before: dict[str, str | None]) -> str:
        """Keep what the command might do to git, and undo what no mount could prevent. A view keeps its own."""
        notes, git = [], self._planner.git
        if invocation.rights.git and not self._placement.is_copy:
            notes = git.bring_back(may_drop=invocation.rights.drop)
            if before.get(".git", "") is None and (adopted := git.adopt(self._planner.scratch)) is not None:
                notes += adopted
                del before[".git"]
        elif not invocation.as_job and not self._placement.is_copy:
            git.discard()
        return "\n".join(
            [*(f"[{note}]" for note in notes), set_aside(self._source, before, bool(invocation.as_job))]
        ).strip()

    async def _run(self, command: _Command) -> Exit:
        invocation = command.invocation
        network = self._network or invocation.rights.network
        joins = () if invocation.apart or network else self._enter
        overlays = await cache_overlays(self._processes, self._placement.root)
        plan = partial(self._plan, invocation, overlays, own_network=not network and not joins)
        enter = joins or self._placement.enter
        if self._may_keep and not self._resident_turn.locked():
            self._resident_turn.acquire_nowait()
            try:
                if resident := await self._processes.in_thread(partial(self._begin_kept, command, plan, enter)):
                    return await self._run_in_resident(invocation, resident)
            finally:
                self._resident_turn.release()
        else:
            await self._processes.in_thread(partial(self._begin, command))
        return await self._run_in_new(invocation, await self._processes.in_thread(plan), enter)

    def _plan(self, invocation: Invocation, overlays: Overlays, *, own_network: bool) -> Layout:
        layout = self._planner.layout(self._hidden(), invocation, overlays)
        layout.own_network = own_network
        if invocation.shared:
            layout.mounts[invocation.shared] = Mount.WRITE
        return layout

    async def _run_in_resident(self, invocation: Invocation, resident: Resident) -> Exit:
        done = await resident.run(invocation.argv[-1], invocation.timeout, invocation.sink or OutputBuffer())
        if done.status == 0:
            return await self._passed(exit_of(done), invocation, resident.layout)
        return await self._processes.in_thread(partial(self._explain, exit_of(done), invocation, resident.layout))

    def _begin_kept(self, command: _Command, plan: Callable[[], Layout], enter: Sequence[str]) -> Resident | None:
        """The kept sandbox, made anew if it is out of date. Other commands end it, since they mount the same caches."""
        self._begin(command)
        invocation = command.invocation
        ordinary, kept = _is_ordinary(invocation), self._resident
        usable = kept if kept and ordinary and enter == self._resident_enter and not kept.ended else None
        if not (usable and self._planner.keeps(usable.layout, self._hidden(), invocation) and usable.is_as_new()):
            self._end_resident()
            if ordinary:
                self._start_resident(invocation, plan(), enter)
        if self._resident:
            self._resident.renew_pipe()
        return self._resident

    def _start_resident(self, invocation: Invocation, layout: Layout, enter: Sequence[str]) -> None:
        assert self._bash
        with InheritedFiles(layout.scratch) as inherited:
            bwrap, report = self._prepare(invocation, layout, inherited)
            try:
                made = Resident(self._processes, layout, [*enter, *bwrap], inherited.fds, report, self._bash)
                self._resident, self._resident_enter = made, enter
            except OSError:  # a sandbox of the command's own may work, or else says why not
                self._may_keep = False

    def _end_resident(self) -> None:
        if self._resident:
            self._resident.close()
            self._resident = None

    async def _run_in_new(self, invocation: Invocation, layout: Layout, enter: Sequence[str]) -> Exit:
        with InheritedFiles(layout.scratch) as inherited:
            bwrap, report = await self._processes.in_thread(partial(self._prepare, invocation, layout, inherited))
            argv = [*enter, *bwrap, *supervised(self._bash, invocation.linger), *invocation.argv]
            run = partial(
                self._processes.run,
                argv,
                cwd="/",
                env={},
                timeout=invocation.timeout,
                sink=invocation.sink,
                fds=inherited.fds,
                queue=False,
                started=invocation.as_job,
            )
            guarded = invocation.as_job and not self._placement.is_copy
            to_guard = partial(self._to_guard, invocation, layout)
            done = await (while_guarded(self._processes, to_guard, run) if guarded else run())
            if isinstance(done, Exit):
                return done
            if done.status == 0:
                return await self._passed(exit_of(done), invocation, layout)
            return await self._processes.in_thread(
                lambda: self._explain(_unless_refused(exit_of(done), report), invocation, layout)
            )

    def _to_guard(self, job: Invocation, layout: Layout) -> list[Path]:
        """The files that a job's mounts must cover. If it outlives its run, `set_aside` would come too late."""
        reserved = [self._source / name for name in RESERVED] if self._keeps_jobs else []
        masked = [path for path in layout.masked if path.is_relative_to(self._source)]
        return [*reserved, *masked, *self._planner.users_secrets(job)]

    def _prepare(
        self, invocation: Invocation, layout: Layout, inherited: InheritedFiles
    ) -> tuple[list[str], IO[bytes]]:
        """Bubblewrap's command as far as its options, and the file for its report."""
        network = [] if layout.own_network else ["--share-net"]
        words = [*ISOLATE, *network, *layout.arguments(), "--chdir", str(invocation.cwd)]
        for path, text in layout.texts.items():
            words += ["--file", str(inherited.add(text).fileno()), str(path)]
        words += variables({**self._planner.variables(layout), **invocation.env})
        if any("\0" in word for word in words):  # it would end the word, and start an option of the workspace's choice
            raise ValueError("an environment variable holds a NUL character")
        # In a file, the environment is not shown to everyone who lists processes.
        options, report = inherited.add(os.fsencode("".join(f"{word}\0" for word in words))), inherited.add(b"")
        return [self._bwrap, "--args", str(options.fileno()), "--json-status-fd", str(report.fileno())], report

    async def _passed(self, exit: Exit, invocation: Invocation, layout: Layout) -> Exit:
        said, network = exit.output[-ADVICE_WINDOW:], self._network or invocation.rights.network
        if network or not hides_network_failure(invocation.argv[-1], said):
            return exit
        return _noted(
            exit, await self._processes.in_thread(partial(layout.advice, said, invocation.cwd, network=False))
        )

    def _explain(self, exit: Exit, invocation: Invocation, layout: Layout) -> Exit:
        network = self._network or invocation.rights.network
        said = exit.output[-ADVICE_WINDOW:]
        hidden = self._withheld.note(self._planner.secret_files, said, check=bool(invocation.check))
        return _noted(_noted(exit, layout.advice(said, invocation.cwd, network=network)), hidden and f"[{hidden}]")

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        if not self._network and self._nsenter:
            self._loopback = self._loopback or Loopback(self._processes, nursery)
            await self._loopback.open(self._placement.enter, self._bwrap, self._nsenter, [self._bwrap, *PROBE])
        return self._network or bool(self._enter)

    @property
    def _enter(self) -> Sequence[str]:
        """The words that join the jobs' network, once there is one."""
        return self._loopback.enter if self._loopback and not self._network else ()

    def close(self) -> None:
        self._end_resident()
        self._planner.close()


def _is_ordinary(invocation: Invocation) -> bool:
    """Whether it is a shell line that needs nothing of its own."""
    special = invocation.check or invocation.as_job or invocation.rights != NO_RIGHTS
    return not special and not needs_draft(invocation)


def _unless_refused(exit: Exit, report: IO[bytes]) -> Exit:
    """Bubblewrap reports an exit code only for a command that it managed to start."""
    report.seek(0)
    if exit.status != 1 or b'"exit-code"' in report.read():
        return unless_started(exit)
    cause = ErrorClass.NOT_FOUND if "No such file" in exit.output else ErrorClass.NOT_EXECUTABLE
    output = exit.output.removeprefix("bwrap: execvp ")
    return Exit(status=None, output=output, error=ErrorClass.SANDBOX_ERROR if output == exit.output else cause)


def _noted(exit: Exit, note: str) -> Exit:
    return evolve(exit, output=f"{exit.output.rstrip()}\n{note}".lstrip("\n")) if note else exit
