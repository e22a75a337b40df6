"""What the SessionActor says to the model, and to the person at the end."""

from collections.abc import Sequence

from ..acceptance.gate import verified_by
from ..ports.commands import BackgroundJob
from ..ports.model import Ending
from ..state.checkpoint import TaskState
from ..state.checks import CheckResult, Status
from ..state.result import VerifiedBy
from ..state.transcript import KEEP_RUN, User

ACCEPTED = {
    VerifiedBy.CALLER: "Accepted: your checks passed on the files as they are now.",
    VerifiedBy.SUITE: "Accepted: every test that passed at the start still passes.",
    VerifiedBy.PLAN: "Accepted on commands that the model chose. None of yours ran.",
    VerifiedBy.NOTHING: "Accepted, but no command has checked this work.",
}
NOT_COMPACTED = "The conversation was not compacted, since no summary came."
OWN_TESTS = "Accepted on tests that the model changed. Nobody has reviewed them."
BLOCKED = "The model says that it cannot go on; its answer says why."


def note(text: str, keep: str = "") -> User:
    return User(text=f"<quintet>\n{text}\n</quintet>", keep=keep)


def steering(text: str) -> User:
    return User(text=text, keep=KEEP_RUN)


NO_CALL = note("That reply had no tool call. Go on with the task, or call finish with your answer if it is done.")
RESUMED = note("The run was stopped and is now resumed. Go on with the task, or call finish if it is done.")
JOBS_ENDED = note("Your background jobs were ended while the run waited for the user. Start again any that you need.")
BY_THE_USER = note("The user made the next call.")
UNFINISHED = {
    Ending.CUT: note("Your reply was cut off at the output limit. Go on in smaller steps, such as one part of a file."),
    Ending.FILTERED: note("The provider's content filter cut your reply off. Go on another way."),
    Ending.REPEATING: note("Your reply repeated the same words over and over, and was cut off. Take the next step."),
    Ending.CALL_AS_TEXT: note(
        "You wrote a tool call as text, so nothing was run. Make it a real tool call. "
        "If that text was meant as your answer, pass it to finish."
    ),
}


def findings(report: Sequence[CheckResult], repairs_left: int | None) -> User:
    """The gate's findings. `repairs_left` is None when they end the run."""
    unmet = [result for result in report if result.unmet]
    lines = [f"- {result.kind} {result.target}: {result.detail or result.error_class}" for result in unmet]
    if repairs_left is not None:
        lines.append(f"Mend this, then call finish again. Repair rounds left after this one: {repairs_left}.")
    return note("\n".join(["You reported the task done, but it was not accepted:", *lines]))


def verdict(report: Sequence[CheckResult], status: Status) -> str:
    """The verdict in one line, for a person."""
    if status is Status.PASS:
        return OWN_TESTS if any(result.self_checked for result in report) else ACCEPTED[verified_by(report)]
    first = next(result for result in report if result.status is status)
    more = f", and {others} more" if (others := sum(result.unmet for result in report) - 1) > 0 else ""
    return " ".join(f"Not accepted: {first.kind} {first.target} ({first.error_class}){more}.".split())


def recap(work: TaskState, jobs: Sequence[BackgroundJob]) -> str:
    """The plan, the todos and the running jobs, word for word, for a transcript that compaction has shortened."""
    lines = []
    if plan := work.plan:
        lines += [f"Your plan{' (approved)' if plan.approved else ''}: {plan.goal}"]
        lines += [f"{number}. {step}" for number, step in enumerate(plan.steps, 1)]
        lines += [f"Constraint: {constraint}" for constraint in plan.constraints]
        lines += [f"Check: {check}" for check in plan.verify]
    if work.todos:
        lines += ["Your todos:", *map(str, work.todos)]
    lines += [f"Background job {job.id} is still running: {job.line}" for job in jobs]
    return "\n".join(lines)
