"""A workspace's files as one run sees them: the lock, snapshots, diffs and undo."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import trio
from attrs import frozen

from quintet_actors.errors import ToolError, WorkspaceError
from quintet_actors.ports.environment import Notify, Undone
from quintet_actors.state.facts import Change, FileFact

from ..util.threads import in_thread
from . import finder
from .bounds import Bounds
from .lock import WorkspaceLock
from .placement import Placement
from .reader import DiskReader
from .snapshots import object_store
from .snapshots.checkout import Checkout, check_out
from .snapshots.history import Snapshots
from .snapshots.worker import Worker

P = ParamSpec("P")
T = TypeVar("T")

# A run may wait out another of ordinary length. A person who asks for an undo wants to hear at once.
LOCK_SECONDS, UNDO_LOCK_SECONDS = 600, 5
SEARCH_BYTES = 1 << 20


@frozen
class _Parts:
    reader: DiskReader
    lock: WorkspaceLock
    worker: Worker


class WorkspaceFiles:
    """The `Files` port, and what a host does with a run's changes afterwards.

    Snapshots go into a folder of `storage`. They and the file tools never see the paths in `own`.
    """

    def __init__(
        self,
        placement: Placement,
        storage: Path,
        own: Sequence[Path],
        protect: Sequence[str],
        new_children: trio.CapacityLimiter,
    ) -> None:
        self.placement, self._storage, self._own = placement, storage, own
        self._protect, self._new_children = tuple(protect), new_children
        self._parts: _Parts | None = None

    async def aclose(self) -> None:
        if self._parts:
            try:
                await self._parts.worker.aclose()
            finally:
                self._parts.lock.release()

    async def reader(self) -> DiskReader:
        return (await self._open()).reader

    async def find(self, start: str, pattern: str, limit: int) -> tuple[list[str], int]:
        return await self.do(finder.find, start, pattern, limit)

    async def do(self, job: Callable[Concatenate[Snapshots, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Call a module-level function with the workspace's Snapshots, off the event loop."""
        return await (await self._open()).worker.do(job, *arguments, **_)

    async def lock(self, notify: Notify) -> None:
        await (await self._open()).lock.acquire(notify, LOCK_SECONDS)

    async def snapshot(self, baseline: str | None, *, own_run: bool = True) -> str:
        if baseline is None:
            return await self.do(Snapshots.baseline)
        return await self.do(Snapshots.snapshot, baseline, own_run and (await self._open()).lock.held)

    async def changes(self, before: str, after: str) -> Sequence[Change]:
        return () if before == after else await self.do(Snapshots.changes, before, after)

    async def diff(self, before: str, after: str, only: Collection[str] | None = None) -> str:
        return await self.do(Snapshots.diff, before, after, only)

    async def patch(self, before: str, after: str, only: Collection[str]) -> bytes:
        """The diff of these paths, with the files' own bytes."""
        return (await self.do(Snapshots.diff, before, after, only, "surrogateescape")).encode(errors="surrogateescape")

    async def resume(self, last: str) -> None:
        """Go on with a run that stopped at the snapshot `last`. Undo will leave what was changed since."""
        with suppress(WorkspaceError):  # the run's next snapshot fails too, and says why
            await self.do(Snapshots.resume, last)

    async def undo(self, baseline: str, final: str) -> Undone:
        """Take back a run, in the files that are still as it left them. Once it has the lock it runs to its end."""
        await (await self._open()).lock.acquire(None, UNDO_LOCK_SECONDS)
        return await _shielded(self.do(Snapshots.undo, baseline, final))

    async def revert(self, wanted: str, now: str, paths: Collection[str]) -> Undone:
        return await _shielded(self.do(Snapshots.revert, wanted, now, frozenset(paths)))

    async def write(self, baseline: str | None, path: str, data: bytes) -> None:
        await _shielded(self.do(Snapshots.write, baseline, path, data))

    async def inspect(self, path: str, tokens: Sequence[str] = ()) -> FileFact:
        reader = await self.reader()
        return await in_thread(lambda: _inspect(reader, path, tokens))

    async def name_snapshot(self, name: str, snapshot: str) -> None:
        await self.do(Snapshots.save_checkpoint, name, snapshot)

    async def named_snapshots(self) -> dict[str, str]:
        return await self.do(Snapshots.checkpoints)

    async def copy(self, wanted: Checkout, shown_at: Path, storage: Path) -> "WorkspaceFiles":
        """The files of a view, which the caller closes. Their own snapshots go into `storage`."""
        here, layers = self.placement, {}
        for folder in await self.do(check_out, wanted):
            layers[shown_at / folder] = (here.source / folder, *here.layers.get(here.root / folder, ()))
        placement = Placement(shown_at, wanted.target, layers)
        return WorkspaceFiles(placement, storage, (), self._protect, self._new_children)

    async def _open(self) -> _Parts:
        if self._parts is None:
            parts = await in_thread(self._make_parts)
            self._parts = self._parts or parts
        return self._parts

    def _make_parts(self) -> _Parts:
        source = os.path.realpath(self.placement.source)
        directory = self._storage / object_store.digest_of(os.fsencode(source))
        bounds = Bounds.of(Path(source), (directory, *self._own))
        snapshots = Snapshots(source, directory, bounds.skip, self._protect)
        placement = self.placement if self.placement.is_copy else Placement(Path(source), Path(source))
        return _Parts(DiskReader(placement, bounds), WorkspaceLock(Path(source)), Worker(snapshots, self._new_children))


async def _shielded(job: Awaitable[T]) -> T:
    with trio.CancelScope(shield=True):
        return await job
    raise AssertionError("nothing cancels the scope")


def _inspect(reader: DiskReader, path: str, tokens: Sequence[str]) -> FileFact:
    try:
        relative = reader.locate(path)
    except ToolError as error:
        return FileFact(problem=str(error))
    if relative == ".":
        return FileFact(problem=f"{path!r} names the workspace itself, not something in it.")
    return FileFact(exists=_has_file(reader, relative), missing=_missing(reader, relative, tokens) if tokens else ())


def _has_file(reader: DiskReader, path: str) -> bool:
    """Whether it is a file, or a folder with one. `mkdir` alone delivers nothing."""
    stored = reader.on_disk(path)
    return os.path.isfile(stored) or any(files for _, _, files in os.walk(stored))


def _missing(reader: DiskReader, path: str, tokens: Sequence[str]) -> tuple[str, ...]:
    """Line ends make no difference. The file is read in pieces, since an artifact may be of any size."""
    wanted = {token: token.encode(errors="replace").replace(b"\r\n", b"\n") for token in tokens}
    overlap, window = 2 * max(map(len, wanted.values())) + 1, b""
    try:
        with reader.open(path) as file:
            while wanted and (piece := file.read(SEARCH_BYTES)):
                trio.from_thread.check_cancelled()
                window = window[-overlap:] + piece
                text = window.replace(b"\r\n", b"\n")
                wanted = {token: data for token, data in wanted.items() if data not in text}
    except OSError:
        return tuple(tokens)
    return tuple(wanted)
