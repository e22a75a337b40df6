"""Runs for the workers: committed by one host, and begun or carried on by whichever host recovers them."""

import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError, WorkspaceError
from quintet_actors.events import TYPE_OF, Event
from quintet_actors.messages import Start
from quintet_actors.ports import Step
from quintet_actors.session.stop import outcome_of
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.result import Result, StopReason, VerifiedBy

from ..host.driver import Driver
from ..host.starting import new_id
from ..options.run import AskOptions
from ..permissions.guard import Rules
from ..store.records import RUNNING, Lease, Saved, Ticket

if TYPE_CHECKING:
    from ..host.host import Host

_MARK = "storage-id"


async def submit(host: "Host", lease: Lease, start: Start, options: AskOptions, root: Path | None) -> Ticket:
    """Commit the run's checkpoint and no event: `run_started` comes from the host that drives it."""
    if options.get("on_ask"):
        raise ConfigError("A submitted run cannot call on_ask. Give interactive=True, and use session.answer().")
    notes = (*start.checkpoint.notes, *filter(None, [start.prompt]))
    checkpoint = evolve(start.checkpoint, terms=_restricted(start.checkpoint.terms, host.config.rules), notes=notes)
    ticket = Ticket(
        session_id=start.session_id,
        run_id=checkpoint.run_id,
        after=lease.seq,
        interactive=options.get("interactive", False),
        resumed_from=start.resumed_from,
        prompted=start.prompt is not None,
        notices=start.notices,
        storage=await _storage(host) if root else "",
    )
    lease.run_id = ticket.run_id
    step = Step(events=(), messages=(), restart=False, checkpoint=checkpoint, status=RUNNING, last=True)
    await host.store.commit(lease, step, ticket)
    return ticket


def _restricted(terms: RunSpec, rules: Rules) -> RunSpec:
    """What the submitter's config forbids holds on a worker too, whatever its own config says."""
    both = Rules(ask=terms.ask, deny=terms.deny) + rules
    return evolve(terms, ask=both.ask, deny=both.deny)


async def check(host: "Host", ticket: Ticket, saved: Saved) -> None:
    """Refuse a run that this host could only drive wrongly."""
    if saved.unreadable:
        raise ConfigError("The run was submitted by another version of Quintet. Use one version on all hosts.")
    if ticket.storage and ticket.storage != await _storage(host):
        raise ConfigError(
            f"The run's snapshots are not in {host.workspaces.data_dir}. "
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


async def end(host: "Host", session_id: str, run_id: str, reason: StopReason, message: str) -> bool:
    """Give its result to a submitted run that nobody drives. False if it has ended. It can be resumed."""
    async with Driver.holding(host, session_id) as driver:
        lease, saved = await driver.acquire(submitted=True)
        if not (lease.ticket and lease.ticket.run_id == run_id):
            return False
        last = saved.checkpoint or Checkpoint(run_id=run_id, terms=RunSpec())
        result = Result(
            reason=reason,
            outcome=outcome_of(reason),
            verified_by=VerifiedBy.NOTHING,
            message=" ".join(message.split()),
            session_id=session_id,
            run_id=run_id,
            answer=last.answer,
            changed_files=await _changed(host, session_id, last),
            dropped_checks=last.work.dropped,
            error=message if reason is StopReason.FATAL_ERROR else None,
            usage=last.usage,
            checks=last.report,
        )
        events = (_event(result, lease, last),)
        step = Step(events=events, messages=(), restart=False, checkpoint=None, status=reason, last=True)
        await host.store.commit(lease, step)
    host.feeds.publish(session_id, events)
    return True


def _event(result: Result, lease: Lease, last: Checkpoint) -> Event:
    return Event(
        type=TYPE_OF[Result],
        seq=lease.seq + 1,
        session_id=result.session_id,
        run_id=result.run_id,
        turn=last.usage.turns,
        phase=last.phase,
        timestamp=datetime.now(UTC),
        payload=result,
    )


async def _changed(host: "Host", session_id: str, last: Checkpoint) -> tuple[str, ...]:
    """As of its last snapshot, and only if this host can see that."""
    before, after = last.work.baseline, last.work.snapshot
    if before and after and (root := (await host.store.info(session_id)).workspace):
        with suppress(WorkspaceError):
            async with host.workspaces.open(Path(root), last.terms.contract.protect) as folder:
                return tuple(change.path for change in await folder.changes(before, after))
    return ()


async def _storage(host: "Host") -> str:
    folder = host.workspaces.data_dir
    try:
        return await trio.to_thread.run_sync(_storage_id, folder)
    except OSError as error:
        raise ConfigError(f"Cannot use the data folder {folder}: {error.strerror}.") from None


def _storage_id(folder: Path) -> str:
    """A random name that the first host leaves in the folder. Linking makes it appear whole, and only once."""
    if not (folder / _MARK).exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            print(new_id(), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, folder / _MARK)
    return (folder / _MARK).read_text().strip()
