"""What the front ends call checks and verdicts, each with a colour for those that have colours."""

from collections.abc import Iterator, Sequence

from quintet import CheckResult, Kind, Result, Source, Status, StopReason, Tests, check_label
from quintet.events import TestChangesRequested

from ...util.labels import COLOURS, label_of
from .sanitize import exact, one_line

STATUSES = {
    Status.PASS: ("✓ pass", "green"),
    Status.SKIPPED: ("- not run", "dim"),
    Status.SOFT_BLOCK: ("✗ fail", "red"),
    Status.HARD_BLOCK: ("! blocked", "yellow"),
    Status.FAIL: ("✗ error", "red"),
}
SOURCES = {Source.CALLER: "you", Source.PLAN: "its plan", Source.TODO: "its todos"}
# The option that raises each limit, for front ends that a command line starts.
LIMIT_FLAGS = {
    StopReason.BUDGET_HARD_TURN: "--max-turns",
    StopReason.BUDGET_WALL_TIME: "--max-seconds",
    StopReason.BUDGET_TOOL_CALLS: "--max-tool-calls",
    StopReason.BUDGET_ESTIMATED_PROMPT: "--context-window",
    StopReason.BUDGET_OBSERVED_TOKENS: "--max-tokens",
    StopReason.BUDGET_COST: "--max-cost",
}
NAMES_SHOWN, TESTS_SHOWN = 40, 8
_TEST_LISTS = {
    "fixed": "Tests fixed",
    "broken": "Tests broken",
    "added": "Tests added",
    "changed": "Tests changed",
    "removed": "Tests removed, which still pass",
    "still_failing": "Still failing",
    "flaky": "Flaky",
}
_JUDGED = frozenset({StopReason.COMPLETED, StopReason.ACCEPTANCE_FAILED, StopReason.ACCEPTANCE_BLOCKED})


def verdict_of(result: Result) -> tuple[str, str, str]:
    """A label, its colour, and a sentence."""
    label = label_of(result)
    return label, COLOURS[label], "" if result.reason is StopReason.USER_INTERRUPT else one_line(result.message)


def name_of(check: CheckResult) -> str:
    return check_label(check.kind, exact(check.target))


def worth_showing(checks: Sequence[CheckResult]) -> list[CheckResult]:
    """The checks to show. A passed check that there is an answer is left out, since it proves nothing."""
    return [check for check in checks if check.kind is not Kind.OUTPUT_ONLY or check.status is not Status.PASS]


def heading_of(result: Result) -> str:
    """The heading of its table of checks."""
    return "Check" if result.reason in _JUDGED else "Check, at the last claim"


def lists_of(result: Result) -> Iterator[tuple[str, Sequence[str], str]]:
    """A title, the first names, and words for the rest."""
    tests = [(title, getattr(result.tests, name, ()), TESTS_SHOWN) for name, title in _TEST_LISTS.items()]
    files = [("Changed", result.changed_files, NAMES_SHOWN), ("Dropped checks", result.dropped_checks, NAMES_SHOWN)]
    for title, names, most in (*tests, *files):
        if names:
            yield title, names[:most], f" and {more:,} more" if (more := len(names[most:])) else ""


def tally_of(tests: Tests) -> str:
    """The counts of tests, such as "41 passed, 2 fixed, 1 still failing"."""
    counts = [f"{len(ids):,} {name.replace('_', ' ')}" for name in _TEST_LISTS if (ids := getattr(tests, name))]
    return ", ".join([f"{tests.passed:,} passed", *counts])


def what_changed(ask: TestChangesRequested) -> str:
    """Why the person is asked about changed tests."""
    names = ask.tests or ask.files
    shown = ", ".join(names[:TESTS_SHOWN]) + (f" and {more:,} more" if (more := len(names[TESTS_SHOWN:])) else "")
    if ask.tests:
        return f"The work passes only with its changes to the tests. These do not pass as they were: {shown}"
    return f"The work passes only with its changes to what checks it: {shown}"


def rounded(number: int) -> str:
    return f"{number / 1e6:.1f}M" if number >= 999_950 else f"{number / 1e3:.1f}k" if number >= 1000 else str(number)


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"
