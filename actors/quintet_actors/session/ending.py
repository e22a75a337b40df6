"""The end of a run: its last snapshot, its one stop reason, and its last commit."""

from contextlib import suppress

import trio

from ..acceptance.gate import verified_by
from ..errors import describe
from ..messages import Settle, Settled, Start
from ..state.result import Result, StopReason, VerifiedBy
from ..state.transcript import Assistant
from . import stop
from .inbox import ActorGone, SessionInbox
from .run_state import RunState

# The last snapshot is taken even after an interrupt, but not waited for without end.
SETTLE_SECONDS = 60


async def end(start: Start, record: RunState, desk: SessionInbox) -> Result:
    changed = await _settle(record, desk)
    desk.close()
    reason = stop.pick(desk.signals) or StopReason.COMPLETED  # only an errand ends with no signal
    record.close_calls()
    if record.claimed:
        record.add(Assistant(text=record.claimed))
    record.deliver_notes()
    record.update(seconds=desk.clock.seconds)
    result = _result(start, record, reason, desk.signals.get(reason, ""), changed)
    if not start.one_off:
        record.emit(result)
    try:
        await record.commit(
            "suspended" if desk.suspended and reason is StopReason.USER_INTERRUPT else reason, last=True
        )
    except Exception as error:
        result = _result(start, record, StopReason.FATAL_ERROR, describe(error), changed)
        record.stream(result)
    return result


async def _settle(record: RunState, desk: SessionInbox) -> tuple[str, ...]:
    """End the background jobs, and give the files that the run changed."""
    work = record.state.work
    if work.baseline or work.blind:
        with suppress(ActorGone):
            settled: Settled = await desk.request("acceptance", Settle(work=work), trio.move_on_after(SETTLE_SECONDS))
            record.update(work=settled.work)
            return settled.changed_files
    return ()


def _result(start: Start, record: RunState, reason: StopReason, message: str, changed: tuple[str, ...]) -> Result:
    state = record.state
    return Result(
        reason=reason,
        outcome=stop.outcome_of(reason),
        verified_by=verified_by(state.report) if reason is StopReason.COMPLETED else VerifiedBy.NOTHING,
        message=" ".join(message.split()),
        session_id=start.session_id,
        run_id=state.run_id,
        answer=state.answer or record.narration,
        changed_files=changed,
        dropped_checks=state.work.dropped,
        error=message if reason is StopReason.FATAL_ERROR else None,
        usage=state.usage,
        checks=state.report,
    )
