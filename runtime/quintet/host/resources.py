"""What all the runs of one host share: the store, child processes, snapshots, providers and the places for runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from ..context.skills import HOME_FOLDER
from ..environments.bases import Bases
from ..files.workspaces import Workspaces
from ..options.config import Config
from ..providers.registry import Providers
from ..store.sql import Store
from ..util.processes import Processes
from .places import Places

if TYPE_CHECKING:
    from ..environments.kept_jobs import KeptJobs

SAVE_SECONDS = 5


class Resources:
    def __init__(
        self,
        store: Store,
        processes: Processes,
        nursery: trio.Nursery,
        config: Config,
        places: Places,
        data_dir: str | os.PathLike[str] | None,
        user_files: bool,
    ) -> None:
        self.user_files = user_files
        self.store, self.processes, self.nursery, self.config = store, processes, nursery, config
        database = store.database
        namespace = database.identity if data_dir else ""
        folder = Path(data_dir or database.data_dir).absolute()
        self.workspaces = Workspaces(folder, database.files, namespace, shared=not database.files)
        skills = [] if user_files else [Path(os.path.expanduser(HOME_FOLDER))]
        self._own_paths = [path.resolve() for path in (*database.files, self.workspaces.data_dir, *skills)]
        self.kept_jobs: dict[Path, KeptJobs] = {}  # of conversations, by workspace
        self.bases = Bases(nursery, processes)
        self.providers = Providers(store, nursery)
        self.roots: dict[str, Path] = {}  # the workspaces that have a run, by session
        self.places = places
        self._next_save = trio.current_time()

    def private_paths(self, root: Path, idle: Sequence[Path] = ()) -> Sequence[Path]:
        """What the sandbox hides from a run in `root`: the host's files, other workspaces in use, and `idle` ones."""
        own = os.path.join(root, "")  # real paths are compared as text, which is a hundred times quicker
        others = self.roots.copy().values()  # a copy, since threads call this
        texts = ((path, f"{path}/".replace("//", "/")) for path in others)
        apart = [path for path, text in texts if not (text.startswith(own) or own.startswith(text))]
        return [*self._own_paths, *idle, *apart]

    async def save_soon(self) -> None:
        """Store what runs have learnt of their models, but not once for every run."""
        if trio.current_time() >= self._next_save:
            self._next_save = trio.current_time() + SAVE_SECONDS
            await self.providers.save()
