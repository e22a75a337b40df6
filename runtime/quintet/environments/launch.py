"""The two ways to start a run's command: bare, or inside bubblewrap. The caller holds a slot."""

import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Protocol

import trio
from attrs import evolve, frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit

from ..util import process_tree
from ..util.processes import Finished, Output, Processes
from ..util.variables import find_program
from .bubblewrap.inventory import Find, Inventory, drop_stale_bytecode
from .bubblewrap.layout import ISOLATE, Layout, variables
from .bubblewrap.mount_planner import MountPlanner
from .bubblewrap.reserved import set_aside, unguarded

PROBE_SECONDS = 20  # bubblewrap starts in milliseconds, but the machine may be very busy
ADVICE_WINDOW = 8_000  # characters at the end of a failed command's output that are searched for its cause
PROBE = (*ISOLATE, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", ":")


@frozen(kw_only=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]  # beyond the run's own
    timeout: float
    check: Check | None = None  # the verifier that this is, or stands in for
    sink: Output | None = None


class Launcher(Protocol):
    async def run(self, launch: Launch) -> Exit: ...

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        """From now on, let commands reach each other's servers, if that can be done."""

    def close(self) -> None:
        """Remove scratch space. It blocks."""


class Bare:
    def __init__(self, processes: Processes, root: Path, env: Mapping[str, str]) -> None:
        self._processes, self._env, self._inventory = processes, env, Inventory(root, None)

    async def run(self, launch: Launch) -> Exit:
        await self._processes.in_thread(partial(self._prepare, launch))
        env = {**self._env, "PWD": str(launch.cwd), **launch.env}
        try:
            done = await self._processes.run(
                launch.argv, cwd=launch.cwd, env=env, timeout=launch.timeout, sink=launch.sink, queue=False
            )
        except OSError as error:
            cause = ErrorClass.NOT_FOUND if isinstance(error, FileNotFoundError) else ErrorClass.NOT_EXECUTABLE
            return Exit(status=None, output=f"{launch.argv[0]}: {error.strerror or error}", error=cause)
        return _exit(done)

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        return True

    def close(self) -> None:
        """There is no scratch space."""

    def _prepare(self, launch: Launch) -> None:
        for find, path in self._inventory.finds():
            if find is Find.BYTECODE:
                drop_stale_bytecode(path, for_check=bool(launch.check))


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


class Confined:
    def __init__(
        self,
        processes: Processes,
        root: Path,
        confinement: MountPlanner,
        hidden: Callable[[], Sequence[Path]],
        *,
        network: bool,
    ) -> None:
        self._processes, self._root, self._confinement, self._hidden = processes, root, confinement, hidden
        self._network = network
        self._bwrap, self._nsenter = find_program("bwrap", root) or "/usr/bin/bwrap", find_program("nsenter", root)
        self._enter: Sequence[str] = ()  # the words that join the run's own loopback network, once it has one

    async def run(self, launch: Launch) -> Exit:
        before = await self._processes.in_thread(partial(unguarded, self._root))
        try:
            exit = await self._run(launch)
        except (OSError, ValueError, WorkspaceError) as error:
            exit = Exit(status=None, output=f"The sandbox could not start: {error}", error=ErrorClass.SANDBOX_ERROR)
        finally:
            with trio.CancelScope(shield=True):
                note = await self._processes.in_thread(partial(set_aside, self._root, before))
        if not launch.sink:
            self._confinement.command_ended()
        return _noted(exit, note)

    async def _run(self, launch: Launch) -> Exit:
        enter, hidden = self._enter, self._hidden()
        layout = await self._processes.in_thread(partial(self._confinement.layout, hidden, launch.check))
        with InheritedFiles(layout.scratch) as inherited:
            prepare = partial(self._prepare, launch, layout, inherited, shares_network=self._network or bool(enter))
            options, report = await self._processes.in_thread(prepare)
            bwrap = [self._bwrap, "--args", str(options.fileno()), "--json-status-fd", str(report.fileno())]
            argv = [*enter, *bwrap, "--", *launch.argv]
            done = await self._processes.run(
                argv, cwd="/", env={}, timeout=launch.timeout, sink=launch.sink, fds=inherited.fds, queue=False
            )
            if done.status == 0:
                return _exit(done)
            return await self._processes.in_thread(partial(self._explain, _exit(done), launch, layout, report))

    def _prepare(
        self, launch: Launch, layout: Layout, inherited: InheritedFiles, *, shares_network: bool
    ) -> tuple[IO[bytes], IO[bytes]]:
        """The file that holds bubblewrap's options, and one for its report."""
        words = [*ISOLATE, *["--share-net"] * shares_network, *layout.arguments(), "--chdir", str(launch.cwd)]
        for path, text in layout.texts.items():
            words += ["--file", str(inherited.add(text).fileno()), str(path)]
        words += variables({**self._confinement.variables(layout), **launch.env})
        if any("\0" in word for word in words):  # it would end the word, and start an option of the workspace's choice
            raise ValueError("an environment variable holds a NUL character")
        # In a file, the environment is not shown to everyone who lists processes.
        return inherited.add(os.fsencode("".join(f"{word}\0" for word in words))), inherited.add(b"")

    def _explain(self, exit: Exit, launch: Launch, layout: Layout, report: IO[bytes]) -> Exit:
        """Bubblewrap reports an exit code only for a command that it managed to start."""
        report.seek(0)
        if exit.status == 1 and b'"exit-code"' not in report.read():
            cause = ErrorClass.NOT_FOUND if "No such file" in exit.output else ErrorClass.NOT_EXECUTABLE
            output = exit.output.removeprefix("bwrap: execvp ")
            exit = Exit(status=None, output=output, error=ErrorClass.SANDBOX_ERROR if output == exit.output else cause)
        return _noted(exit, layout.advice(exit.output[-ADVICE_WINDOW:], launch.cwd, network=self._network))

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        if not self._network and not self._enter and self._nsenter:
            await nursery.start(self._hold_network, self._nsenter)
        return self._network or bool(self._enter)

    async def _hold_network(self, nsenter: str, task_status: trio.TaskStatus[None]) -> None:
        """Keep an idle process in a network that has only loopback, for commands to join."""
        idle = ("/bin/sh", "-c", "echo $$; read _")
        argv = [self._bwrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/", *idle]
        async with self._processes.child(argv, cwd="/", env={}, stdin=True, split=True) as holder:
            assert holder.stdout
            with trio.move_on_after(PROBE_SECONDS):
                await trio.lowlevel.wait_readable(holder.stdout.fileno())
                pid = holder.stdout.read(32).decode().strip()
                enter = (nsenter, f"--target={pid}", "--user", "--net", "--preserve-credentials")
                probe = [*enter, self._bwrap, *PROBE]
                if (await self._processes.run(probe, cwd="/", env={}, timeout=math.inf, queue=False)).status == 0:
                    self._enter = enter
            task_status.started()
            if self._enter:
                try:
                    await trio.lowlevel.wait_readable(holder.stdout.fileno())  # until it is gone
                finally:
                    self._enter = ()

    def close(self) -> None:
        process_tree.remove(str(self._confinement.scratch))


def _exit(done: Finished) -> Exit:
    error = ErrorClass.TIMED_OUT if done.status is None else None
    return Exit(status=done.status, output=done.output.decode(errors="replace"), error=error)


def _noted(exit: Exit, note: str) -> Exit:
    return evolve(exit, output=f"{exit.output.rstrip()}\n{note}".lstrip("\n")) if note else exit
