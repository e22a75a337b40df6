"""What the front ends call checks and verdicts, each with a colour for those that have colours."""

from collections.abc import Sequence

from quintet import CheckResult, Kind, Result, Source, Status, StopReason, VerifiedBy

from .terminal.inert import exact, one_line

STATUSES = {
    Status.PASS: ("✓ pass", "green"),
    Status.SKIPPED: ("- not run", "dim"),
    Status.SOFT_BLOCK: ("✗ fail", "red"),
    Status.HARD_BLOCK: ("! blocked", "yellow"),
    Status.FAIL: ("✗ error", "red"),
}
SOURCES = {Source.CALLER: "you", Source.PLAN: "its plan", Source.TODO: "its todos"}
JUDGED = frozenset({StopReason.COMPLETED, StopReason.ACCEPTANCE_FAILED, StopReason.ACCEPTANCE_BLOCKED})
_KINDS = {
    Kind.OUTPUT_ONLY: "there is an answer",
    Kind.TODO_CONVERGENCE: "required todos are done",
    Kind.FILE_EXISTS: "{} exists",
    Kind.CONTENT_MATCH: "{} has the required content",
    Kind.WORKSPACE_CHANGED: "the workspace changed",
    Kind.UNCHANGED: "{} is unchanged",
    Kind.COMMAND: "{}",
}
_ACCEPTED = {
    VerifiedBy.CALLER: ("✓ VERIFIED", "green", "Accepted: your checks passed on the files as they are now."),
    VerifiedBy.PLAN: ("◐ SELF-CHECKED", "cyan", "Accepted on commands that the model chose. None of yours ran."),
    VerifiedBy.NOTHING: ("? UNVERIFIED", "yellow", "Accepted, but no command has checked this work."),
}
_STOPPED = {
    StopReason.ACCEPTANCE_FAILED: ("✗ REJECTED", "red"),
    StopReason.FATAL_ERROR: ("✗ ERROR", "red"),
    StopReason.ACCEPTANCE_BLOCKED: ("! BLOCKED", "yellow"),
    StopReason.USER_INTERRUPT: ("! INTERRUPTED", "yellow"),
}


def verdict_of(result: Result) -> tuple[str, str, str]:
    """A label, its colour, and a sentence."""
    if result.reason is StopReason.COMPLETED:
        return _ACCEPTED[result.verified_by]
    label, colour = _STOPPED.get(result.reason, ("! INCOMPLETE", "yellow"))
    return label, colour, "" if result.reason is StopReason.USER_INTERRUPT else one_line(result.message)


def name_of(check: CheckResult) -> str:
    return _KINDS[check.kind].format(exact(check.target) or "an artifact")


def worth_showing(checks: Sequence[CheckResult]) -> list[CheckResult]:
    """With nothing to prove there is still a check for the answer, which would only flatter a table."""
    return [check for check in checks if check.kind is not Kind.OUTPUT_ONLY or check.status is not Status.PASS]
