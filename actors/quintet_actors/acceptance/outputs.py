"""Telling, by a file's name, what tests and servers write from what a project is made of."""

import re
from fnmatch import fnmatchcase

from ..state.facts import Change, ChangeKind

# Test runners write these anew each time, so one that is neither new nor ignored would never let the checks settle.
_REPORT = re.compile(
    r"(^|/)((htmlcov|lcov-report|test-results)/|\.coverage\.|(clover|coverage|junit)[^/]*\.(json|out|xml)$)"
    r"|(^|/)(lcov\.info|(report|results|test-results)\.xml)$|\.(lcov|log|tsbuildinfo)$"
)
_SOURCE = re.compile(r"\.(py[ic]?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kt|scala|cs|swift|exs?|c|cc|cpp|h|hpp|sh)$")
_STEERING = re.compile(r"\.(py|pth|[cm]?[jt]sx?|rb|go|rs|sh|ini|cfg|toml)$")
_LOG = re.compile(r"(^|[/_.-])(logs?|std(out|err))($|[/_.-])|\.(out|err)$", re.IGNORECASE)
_LOG_FILE = re.compile(r"[^A-Z][^.]*|[^A-Z].*\.txt|.*\.((?i:log|out|err|jsonl|ndjson)|[\d_-]+)")  # so no Makefile
_OUTPUT = re.compile(r"(^|[/_.-])(out|outputs?|te?mp|results?|reports?|logs?|build|artifacts|cache|actual)($|[/_.-])")
_IN_TESTS = re.compile(r"(^|/)(_*tests?_*|specs?|e2e)/")


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def may_steer_tests(path: str) -> bool:
    """Whether a file is a script or settings. A test may leave output in a protected folder, but none of these."""
    return bool(_STEERING.search(path))


def is_report(path: str) -> bool:
    return bool(_REPORT.search(path))


def is_named_as_log(path: str) -> bool:
    """Whether a file is a log by its path and its type. `log.c` and `log/schema.sql` are not."""
    return bool(_LOG.search(path) and _LOG_FILE.fullmatch(path.rpartition("/")[2]))


def is_test_output(change: Change, *, by_a_check: bool = False) -> bool:
    """Whether an ignored file is a test's output: by its name, or by being new or a check's in a folder of tests."""
    endings = [glob.rpartition("/")[2] for glob in change.protected_by]
    named = any(end.strip("*") and fnmatchcase(change.path.rpartition("/")[2], end) for end in endings)
    if not change.ignored or may_steer_tests(change.path) or named:
        return False
    fresh = by_a_check or change.kind is ChangeKind.ADDED
    return bool(_OUTPUT.search(change.path) or (fresh and _IN_TESTS.search(change.path)))
