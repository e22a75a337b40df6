"""A host's workspaces. The code that reads them is imported when the first is opened."""

import shutil
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from attrs import field, frozen

from quintet_actors.errors import WorkspaceError

from ..util.threads import in_thread, preload
from .placement import Placement

if TYPE_CHECKING:
    from .workspace import WorkspaceFiles

# A new child process's first job may take a core for seconds.
MAX_NEW_CHILDREN = 8


@frozen
class Workspaces:
    """`data_dir` holds the snapshots. Neither it nor the paths in `skip` are seen by snapshots or file tools."""

    data_dir: Path
    skip: Sequence[Path] = ()
    namespace: str = ""  # this store's own folder, in a `data_dir` that other stores may use and prune too
    shared: bool = False  # other machines may use `data_dir` too
    new_children: trio.CapacityLimiter = field(factory=lambda: trio.CapacityLimiter(MAX_NEW_CHILDREN))

    @asynccontextmanager
    async def open(self, root: Path, protect: Sequence[str] = ()) -> AsyncIterator["WorkspaceFiles"]:
        """Entering reads nothing of the workspace. Leaving releases the lock."""
        await preload("quintet.files.workspace")
        from .workspace import WorkspaceFiles

        data_dir = self.data_dir.absolute()
        own = (data_dir, *self.skip)
        storage = data_dir / self.namespace
        files = WorkspaceFiles(Placement(root, root), storage, own, protect, self.new_children, shared=self.shared)
        async with aclosing(files):
            yield files

    async def forget(self, root: Path) -> None:
        """Drop all snapshots of a workspace that is gone for good. `root` was its real path."""
        await preload("quintet.files.snapshots.object_store")
        from .snapshots.object_store import digest_of

        await in_thread(partial(shutil.rmtree, self.data_dir / self.namespace / digest_of(bytes(root)), True))

    async def prune(self, needed: Callable[[], Awaitable[Collection[str]]]) -> int:
        """Drop all but the `needed` snapshots, and return the bytes freed.

        A workspace that is in use at any time from now on is left alone, since `needed` may miss its latest.
        """
        began = time.time_ns()
        await preload("quintet.files.snapshots.pruning")
        from .snapshots.pruning import prune

        keep = await needed()
        try:
            return await in_thread(partial(prune, self.data_dir / self.namespace, keep, began))
        except (OSError, sqlite3.Error) as error:
            raise WorkspaceError(f"Cannot prune the snapshots in {self.data_dir}: {error}") from None
