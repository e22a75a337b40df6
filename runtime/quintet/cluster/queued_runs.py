"""Runs for the workers: committed by one host, and begun or carried on by whichever host recovers them."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError, WorkspaceError
from quintet_actors.events import Event
from quintet_actors.messages import Start
from quintet_actors.ports import Step
from quintet_actors.session.stop import result_of
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.result import StopReason

from ..files.workspaces import Workspaces
from ..permissions.rules import Rules
from ..store.records import RUNNING, Lease, Saved, Ticket
from ..store.sql import Store
from ..util.ids import new_id

_MARK = "storage-id"


async def submit(store: Store, lease: Lease, start: Start, rules: Rules, storage: str, interactive: bool) -> Ticket:
    """Commit the run's checkpoint and no event: `run_started` comes from the host that drives it."""
    notes = (*start.checkpoint.notes, *filter(None, [start.prompt]))
    checkpoint = evolve(start.checkpoint, terms=_restricted(start.checkpoint.terms, rules), notes=notes)
    ticket = Ticket(
        session_id=start.session_id,
        run_id=checkpoint.run_id,
        after=lease.seq,
        interactive=interactive,
        resumed_from=start.resumed_from,
        prompted=start.prompt is not None,
        notices=start.notices,
        storage=storage,
    )
    lease.run_id = ticket.run_id
    await store.commit(lease, Step(checkpoint=checkpoint, status=RUNNING, last=True), ticket)
    return ticket


def _restricted(spec: RunSpec, rules: Rules) -> RunSpec:
    """The spec with the submitter's ask and deny rules, which then hold on a worker whatever its own config says."""
    both = Rules(ask=spec.ask, deny=spec.deny) + rules
    return evolve(spec, ask=both.ask, deny=both.deny)


async def check(workspaces: Workspaces, ticket: Ticket, saved: Saved) -> None:
    """Refuse a run that this host could only drive wrongly."""
    if saved.unreadable:
        raise ConfigError("The run was submitted by another version of Quintet. Use one version on all hosts.")
    if ticket.storage and ticket.storage != await storage_id(workspaces):
        raise ConfigError(
            f"The run's snapshots are not in {workspaces.data_dir}. "
            "Give all hosts one data folder (--data-dir), on storage that they share."
        )


def as_submitted(start: Start, ticket: Ticket | None) -> Start:
    """From the Start of a recovered run to the one that was submitted, if the run has not begun yet."""
    if ticket is None or start.seq > ticket.after:
        return start
    if ticket.prompted:
        *notes, prompt = (*start.checkpoint.notes, *filter(None, [start.prompt]))
        start = evolve(start, checkpoint=evolve(start.checkpoint, notes=tuple(notes)), prompt=prompt)
    return evolve(start, resumed_from=ticket.resumed_from, notices=ticket.notices)


async def end(
    store: Store, workspaces: Workspaces, lease: Lease, saved: Saved, run_id: str, reason: StopReason, message: str
) -> Event:
    """Commit the last event of a run that nobody drives."""
    last = saved.checkpoint or Checkpoint(run_id=run_id, terms=RunSpec())
    changed = await _changed(workspaces, (await store.info(lease.session_id)).workspace, last)
    event = lease.next_event(result_of(lease.session_id, last, reason, message, changed), last, run_id)
    await store.commit(lease, Step(events=(event,), status=reason, last=True))
    return event


async def _changed(workspaces: Workspaces, root: str | None, last: Checkpoint) -> tuple[str, ...]:
    """The files that the run had changed at its last snapshot, if this host can see that."""
    before, after = last.work.baseline, last.work.snapshot
    if before and after and root:
        with suppress(WorkspaceError):
            async with workspaces.open(Path(root), last.terms.contract.protect) as files:
                return tuple(change.path for change in await files.changes(before, after))
    return ()


async def storage_id(workspaces: Workspaces) -> str:
    """The name by which hosts know that they share one data folder."""
    folder = workspaces.data_dir
    try:
        return await trio.to_thread.run_sync(_read_mark, folder)
    except OSError as error:
        raise ConfigError(f"Cannot use the data folder {folder}: {error.strerror}.") from None


def _read_mark(folder: Path) -> str:
    """A random name that the first host leaves in the folder. Linking makes it appear whole, and only once."""
    if not (folder / _MARK).exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            print(new_id(), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, folder / _MARK)
    return (folder / _MARK).read_text().strip()
