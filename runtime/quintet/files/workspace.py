"""A workspace's files as one run sees them: the lock, snapshots, diffs and undo."""

import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import trio
from attrs import frozen

from quintet_actors.errors import ToolError
from quintet_actors.ports.files import Notify, Undone
from quintet_actors.state.checkpoint import Checkpoint
from quintet_actors.state.facts import Change, FileFact
from quintet_actors.state.yardstick import Edit, Version

from ..util.threads import in_thread
from . import finder
from .bounds import Bounds
from .lock import WorkspaceLock
from .placement import Placement
from .reader import DiskReader
from .snapshots import activity, format1, object_store, provenance, recording, showing, undoing, widening
from .snapshots.history import Snapshots
from .snapshots.journal import Author
from .snapshots.layered import Layers
from .snapshots.undoing import Reverted, Selection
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
    directory: Path
    skip: Sequence[str]


class WorkspaceFiles:
    """The `Files` port, and what a host does with a run's changes afterwards.

    Snapshots go into a folder of `storage`, which other machines use if it is `shared`. They and
    the file tools never see the paths in `own`.
    """

    def __init__(
        self,
        placement: Placement,
        storage: Path,
        own: Sequence[Path],
        protect: Sequence[str],
        new_children: trio.CapacityLimiter,
        *,
        shared: bool = False,
    ) -> None:
        self.placement, self._storage, self._own, self._shared = placement, storage, own, shared
        self._protect, self._new_children = tuple(protect), new_children
        self._parts: _Parts | None = None
        self.author = Author()
        self._original: tuple[Path, str] | None = None  # of an isolated run's copy: the workspace, and its baseline
        self._layers: Layers | None = None
        self.job_watchers: list[Callable[[], float]] = []  # each gives a shell's `jobs_until`
        self.touched_on_crash: Callable[[Path], AbstractContextManager[object]] = nullcontext
        self._while_writing = ExitStack()
        self._in_call: bool | None = None  # None until the run first acts
        self._acting = self._settled = False
        self._acted_until = 0

    async def aclose(self) -> None:
        if self._parts:
            try:
                await self._parts.worker.aclose()
                if self._acting and not self._original:
                    await _shielded(in_thread(partial(_touch, self._parts.directory / object_store.WRITER_ENDED)))
            finally:
                self._while_writing.close()
                self._parts.lock.release()

    async def reader(self) -> DiskReader:
        return (await self._open()).reader

    async def directory(self) -> Path:
        """Where its snapshots are kept."""
        return (await self._open()).directory

    async def find(self, start: str, pattern: str, limit: int) -> tuple[list[str], int]:
        return await self.do(finder.find, start, pattern, limit)

    async def project_paths(self, limit: int) -> list[str]:
        return await self.do(finder.project_paths, limit)

    async def do(self, job: Callable[Concatenate[Snapshots, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        """Call a module-level function with the workspace's Snapshots, off the event loop."""
        return await (await self._open()).worker.do(job, *arguments, **_)

    async def lock(self, notify: Notify) -> None:
        await (await self._open()).lock.acquire(notify, LOCK_SECONDS)

    @asynccontextmanager
    async def locked(self, notify: Notify) -> AsyncIterator[None]:
        """`lock`, for the block only."""
        await self.lock(notify)
        try:
            await self._settle()
            yield
        finally:
            self._while_writing.close()
            self._settled = False
            (await self._open()).lock.release()

    async def baseline_for_copy(self) -> str:
        await self._settle_if_free()
        await self._begin(baseline := await self.snapshot(None))
        return baseline

    async def _begin(self, baseline: str) -> None:
        await self.do(provenance.begin, baseline, self.placement)
        if not self._shared:
            await self.do(Snapshots.write_ahead)

    async def rest(self) -> None:
        """Give up the store's descriptors and any child process, until the next job."""
        await (await self._open()).worker.aclose()

    def record_in(self, workspace: "WorkspaceFiles", baseline: str, snapshot: str) -> None:
        """Have this copy of a snapshot, before its first use, keep its own with the workspace's, under a baseline."""
        self._storage, self._original = workspace._storage, (workspace.placement.source, baseline)
        if self.placement.layers:
            self._layers = Layers(str(self.placement.source), object_store.tree_of(snapshot))

    async def snapshot(self, baseline: str | None, *, acting: bool | None = None, quick: bool = False) -> str:
        in_call = self._in_call if acting is None else acting
        if self._original and baseline is None:
            await self.snapshot(baseline := self._original[1], acting=acting, quick=quick)
            return baseline
        if in_call is None:
            return await (self.do(Snapshots.snapshot, baseline) if baseline else self.do(Snapshots.baseline))
        if acting is False:
            self._acted_until = time.time_ns()
        await self._settle()
        # Asked before the look, since a job may write and end during it.
        jobs_until = self._jobs_until()
        acting, acted_until = in_call or jobs_until == math.inf, math.inf if self._in_call else jobs_until
        self._in_call, self._acting = in_call or bool(self._in_call), self._acting or acting  # should the look fail
        snapshot = await self.do(recording.look, baseline, self.author, acting, acted_until, quick)
        self._in_call, self._acting = in_call, acting
        if baseline is None:
            await self._begin(snapshot)
        return snapshot

    def _jobs_until(self) -> float:
        return max((watcher() for watcher in self.job_watchers), default=0)

    async def _settle(self) -> None:
        """Once the lock is held, close what an earlier holder left open."""
        if not (self._settled or self._original) and (parts := await self._open()).lock.held:
            await self.do(recording.settle)
            watch = self.touched_on_crash(parts.directory / object_store.WRITER_ENDED)
            await in_thread(partial(self._while_writing.enter_context, watch))
            self._settled = True

    async def catch_up(self, session_id: str, last: Checkpoint) -> None:
        """Record what a session's last run could not: after a crash, on a full disk, or before there was a journal."""
        if (work := last.work).baseline and work.snapshot:
            byproducts = [path for path, byproduct in work.leavings.items() if byproduct.by_caller]
            await self.do(format1.adopt, work.baseline, work.snapshot, Author(session_id, last.run_id), byproducts)
        await self._settle_if_free()

    async def widen(self, baseline: str, last: str) -> tuple[str, str]:
        return await self.do(widening.widen, baseline, last)

    async def _settle_if_free(self) -> None:
        lock = (await self._open()).lock
        if not (lock.held or self._original) and await self.do(recording.is_unsettled) and await lock.attempt():
            try:
                await self.do(recording.settle)
            finally:
                lock.release()

    async def end_run(self, baseline: str, byproducts: Collection[str]) -> Mapping[str, bool]:
        if not self._original:
            await self.do(provenance.end, baseline, self.placement, list(byproducts), self._jobs_until() == math.inf)
        lost = await self.do(recording.end_run, baseline, list(byproducts))
        self._acting = False
        return lost

    async def note_jobs_ended(self) -> None:
        """The jobs that outlived the run have ended. The files may be closed by now."""
        await in_thread(partial(_touch, (await self._open()).directory / provenance.JOBS_ENDED))

    async def changes(self, before: str, after: str) -> Sequence[Change]:
        return () if before == after else await self.do(Snapshots.changes, before, after)

    async def changed_by_others(self, path: str, seen: str | None, now: str) -> bool:
        return seen != now and await self.do(recording.changed_by_others, self.author, path, seen, now)

    async def own_paths(self, baseline: str) -> Collection[str] | None:
        return await self.do(recording.own_paths, baseline)

    async def diff(self, before: str, after: str, only: Collection[str] | None = None) -> str:
        return await self.do(showing.diff_between, before, after, only)

    async def own_diff(self, baseline: str, only: Collection[str]) -> str:
        return await self.do(showing.diff_of_run, baseline, only)

    async def take_back(
        self, job: Callable[[Snapshots, Selection, bool], Reverted], selection: Selection, dry_run: bool
    ) -> Reverted:
        """Do `undoing.undo` or `undoing.redo`. Once it has the lock it runs to its end."""
        await (await self._open()).lock.acquire(None, UNDO_LOCK_SECONDS)
        await self._settle()
        return await _shielded(self.do(job, selection, dry_run))

    async def position(self, baseline: str, *, at_start: bool = False) -> str:
        return await self.do(undoing.position, baseline, at_start)

    async def changed_since(self, position: str) -> Sequence[str]:
        return await self.do(undoing.changed_since, position, self.author.kind)

    async def revert(self, position: str, paths: Collection[str]) -> Undone:
        return await _shielded(self.do(undoing.revert, position, self.author.kind, frozenset(paths)))

    async def write(self, baseline: str | None, path: str, data: bytes) -> None:
        await _shielded(self.do(recording.write, baseline, path, data))

    async def inspect(self, path: str, tokens: Sequence[str] = ()) -> FileFact:
        reader = await self.reader()
        return await in_thread(lambda: _inspect(reader, path, tokens))

    async def appended(self, before: str, after: str, paths: Collection[str]) -> Collection[str]:
        return await self.do(provenance.appended, before, after, frozenset(paths))

    async def written_since_acting(self) -> bool:
        return await self.do(activity.written_since, self._acted_until)

    async def edits(self, baseline: str | None, now: str | None) -> Sequence[Edit]:
        await self._settle_if_free()
        return await self.do(provenance.edits, baseline, now, self.placement)

    async def note_patches(self, baseline: str) -> bool:
        return await self.do(provenance.note_patches, baseline, self.placement)

    async def contents(self, version: Version) -> bytes | None:
        return await self.do(provenance.contents, version)

    async def sign_off(self, finished: Sequence[Edit], trusted: Sequence[Edit]) -> None:
        await self.do(provenance.sign_off, finished, trusted)

    async def name_snapshot(self, name: str, snapshot: str) -> None:
        await self.do(Snapshots.save_checkpoint, name, snapshot)

    async def named_snapshots(self) -> dict[str, str]:
        return await self.do(Snapshots.checkpoints)

    async def of_view(self, placement: Placement, storage: Path) -> "WorkspaceFiles":
        """The files of a view, which the caller closes. Their own snapshots go into `storage`."""
        own = [placement.root / path for path in (await self._open()).skip]  # a layer may hold them
        return WorkspaceFiles(placement, storage, own, self._protect, self._new_children)

    async def _open(self) -> _Parts:
        if self._parts is None:
            parts = await in_thread(self._make_parts)
            self._parts = self._parts or parts
        return self._parts

    def _make_parts(self) -> _Parts:
        source = Path(os.path.realpath(self.placement.source))
        placement = self.placement if self.placement.is_copy else Placement(source, source)
        directory = self._storage / object_store.digest_of(
            os.fsencode(os.path.realpath(self._original[0]) if self._original else source)
        )
        bounds, is_copy = Bounds.of(placement.root, (directory, *self._own)), self._original is not None
        snapshots = Snapshots(str(placement.merged), directory, bounds.skip, self._protect, is_copy, self._layers)
        worker = Worker(snapshots, self._new_children)
        return _Parts(DiskReader(placement, bounds), WorkspaceLock(source), worker, directory, bounds.skip)


def _touch(path: Path) -> None:
    with suppress(OSError):
        path.touch()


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
