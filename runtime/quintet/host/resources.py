"""What all the runs of one host share: the store, child processes, snapshots, providers and the places for runs."""

import os
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

import trio

from quintet_actors.ports.environment import Notify

from ..files.workspaces import Workspaces
from ..options.config import Config
from ..providers.registry import Providers
from ..store.sql import Store
from ..util.processes import Processes

SAVE_SECONDS = 5


class Resources:
    def __init__(
        self,
        store: Store,
        processes: Processes,
        nursery: trio.Nursery,
        config: Config,
        max_runs: int,
        data_dir: str | os.PathLike[str] | None,
    ) -> None:
        self.store, self.processes, self.nursery, self.config = store, processes, nursery, config
        database = store.database
        namespace = database.identity if data_dir else ""
        self.workspaces = Workspaces(Path(data_dir or database.data_dir).absolute(), database.files, namespace)
        self.providers = Providers(store, nursery)
        self.roots: dict[str, Path] = {}  # the workspaces that have a run, by session
        self.max_runs, self.queued_runs = max_runs, 0
        self._places = trio.Semaphore(max_runs)
        self._next_save = trio.current_time()

    async def admit(self, stack: AsyncExitStack, notify: Notify) -> None:
        """Take a place among the active runs, which `stack` gives back."""
        if self._places.value:
            self._places.acquire_nowait()
        else:
            self.queued_runs += 1
            try:
                await notify("The host is full. This run waits for a place.")
                await self._places.acquire()
            finally:
                self.queued_runs -= 1
        stack.callback(self._places.release)

    def private_paths(self, root: Path) -> Sequence[Path]:
        """What the sandbox hides from a run in `root`: the store, and the other workspaces in use."""
        others = set(self.roots.copy().values())  # a copy, since threads call this
        apart = [path for path in others if not (path.is_relative_to(root) or root.is_relative_to(path))]
        return [*self.store.database.files, self.workspaces.data_dir, *apart]

    async def save_soon(self) -> None:
        """Store what runs have learnt of their models, but not once for every run."""
        if trio.current_time() >= self._next_save:
            self._next_save = trio.current_time() + SAVE_SECONDS
            await self.providers.save()
