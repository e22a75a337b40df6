"""The end of a run: its last snapshot, its one stop reason, and its last commit."""

from contextlib import suppress

import trio

from ..errors import describe
from ..messages import Settle, Start
from ..ports.environment import Environment
from ..state.result import Result, StopReason
from ..state.transcript import Assistant
from . import notes, stop
from .inbox import ActorGone, SessionInbox
from .run_state import RunState

# The last snapshot is taken even after an interrupt, but not waited for without end.
SETTLE_SECONDS = 60


async def end(start: Start, run: RunState, inbox: SessionInbox, environment: Environment | None) -> Result:
    """End a run, and give its result. A parked run stays open: it gets this result if its host closes first."""
    if not inbox.parked:
        inbox.stop_steering()
    if inbox.paused and environment and environment.commands.has_jobs and not environment.commands.keeps_jobs:
        run.tell(notes.JOBS_ENDED)
    changed = await _settle(run, inbox)
    inbox.close()
    reason = stop.pick(inbox.signals) or StopReason.COMPLETED  # only a one-off task ends with no signal
    if not inbox.paused:
        run.close_calls()
        inbox.asks.clear()
        if run.claimed:
            run.add(Assistant(text=run.claimed))
        run.deliver_notes()
    run.update()  # its seconds
    result = stop.result_of(start.session_id, run.state, reason, inbox.signals.get(reason, ""), changed, run.narration)
    if not (start.one_off or inbox.parked):
        run.emit(result)
    try:
        suspended = inbox.paused or (inbox.suspended and reason is StopReason.USER_INTERRUPT)
        await (run.commit() if inbox.parked else run.commit("suspended" if suspended else reason, last=True))
    except Exception as error:
        inbox.fail(error)
        inbox.close()
        result = stop.result_of(
            start.session_id, run.state, StopReason.FATAL_ERROR, describe(error), changed, run.narration
        )
        run.stream(result)
    return result


async def _settle(run: RunState, inbox: SessionInbox) -> tuple[str, ...]:
    """End the background jobs, and give the files that the run changed."""
    work = run.state.work
    if work.baseline or work.blind:
        with suppress(ActorGone):
            settled = await inbox.request(Settle(work=work), trio.move_on_after(SETTLE_SECONDS))
            run.update(work=settled.work)
            return settled.changed_files
    return ()
