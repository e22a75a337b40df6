"""The files of an isolated run: a private copy whose snapshots are kept with the workspace's, and its way back."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import trio
from attrs import frozen

from quintet_actors.ports.files import Notify
from quintet_actors.ports.origin import Merge

from ..util.threads import in_thread
from .snapshots import merging, provenance
from .snapshots.journal import Author
from .workspace import WorkspaceFiles


@frozen
class CopyOrigin:
    """The `Origin` port. What lands is recorded as a run of `author`."""

    _workspace: WorkspaceFiles
    _copy: WorkspaceFiles
    _author: Author

    @asynccontextmanager
    async def locked(self, notify: Notify) -> AsyncIterator[None]:
        async with self._workspace.locked(notify):
            yield

    async def is_superseded(self, baseline: str) -> bool:
        return await self._workspace.do(merging.has_landed, self._author, baseline)

    async def merge(self, base: str, byproducts: Collection[str]) -> Merge:
        theirs = await self._workspace.snapshot(base)
        await self._workspace.do(provenance.adopt_commits)
        return await self._copy.do(merging.merge_into_copy, base, theirs, frozenset(byproducts))

    async def land(self, base: str, final: str, paths: Collection[str], artifacts: Collection[str]) -> str | None:
        workspace, reader = self._workspace, await self._copy.reader()
        located = await in_thread(lambda: [reader.locate(path) for path in artifacts])
        ignored = await self._copy.do(merging.ignored_work, base, located, str(workspace.placement.source))
        with trio.CancelScope(shield=True):
            landed = await workspace.do(merging.land, base, final, frozenset(paths), ignored, self._author)
            await workspace.do(provenance.end, base, workspace.placement, [], False)
        return landed
