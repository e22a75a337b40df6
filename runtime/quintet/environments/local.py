"""Starting commands with no sandbox."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path

import trio
from attrs import define, frozen

from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit

from ..files.placement import Placement
from ..util import process_tree
from ..util.processes import Processes
from .backend import Invocation, exit_of
from .inventory import Inventory


@frozen
class Local:
    """The backend that confines nothing."""

    name = "none"
    keeps_path = False

    processes: Processes

    def launcher(self, placement: Placement, env: Mapping[str, str]) -> "LocalLauncher":
        return LocalLauncher(self.processes, env, Inventory(placement.source, None))

    def describe(self) -> list[str]:
        return ["Commands run with no sandbox, with the user's own files and network. Each may ask the user first."]

    def close(self) -> None:
        """Its launchers share nothing."""

    def for_view(self, *, network: bool) -> "Local":
        return self

    async def can_layer(self, root: Path) -> bool:
        return False

    def mount(self, placement: Placement, scratch: Path) -> AbstractAsyncContextManager[None]:
        return nullcontext()


@define
class LocalLauncher:
    _processes: Processes
    _env: Mapping[str, str]
    _inventory: Inventory
    _scratch: str = ""

    async def run(self, invocation: Invocation) -> Exit:
        await self._processes.in_thread(partial(self._drop_bytecode, for_check=bool(invocation.check)))
        argv, cwd, env = invocation.argv, invocation.cwd, {**self._env, "PWD": str(invocation.cwd), **invocation.env}
        try:
            done = await self._processes.run(
                argv,
                cwd=cwd,
                env=env,
                timeout=invocation.timeout,
                sink=invocation.sink,
                queue=False,
                linger=invocation.linger,
                started=invocation.as_job,
            )
        except OSError as error:
            cause = ErrorClass.NOT_FOUND if isinstance(error, FileNotFoundError) else ErrorClass.NOT_EXECUTABLE
            return Exit(status=None, output=f"{argv[0]}: {error.strerror or error}", error=cause)
        return exit_of(done)

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        return True

    def scratch_path(self, name: str) -> tuple[str, str]:
        self._scratch = self._scratch or tempfile.mkdtemp(prefix=self._processes.scratch_prefix)
        return (path := os.path.join(self._scratch, name)), path

    def git_objects(self) -> None:
        return None

    def can_write_git(self) -> bool:
        return False

    def close(self) -> None:
        self._inventory.close()
        if self._scratch:
            process_tree.remove(self._scratch)

    def _drop_bytecode(self, *, for_check: bool) -> None:
        self._inventory.update(thorough=for_check)
        self._inventory.drop_stale_bytecode(for_check=for_check)
