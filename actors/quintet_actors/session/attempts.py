"""A run of several attempts. It takes no turn of its own: it waits for them, and takes over the best one's outcome."""

from ..events import Answer, Ask, AttemptStarted
from ..messages import AttemptEnded
from ..ports.attempts import Attempts
from ..session_link import SessionLink
from ..state.checkpoint import TaskState
from ..state.result import Attempt, StopReason, best_attempt
from .inbox import SessionInbox
from .run_state import RunState


async def race(run: RunState, inbox: SessionInbox, attempts: Attempts, link: SessionLink) -> None:
    """Run the attempts. This leaves a reason to stop in `inbox.signals`, unless the run was cut short."""

    async def ask(ask: Ask, attempt: Attempt) -> Answer:
        return await link.ask(ask, repeatable=False, call_id=attempt.session_id)

    run.update(attempts=run.state.attempts or attempts.plan(run.state.terms.attempts))
    for each in run.state.attempts:
        if each.reason in (None, StopReason.USER_INTERRUPT):
            run.emit(AttemptStarted(session_id=each.session_id, number=each.number, model=each.model))
    await inbox.commit()
    run.clock.run(True)
    await inbox.wait_for(
        lambda _: attempts.race(run.state, run.messages, ask, lambda end: link.post(AttemptEnded(end)))
    )
    best = best_attempt(run.state.attempts)
    if best.reason and (best.chosen or not inbox.cut_short):  # work that has landed is reported whatever came after
        await _take_over(run, best, attempts)
        words = f"Attempt {best.number} was chosen." if best.chosen else f"No attempt landed. Attempt {best.number}:"
        inbox.signals[best.reason] = f"{words} {best.message}"


async def _take_over(run: RunState, best: Attempt, attempts: Attempts) -> None:
    """Adopt an attempt's outcome and, if it was chosen, its transcript, from which a later run goes on."""
    theirs, messages = await attempts.outcome(best)
    if theirs:
        run.update(answer=theirs.answer, output=theirs.output, report=theirs.report, tests=theirs.tests)
    if theirs and best.chosen:
        work = TaskState(grants=theirs.work.grants, seen=theirs.work.seen, dropped=theirs.work.dropped)
        run.update(work=work, notes=tuple(note for note in run.state.notes if note not in messages))
        run.replace(messages)
