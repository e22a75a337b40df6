"""From what the store holds to the Start of a new run, a resumed one, or a one-off call."""

from attrs import evolve

from quintet_actors.errors import ConfigError, SessionBusy
from quintet_actors.events import BudgetChecked
from quintet_actors.messages import CompactNow, Start
from quintet_actors.session import notes
from quintet_actors.state.checkpoint import Checkpoint, RunSpec, TaskState, Window
from quintet_actors.state.transcript import KEEP_RUN, ToolCall, User

from ..store.history import find_events
from ..store.records import RUNNING, SUSPENDED, Lease, Saved
from ..store.sql import Store
from ..util.ids import new_id

UNREADABLE = "The session's checkpoint is of an unknown version, so a new run starts on the same transcript."
LATEST_EVENTS = 50  # more than steering can add during one model call
_AROUND_A_CALL = ("budget_checked", "assistant_message", "ledger_reconciled", "run_started", "subagent_finished")


def new_run(lease: Lease, saved: Saved, spec: RunSpec, prompt: User | None, notices: tuple[str, ...] = ()) -> Start:
    """A new run. Of the last one, the transcript, the grants and the files seen carry over."""
    last = saved.checkpoint
    checkpoint = Checkpoint(
        run_id=new_id(),
        terms=spec,
        work=TaskState(grants=last.work.grants, seen=last.work.seen) if last else TaskState(),
        notes=last.notes if last else (),
        scored_from=lease.seq,
    )
    if last:  # for the new run to close
        checkpoint = evolve(checkpoint, asks=last.asks, waiting=last.waiting, children=last.children)
    return Start(
        session_id=lease.session_id,
        checkpoint=checkpoint,
        messages=saved.messages,
        seq=lease.seq,
        prompt=prompt,
        notices=notices,
    )


def run_on_old_transcript(lease: Lease, saved: Saved, spec: RunSpec, prompt: User | None) -> Start:
    if not saved.unreadable:
        raise ConfigError(f"The session {lease.session_id!r} has no run to resume. Start one.")
    return new_run(lease, saved, spec, prompt or notes.RESUMED, (UNREADABLE,))


async def resumed_run(
    store: Store,
    lease: Lease,
    saved: Saved,
    last: Checkpoint,
    spec: RunSpec,
    prompt: User | None,
    notices: tuple[str, ...] = (),
) -> Start:
    """A run that was cut off goes on as it was. One that stopped gets its streaks and repair rounds back.

    Only after a crash does it keep its id, so that no id ever has two stop reasons.
    """
    # Anything may have been written in the meantime, also where no snapshot looks, so no pass is reused.
    work, history = evolve(last.work, writes=last.work.writes + 1), []
    checkpoint = evolve(last, terms=spec, work=work, run_id=last.run_id if lease.status == RUNNING else new_id())
    if work.model:  # The first model is tried again, and the fallbacks may have changed.
        work = evolve(work, model=0)
        checkpoint = evolve(checkpoint, work=work, window=Window(summaries=last.window.summaries))
    if lease.status in (RUNNING, SUSPENDED):
        events = await find_events(store, lease.session_id, ("progress_evaluated", "compact_applied"), last.scored_from)
        history = [event.payload for event in events if event.parent_run_id is None]
    else:
        work, told = evolve(work, degraded=()), () if prompt else (notes.RESUMED,)
        checkpoint = evolve(checkpoint, work=work, repairs=0, reminded=False, window=Window(), scored_from=lease.seq)
        checkpoint = evolve(checkpoint, notes=last.notes + told)
        if checkpoint.races:
            checkpoint = evolve(checkpoint, attempts=tuple(evolve(each, reason=None) for each in last.attempts))
    return Start(
        session_id=lease.session_id,
        checkpoint=checkpoint,
        messages=saved.messages,
        seq=lease.seq,
        prompt=prompt and evolve(prompt, keep=KEEP_RUN),
        resumed_from=last.run_id,
        history=tuple(history),
        cut_off=await _prompt_cut_off(store, lease) if lease.status == RUNNING and not last.races else 0,
        notices=notices,
    )


async def _prompt_cut_off(store: Store, lease: Lease) -> int:
    """The estimate that is stored just before each model call, if nothing came of that call."""
    events = await find_events(store, lease.session_id, _AROUND_A_CALL, max(lease.seq - LATEST_EVENTS, 0))
    return last.estimate.total if events and isinstance(last := events[-1].payload, BudgetChecked) else 0


def one_off(lease: Lease, saved: Saved, spec: RunSpec, task: ToolCall | CompactNow) -> Start:
    """The Start of one tool call or compaction. It stores no checkpoint, so the last run can still be resumed."""
    if saved.checkpoint and saved.checkpoint.waiting:
        raise SessionBusy(f"The session {lease.session_id!r} has a run that waits on an ask. Resume it first.")
    start = new_run(lease, saved, spec, None)
    work = start.checkpoint.work
    if isinstance(task, CompactNow) and (last := saved.checkpoint):
        work = evolve(work, plan=last.work.plan, todos=last.work.todos)
    return evolve(start, checkpoint=evolve(start.checkpoint, work=work, notes=(), asks=()), one_off=task)
