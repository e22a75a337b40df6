"""Reads the closing summaries that runners print. There is no more of one that a script kept from its hook."""

import re
from collections import Counter

from quintet_actors.state.yardstick import Summary

_PATTERNS = {
    runner: re.compile(pattern, re.MULTILINE)
    for runner, pattern in {
        "unittest": r"^Ran \d+ tests? in [\d.]+s\n+(?:OK|FAILED|NO TESTS RAN).*",
        "pytest": r"^(?:=+ )?(?:\d+ [a-z ]+, )*\d+ (?:passed|failed|skipped|errors?|x\w+|warnings?|deselected"
        r"|subtests \w+|rerun) in [\d.]+s\b",
        "jest": r"^Tests: +.*\d total$",
        "vitest": r"^ +Tests  \d+ .*\(\d+\)$",
        "mocha": r"^ +\d+ passing \(\w+\)(?:\n +\d+ (?:pending|failing))*",
        "node:test": r"^[#\u2139] pass \d+\n[#\u2139] fail \d+",
    }.items()
}
_COUNT = re.compile(r"\b(\d+) (pass|fail|error)|\b(Ran|pass|fail|skipped|expected failures)[ =](\d+)")
# With these in the output, a runner has counted more failures than tests that failed.
_NOT_TESTS = re.compile(r'SUBFAIL|"after \w+" hook')
_LOADING_FAILED = re.compile(r'^  File ".*/unittest/main\.py", line \d+, in (?:parseArgs|createTests)$', re.MULTILINE)


def read(output: str) -> tuple[Summary, ...]:
    """One for each kind of runner: the tests of its runs up to the first that failed, and whether the last failed."""
    found = {}
    for runner, pattern in _PATTERNS.items():
        if each := [_one(runner, text, output) for text in pattern.findall(output)]:
            counted = next((at + 1 for at, summary in enumerate(each) if summary.failed), None)  # a retry may follow
            found[runner] = Summary(runner, sum(summary.ran for summary in each[:counted]), each[-1].failed)
    if "unittest" not in found and _LOADING_FAILED.search(output):  # it gives up on a syntax error
        found["unittest"] = Summary("unittest", 1, True)
    return tuple(found.values())


def _one(runner: str, text: str, output: str) -> Summary:
    count = Counter({word or label: int(before or after) for before, word, label, after in _COUNT.findall(text)})
    if runner == "unittest":
        return Summary(runner, max(count["Ran"] - count["skipped"] - count["expected failures"], 0), "FAILED" in text)
    failed = bool(count["fail"] or count["error"])
    ran = count["pass"] + (0 if failed and _NOT_TESTS.search(output) else count["fail"])
    return Summary(runner, max(ran, int(failed)), failed)
