"""Showing, undoing and redoing what a session's runs changed. Importing this loads the snapshot machinery."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from attrs import frozen

from quintet_actors.events import ChangesRedone, ChangesUndone, Event
from quintet_actors.ports import Step
from quintet_actors.ports.files import Undone
from quintet_actors.session.notes import note
from quintet_actors.state.result import Result, StopReason, best_attempt
from quintet_actors.state.transcript import open_calls
from quintet_actors.text import listed

from ..files.snapshots import showing, undoing
from ..files.snapshots.undoing import Selection
from ..files.workspace import WorkspaceFiles
from ..store.history import find_events
from ..store.records import UNDONE, Lease
from ..store.sql import Store
from .driver import Drivers


@frozen
class Changes:
    """What a session's last runs changed."""

    _drivers: Drivers
    _session_id: str
    _root: Path
    _runs: int | None
    _run_id: str | None = None

    async def diff(self) -> str:
        async with (await self._shown())._open() as (files, selection):
            return await files.do(showing.diff, selection)

    async def patch(self) -> bytes:
        async with (await self._shown())._open() as (files, selection):
            return await files.do(showing.patch, selection)

    async def _shown(self) -> "Changes":
        """The changes to show: those of the best attempt, if the last run was of attempts and none has landed."""
        last = await self._drivers.resources.store.checkpoint(self._session_id)
        if last and last.attempts and self._run_id in (None, last.run_id):
            best = best_attempt(last.attempts)
            if best.changed_files and not (best.chosen and last.terms.land):
                return Changes(self._drivers, best.session_id, self._root, self._runs)
        return self

    async def take_back(self, *, redo: bool, dry_run: bool) -> Undone:
        """Undo or redo: restore the files, then store the event and tell the model."""
        store = self._drivers.resources.store
        async with self._drivers.hold(self._session_id) as driver:
            lease, saved = await driver.acquire()
            async with self._open() as (files, selection):
                reverted = await files.take_back(undoing.redo if redo else undoing.undo, selection, dry_run)
            if dry_run or not reverted.files.restored or saved.checkpoint is None:
                return reverted.files
            done, kind = reverted.files, ChangesRedone if redo else ChangesUndone
            payload = kind(run_ids=reverted.run_ids, restored=done.restored, skipped=done.skipped)
            event = lease.next_event(payload, saved.checkpoint)
            told = () if open_calls(saved.messages) else (note(_told(reverted.files, redo)),)
            status = await _status_after(store, lease, event)
            await store.commit(lease, Step(events=(event,), messages=told, status=status, last=True))
        self._drivers.feeds.publish(self._session_id, (event,))
        return reverted.files

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[tuple[WorkspaceFiles, Selection]]:
        resources = self._drivers.resources
        last, info = await resources.store.checkpoint(self._session_id), await resources.store.info(self._session_id)
        run_ids = await _with_resumes(resources.store, self._session_id, self._run_id) if self._run_id else frozenset()
        async with resources.workspaces.open(self._root, last.terms.contract.protect if last else ()) as files:
            if last:
                await files.catch_up(self._session_id, last)
            yield files, Selection(self._session_id, info.created.timestamp(), self._runs, run_ids)


async def _with_resumes(store: Store, session_id: str, run_id: str) -> frozenset[str]:
    """The ids that a run had, from its start to its last resume."""
    first = {run_id: run_id}
    for event in await find_events(store, session_id, ("run_started",)):
        if event.type == "run_started":
            first[event.run_id] = first.get(event.payload.resumed_from or "", event.run_id)
    return frozenset(each for each in first if first[each] == first[run_id])


def _told(files: Undone, redo: bool) -> str:
    names = listed(files.restored)
    return f"The user {'brought back' if redo else 'undid'} your changes to {len(files.restored)} file(s): {names}"


async def _status_after(store: Store, lease: Lease, event: Event) -> str | None:
    """The session's status after an undo or redo. One that had stopped is `undone` until each undo is redone."""
    if lease.status not in (UNDONE, *StopReason):
        return None
    earlier = await find_events(store, lease.session_id, ("stop_reason_decided", "changes_undone", "changes_redone"))
    reason, undone = None, set[tuple[str, ...]]()
    for payload in (each.payload for each in (*earlier, event)):
        match payload:
            case ChangesUndone():
                undone.add(payload.run_ids)
            case ChangesRedone():
                undone.discard(payload.run_ids)
            case Result():
                reason, undone = payload.reason, set()
    return UNDONE if undone else reason
