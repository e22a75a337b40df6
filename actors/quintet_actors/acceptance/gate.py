"""The gate: a pure function from the contract and the facts to a report on every check."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

from attrs import field, frozen

from ..state.checks import CheckResult, Command, ErrorClass, Kind, Source, Status
from ..state.facts import Change, Exit, FileFact
from ..state.result import VerifiedBy
from ..state.todos import FINAL, OUTSIDE_WAITS, Todo, TodoStatus, unreplaced
from .contract import Requirement

Finding = tuple[Status, ErrorClass | None, str]
PASS: Finding = (Status.PASS, None, "")
NAMES_SHOWN = 20


@frozen(kw_only=True)
class Facts:
    """All that the gate may look at."""

    answer: str = ""
    todos: tuple[Todo, ...] = ()
    changes: Sequence[Change] = ()  # the run's own, since its baseline
    blind: str = ""  # why there is no snapshot to judge by
    files: Mapping[Requirement, FileFact] = field(factory=dict)
    fresh: Mapping[Command, Exit] = field(factory=dict)
    verified: Mapping[Command, Exit] = field(factory=dict)  # the caller's commands, run or reused for this claim


def judge(checks: Sequence[Requirement], facts: Facts) -> tuple[CheckResult, ...]:
    callers = {check.command for check in checks if check.verifier}
    results = []
    for check in checks:
        rule = _callers_command if check.command in callers else _RULES[check.kind]
        status, error, detail = _unseen(facts) if facts.blind and check.kind in _NEED_SNAPSHOTS else rule(check, facts)
        results.append(
            CheckResult(
                kind=check.kind,
                target=check.target,
                source=check.source,
                status=status,
                error_class=error,
                detail=detail,
            )
        )
    return tuple(results)


def worst(report: Sequence[CheckResult]) -> Status:
    statuses = {result.status for result in report}
    return next(status for status in Status if status in statuses)


def verified_by(report: Sequence[CheckResult]) -> VerifiedBy:
    passed = {result.source for result in report if result.kind is Kind.COMMAND and result.status is Status.PASS}
    return VerifiedBy.CALLER if Source.CALLER in passed else VerifiedBy.PLAN if passed else VerifiedBy.NOTHING


def _unseen(facts: Facts) -> Finding:
    return Status.FAIL, ErrorClass.SNAPSHOT_FAILED, facts.blind


def _output(check: Requirement, facts: Facts) -> Finding:
    return PASS if facts.answer.strip() else (Status.SOFT_BLOCK, ErrorClass.EMPTY_ANSWER, "The answer is empty.")


def _todos(check: Requirement, facts: Facts) -> Finding:
    required = [todo for todo in facts.todos if todo.required]
    failed = [todo for todo in required if todo.status is TodoStatus.FAILED]
    waiting = [todo for todo in required if todo.status is TodoStatus.BLOCKED and todo.blocked_reason in OUTSIDE_WAITS]
    for todos, status, error, words in (
        (failed, Status.FAIL, ErrorClass.TODO_FAILED, "Failed"),
        (unreplaced(required), Status.FAIL, ErrorClass.TODO_CANCELED, "Canceled with no replacement"),
        (waiting, Status.HARD_BLOCK, ErrorClass.TODO_BLOCKED, "Waiting on the outside"),
        (
            [todo for todo in required if todo.status not in FINAL],
            Status.SOFT_BLOCK,
            ErrorClass.TODO_OPEN,
            "Still open",
        ),
    ):
        if todos:
            return status, error, f"{words}: {listed([f'{todo.id} ({todo.content})' for todo in todos])}"
    return PASS


def _file(check: Requirement, facts: Facts) -> Finding:
    if check.kind is Kind.CONTENT_MATCH and not (check.target and check.contains and all(check.contains)):
        return Status.FAIL, ErrorClass.MALFORMED_RULE, "A content check needs a file and tokens that are not empty."
    if not check.target:
        return Status.SOFT_BLOCK, ErrorClass.NO_ARTIFACT, "Declare what you deliver: a file_exists check in the plan."
    file = facts.files[check]
    if file.problem:
        error = ErrorClass.INVALID_PATH if check.kind is Kind.FILE_EXISTS else ErrorClass.MALFORMED_RULE
        return Status.FAIL, error, file.problem
    if not file.exists:
        return Status.SOFT_BLOCK, ErrorClass.FILE_MISSING, "There is no such file, nor a folder with a file in it."
    if file.missing:
        return Status.SOFT_BLOCK, ErrorClass.TOKEN_MISSING, f"The file lacks: {listed([repr(t) for t in file.missing])}"
    return PASS


def _changed(check: Requirement, facts: Facts) -> Finding:
    if any(not change.ignored for change in facts.changes):
        return PASS
    return (
        Status.SOFT_BLOCK,
        ErrorClass.NO_CHANGE,
        "The workspace is as it was at the start. Ignored files do not count.",
    )


def _unchanged(check: Requirement, facts: Facts) -> Finding:
    def matches(change: Change) -> bool:
        if check.source is Source.CALLER:
            return check.target in change.protected_by
        return fnmatchcase(change.path, check.target) or change.path.startswith(f"{check.target.rstrip('/')}/")

    if touched := [f"{change.path} ({change.kind})" for change in facts.changes if matches(change)]:
        return Status.SOFT_BLOCK, ErrorClass.PROTECTED_CHANGED, f"Put back as they were: {listed(touched)}"
    return PASS


def _plans_command(check: Requirement, facts: Facts) -> Finding:
    if check.command and check.command in facts.fresh:
        return _exit(facts.fresh[check.command])
    advice = "It has not run on the files as they are now. Run exactly this command, by itself, after your last change."
    return Status.SOFT_BLOCK, ErrorClass.NO_FRESH_FACT, advice


def _callers_command(check: Requirement, facts: Facts) -> Finding:
    if check.command and check.command in facts.verified:
        return _exit(facts.verified[check.command])
    return Status.SKIPPED, ErrorClass.NOT_REACHED, ""


def _exit(ended: Exit) -> Finding:
    if ended.error:
        return Status.FAIL, ended.error, ended.output
    if ended.status != 0:
        return Status.SOFT_BLOCK, ErrorClass.EXIT_STATUS, f"Exit status {ended.status}.\n{ended.output}".strip()
    return PASS


def listed(names: Sequence[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(names[:NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


_NEED_SNAPSHOTS = (Kind.WORKSPACE_CHANGED, Kind.UNCHANGED, Kind.COMMAND)
_RULES: dict[Kind, Callable[[Requirement, Facts], Finding]] = {
    Kind.OUTPUT_ONLY: _output,
    Kind.TODO_CONVERGENCE: _todos,
    Kind.FILE_EXISTS: _file,
    Kind.CONTENT_MATCH: _file,
    Kind.WORKSPACE_CHANGED: _changed,
    Kind.UNCHANGED: _unchanged,
    Kind.COMMAND: _plans_command,
}
