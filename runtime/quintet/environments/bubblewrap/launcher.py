"""Starting commands inside bubblewrap."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO

import trio
from attrs import evolve, frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit

from ...files import disk
from ...files.placement import Placement
from ...permissions.guard import Rules
from ...util import process_tree
from ...util.processes import Processes
from ...util.variables import find_program
from ..backend import Invocation, exit_of
from ..loopback import Loopback
from ..settings import Sandbox
from ..withheld import FILES, Withheld
from .description import describe
from .layout import ISOLATE, OUTER, Layout, Mount, variables
from .long_job import is_new_repository, while_guarded
from .mount_planner import MountPlanner, RunFiles
from .probe import PROBE, cache_overlays, can_overlay
from .reserved import set_aside, unguarded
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
    overlays: bool = False  # they are known to work, which is tried only for views

    def launcher(self, placement: Placement, env: Mapping[str, str]) -> "BubblewrapLauncher":
        planner = MountPlanner(
            placement, self.settings, env, self.rules, self.checks, self.shared, self.hidden(), overlays=self.overlays
        )
        return BubblewrapLauncher(self, placement, planner)

    def describe(self) -> list[str]:
        return describe(self.settings, self.rules)

    def close(self) -> None:
        process_tree.remove(str(self.shared.fetched.folder))

    async def for_view(self, placement: Placement, scratch: Path, *, network: bool) -> "Bubblewrap":
        settings = evolve(self.settings, network=self.settings.network and network)
        return evolve(
            self, settings=settings, loopback=None, overlays=await can_overlay(self.processes, placement, scratch)
        )


class BubblewrapLauncher:
    """Gives each command a new sandbox."""

    def __init__(self, backend: Bubblewrap, placement: Placement, planner: MountPlanner) -> None:
        self._processes, self._hidden, self._network = backend.processes, backend.hidden, backend.settings.network
        self._source, self._planner, root = placement.source, planner, placement.root
        self._bwrap, self._nsenter = find_program("bwrap", root) or "/usr/bin/bwrap", find_program("nsenter", root)
        self._placement, self._withheld = placement, Withheld(FILES)
        self._bash = find_program("bash", root)
        self._loopback, self._keeps_jobs = backend.loopback, backend.loopback is not None

    def scratch_path(self, name: str) -> tuple[str, str]:
        (folder := self._planner.scratch / "tmp").mkdir(exist_ok=True)
        return str(folder / name), f"/tmp/{name}"

    def git_objects(self) -> Path | None:
        return self._planner.git_objects()

    def can_write_git(self) -> bool:
        return ".git" in unguarded(self._source)

    async def run(self, invocation: Invocation) -> Exit:
        before = await self._processes.in_thread(partial(unguarded, self._source))
        try:
            exit = await self._run(invocation)
        except (OSError, ValueError, WorkspaceError) as error:
            exit = Exit(status=None, output=f"The sandbox could not start: {error}", error=ErrorClass.SANDBOX_ERROR)
        finally:
            with trio.CancelScope(shield=True):
                if bool(invocation.as_job) and await self._processes.in_thread(
                    partial(is_new_repository, self._source / ".git")
                ):
                    before.pop(".git", None)  # `git init` was run beside it
                note = await self._processes.in_thread(partial(self._settle, invocation, before))
        if not invocation.as_job:
            self._planner.command_ended()
        return _noted(exit, note)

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
        return "\n".join([*(f"[{note}]" for note in notes), set_aside(self._source, before)]).strip()

    async def _run(self, invocation: Invocation) -> Exit:
        network = self._network or invocation.rights.network
        enter, hidden = () if invocation.apart or network else self._enter, self._hidden()
        overlays = await cache_overlays(self._processes, self._placement.root)
        layout = await self._processes.in_thread(partial(self._planner.layout, hidden, invocation, overlays))
        if invocation.shared:
            layout.mounts[invocation.shared] = Mount.WRITE
        with InheritedFiles(layout.scratch) as inherited:
            prepare = partial(self._prepare, invocation, layout, inherited, shares_network=network or bool(enter))
            options, report = await self._processes.in_thread(prepare)
            outer = (
                await self._processes.in_thread(partial(self._mount_lowers, layout, inherited)) if layout.lowers else []
            )
            bwrap = [self._bwrap, "--args", str(options.fileno()), "--json-status-fd", str(report.fileno())]
            argv = [*enter, *outer, *bwrap, *supervised(self._bash, invocation.linger), *invocation.argv]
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
            guarded = invocation.as_job and self._keeps_jobs
            done = await (while_guarded(self._processes, self._source, layout.masked, run) if guarded else run())
            if isinstance(done, Exit):
                return done
            if done.status == 0:
                return exit_of(done)
            return await self._processes.in_thread(partial(self._explain, exit_of(done), invocation, layout, report))

    def _prepare(
        self, invocation: Invocation, layout: Layout, inherited: InheritedFiles, *, shares_network: bool
    ) -> tuple[IO[bytes], IO[bytes]]:
        """The file that holds bubblewrap's options, and one for its report."""
        network = ["--share-net"] if shares_network else []
        words = [*ISOLATE, *network, *layout.arguments(), "--chdir", str(invocation.cwd)]
        for path, text in layout.texts.items():
            words += ["--file", str(inherited.add(text).fileno()), str(path)]
        words += variables({**self._planner.variables(layout), **invocation.env})
        if any("\0" in word for word in words):  # it would end the word, and start an option of the workspace's choice
            raise ValueError("an environment variable holds a NUL character")
        # In a file, the environment is not shown to everyone who lists processes.
        return inherited.add(os.fsencode("".join(f"{word}\0" for word in words))), inherited.add(b"")

    def _mount_lowers(self, layout: Layout, inherited: InheritedFiles) -> list[str]:
        """An outer bubblewrap that mounts open folders, since the model could swap a folder's path for a link."""
        words = [self._bwrap, *OUTER]
        for mount_point, lower in layout.lowers.items():
            inherited.fds.append(fd := disk.open_exactly(str(lower), disk.FOLDER_FLAGS))
            inherited.callback(os.close, fd)
            words += ["--ro-bind-fd", str(fd), mount_point]
        return [*words, "--"]

    def _explain(self, exit: Exit, invocation: Invocation, layout: Layout, report: IO[bytes]) -> Exit:
        """Bubblewrap reports an exit code only for a command that it managed to start."""
        report.seek(0)
        exit = unless_started(exit)
        if exit.status == 1 and b'"exit-code"' not in report.read():
            cause = ErrorClass.NOT_FOUND if "No such file" in exit.output else ErrorClass.NOT_EXECUTABLE
            output = exit.output.removeprefix("bwrap: execvp ")
            exit = Exit(status=None, output=output, error=ErrorClass.SANDBOX_ERROR if output == exit.output else cause)
        network = self._network or invocation.rights.network
        said = exit.output[-ADVICE_WINDOW:]
        hidden = self._withheld.note(self._planner.secret_files, said, check=bool(invocation.check))
        return _noted(_noted(exit, layout.advice(said, invocation.cwd, network=network)), hidden and f"[{hidden}]")

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        if not self._network and self._nsenter:
            self._loopback = self._loopback or Loopback(self._processes, nursery)
            await self._loopback.open(self._bwrap, self._nsenter, [self._bwrap, *PROBE])
        return self._network or bool(self._enter)

    @property
    def _enter(self) -> Sequence[str]:
        """The words that join the jobs' network, once there is one."""
        return self._loopback.enter if self._loopback and not self._network else ()

    def close(self) -> None:
        process_tree.remove(str(self._planner.scratch))


def _noted(exit: Exit, note: str) -> Exit:
    return evolve(exit, output=f"{exit.output.rstrip()}\n{note}".lstrip("\n")) if note else exit
