"""A workspace's files as one run sees them: the lock, snapshots, diffs and undo."""

import os
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import trio
from attrs import frozen

from quintet_actors.errors import ToolError, WorkspaceError
from quintet_actors.ports.environment import Notify
from quintet_actors.state.facts import Change, FileFact

from ..util.threads import in_thread
from . import disk
from .bounds import Bounds
from .lock import Lock
from .snapshots import object_store
from .snapshots.history import Snapshots
from .snapshots.undone import Undone
from .snapshots.worker import Worker
from .workspaces import Workspaces

P = ParamSpec("P")
T = TypeVar("T")

# A run may wait out another of ordinary length. A person who asks for an undo wants to hear at once.
LOCK_SECONDS, UNDO_LOCK_SECONDS = 600, 5
SEARCH_BYTES = 1 << 20


@frozen
class _Parts:
    bounds: Bounds
    lock: Lock
    worker: Worker


class WorkspaceFiles:
    """The core's `Files` port, and what the file tools need besides."""

    def __init__(self, workspaces: Workspaces, root: Path, protect: Sequence[str]) -> None:
        self.root, self._workspaces, self._protect = root, workspaces, tuple(protect)
        self._parts: _Parts | None = None

    async def aclose(self) -> None:
        if self._parts:
            try:
                await self._parts.worker.aclose()
            finally:
                self._parts.lock.release()

    async def bounds(self) -> Bounds:
        return (await self._open()).bounds

    async def do(self, job: Callable[Concatenate[Snapshots, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Call a module-level function with the workspace's History, off the event loop."""
        return await (await self._open()).worker.do(job, *arguments, **_)

    async def lock(self, notify: Notify) -> None:
        await (await self._open()).lock.acquire(notify, LOCK_SECONDS)

    async def snapshot(self, baseline: str | None) -> str:
        if baseline is None:
            return await self.do(Snapshots.baseline)
        return await self.do(Snapshots.snapshot, baseline, (await self._open()).lock.held)

    async def changes(self, before: str, after: str) -> Sequence[Change]:
        return () if before == after else await self.do(Snapshots.changes, before, after)

    async def diff(self, before: str, after: str, only: Collection[str] | None = None) -> str:
        """A unified diff in git's style, of all paths or `only` these. Binary and huge files are only named."""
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
        """Take these paths back from the snapshot `now` to `wanted`. Cancellation waits for it."""
        return await _shielded(self.do(Snapshots.revert, wanted, now, frozenset(paths)))

    async def write(self, baseline: str | None, path: str, data: bytes) -> None:
        """Replace the file at a path from `Bounds.locate_for_writing`. Cancellation waits for it."""
        await _shielded(self.do(Snapshots.write, baseline, path, data))

    async def inspect(self, path: str, tokens: Sequence[str] = ()) -> FileFact:
        bounds = await self.bounds()
        return await in_thread(lambda: _inspect(bounds, path, tokens))

    async def _open(self) -> _Parts:
        if self._parts is None:
            parts = await in_thread(self._make_parts)
            self._parts = self._parts or parts
        return self._parts

    def _make_parts(self) -> _Parts:
        data_dir = self._workspaces.data_dir.absolute()
        place = data_dir / self._workspaces.shelf / object_store.digest_of(os.fsencode(os.path.realpath(self.root)))
        bounds = Bounds.of(self.root, (data_dir, place, *self._workspaces.skip))
        history = Snapshots(bounds.root, place, bounds.skip, self._protect)
        return _Parts(bounds, Lock(Path(bounds.root)), Worker(history, self._workspaces.new_children))


async def _shielded(job: Awaitable[T]) -> T:
    with trio.CancelScope(shield=True):
        return await job
    raise AssertionError("nothing cancels the scope")


def _inspect(bounds: Bounds, path: str, tokens: Sequence[str]) -> FileFact:
    try:
        relative = bounds.locate(path)
    except ToolError as error:
        return FileFact(problem=str(error))
    if relative == ".":
        return FileFact(problem=f"{path!r} names the workspace itself, not something in it.")
    place = os.path.join(bounds.root, relative)
    exists = os.path.isfile(place) or any(files for _, _, files in os.walk(place))  # `mkdir` alone delivers nothing
    return FileFact(exists=exists, missing=_missing(bounds.root, relative, tokens) if tokens else ())


def _missing(root: str, path: str, tokens: Sequence[str]) -> tuple[str, ...]:
    """Line ends make no difference. The file is read in pieces, since an artifact may be of any size."""
    wanted = {token: token.encode(errors="replace").replace(b"\r\n", b"\n") for token in tokens}
    overlap, window = 2 * max(map(len, wanted.values())) + 1, b""
    try:
        with disk.open_file(root, path) as file:
            while wanted and (piece := file.read(SEARCH_BYTES)):
                trio.from_thread.check_cancelled()
                window = window[-overlap:] + piece
                text = window.replace(b"\r\n", b"\n")
                wanted = {token: data for token, data in wanted.items() if data not in text}
    except OSError:
        return tuple(tokens)
    return tuple(wanted)
