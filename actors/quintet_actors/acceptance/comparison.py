"""The rules that compare a check's runs test by test. They are pure."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from attrs import asdict, frozen

from ..state.checks import ErrorClass
from ..state.reports import TestOutcome, TestReport, TestResult
from ..state.result import Tests
from ..state.yardstick import Trial, Trials

# The lists are saved with every checkpoint.
MAX_LISTED = 2000
_NO_REPORT = TestReport(runners=())
_RAN = (TestOutcome.PASSED, TestOutcome.FAILED)
_PARAMETERS = re.compile(r"\[.*\]$|0x[0-9a-f]+|\(line \d+\)", re.DOTALL)
_WHY = {
    TestOutcome.FAILED: "fails",
    TestOutcome.SKIPPED: "is skipped",
    TestOutcome.EXPECTED_FAILURE: "is expected to fail",
}
MISSING, NOT_LOADED = "did not run", "cannot be loaded"


@frozen
class Shortfall:
    """A test, or a file of tests, that should pass and does not."""

    id: str
    why: str
    failure: str = ""

    @property
    def is_skip(self) -> bool:
        return self.why in (_WHY[TestOutcome.SKIPPED], _WHY[TestOutcome.EXPECTED_FAILURE])


def report_of(trial: Trial | None) -> TestReport:
    return (trial and trial.report) or _NO_REPORT


def has_tests(trial: Trial | None) -> bool:
    return bool(report_of(trial).tests or report_of(trial).uncollected)


def never_reached_tests(trial: Trial) -> bool:
    """Whether it failed before any runner reported, so that nobody knows which tests there were."""
    return trial.exit.status != 0 and not has_tests(trial) and not (trial.report and trial.report.complete)


def ids(trial: Trial | None, *outcomes: TestOutcome) -> dict[str, None]:
    """The tests with one of these outcomes, or all, in order."""
    return {test.id: None for test in report_of(trial).tests if not outcomes or test.outcome in outcomes}


def failures(trial: Trial | None) -> list[Shortfall]:
    report = report_of(trial)
    failed = [test for test in report.tests if test.outcome is TestOutcome.FAILED]
    return [
        *(Shortfall(each.path, NOT_LOADED, each.failure) for each in report.uncollected),
        *(Shortfall(test.id, _WHY[test.outcome], test.failure) for test in failed),
    ]


def distrust(trial: Trial, start: Trial | None) -> ErrorClass | None:
    """Why a run's report is not to be believed, whatever it says."""
    if trial.report and trial.report.forced and not report_of(start).forced:
        return ErrorClass.RESULTS_FORCED
    return ErrorClass.RUNNER_LEFT_EARLY if trial.report and not trial.report.complete else None


def short_summary(trial: Trial, start: Trial | None) -> str:
    """How a run falls short of the start, by the closing summaries of the runners that gave no report."""
    if start is None or not report_of(start).green:  # a failed test's output may quote a runner that it started
        return ""
    now = {summary.runner: summary for summary in trial.summaries}
    for was in start.summaries:
        if not was.ran or was.runner in (*report_of(start).runners, *report_of(trial).runners):
            continue
        if (summary := now.get(was.runner)) is None:
            return f"The runner left early: {was.runner} gave its results at the start, and now prints no summary."
        if summary.ran < was.ran:
            return f"Every test that ran at the start must run: {was.runner} counted {was.ran}, and now {summary.ran}."
        if summary.failed and trial.exit.status == 0 and not (was.failed and start.exit.status == 0):
            return f"The exit status is 0, but the closing summary of {was.runner} says that tests failed."
    return ""


def shortfalls(trials: Trials, trial: Trial, *, regressions_only: bool) -> list[Shortfall]:
    """What keeps a run from passing: failures, and tests that ran at the start and now do not."""
    start, report = report_of(trials.start), report_of(trial)
    owed = [t for t in start.tests if t.outcome is TestOutcome.PASSED or (t.outcome in _RAN and not regressions_only)]
    found = {} if regressions_only else {each.id: each for each in failures(trial)}
    now = {test.id: test for test in report.tests}
    for test in _unexplained(owed, start.tests, report.tests):
        if result := now.get(test.id):
            found[test.id] = Shortfall(test.id, _WHY[result.outcome], result.failure)
        else:
            cause = next((each.failure for each in report.uncollected if each.holds(test)), "")
            found[test.id] = Shortfall(test.id, NOT_LOADED if cause else MISSING, cause)
    for file in () if regressions_only else start.uncollected:
        tests = [test for test in report.tests if file.holds(test)]
        if not any(test.outcome in _RAN for test in tests):
            found.setdefault(file.path, Shortfall(file.path, _WHY[tests[0].outcome] if tests else MISSING))
        # Nobody saw how these stood before, but a skip that the new code raises was not there.
        skipped = (test for test in tests if test.outcome not in _RAN and test.raised_in in trials.yardstick.code)
        found.update({test.id: Shortfall(test.id, _WHY[test.outcome]) for test in skipped})
    return list(found.values())


def _unexplained(
    owed: Sequence[TestResult], start: Sequence[TestResult], now: Sequence[TestResult]
) -> list[TestResult]:
    """The owed tests that do not pass now, less those that pass under another id.

    An id changes with a parameter such as an address or a time, and with the module of a test in a source file.
    """
    before, outcomes = {test.id for test in start}, {test.id: test.outcome for test in now}
    renamed = Counter(_leaf(test) for test in now if test.id not in before and test.outcome is TestOutcome.PASSED)
    left = []
    for test in owed:
        if test.id not in outcomes and renamed[_leaf(test)] > 0:
            renamed[_leaf(test)] -= 1
        elif outcomes.get(test.id) is not TestOutcome.PASSED:
            left.append(test)
    return left


def _leaf(test: TestResult) -> str:
    return _PARAMETERS.sub("", test.name).rpartition("::")[2]


def changed_tests(trials: Trials, *, regressions_only: bool) -> list[Shortfall]:
    """The tests that were there, and do not pass with the yardstick as it was, though they do not fail now."""
    if trials.as_it_was is None:
        return []
    failing = {each.id for each in failures(trials.now)}
    old = shortfalls(trials, trials.as_it_was, regressions_only=regressions_only)
    return [each for each in old if each.id not in failing]


def evidence(trials: Trials, *, regressions_only: bool) -> Tests | None:
    start, now, old = trials.start, trials.now, trials.as_it_was
    if not (has_tests(start) or has_tests(now)):
        return None
    passing, passed, failing = ids(now, TestOutcome.PASSED), ids(start, TestOutcome.PASSED), failures(now)
    changed = {each.id: None for each in changed_tests(trials, regressions_only=regressions_only)}
    # A file that could not be loaded had tests, whose names show only now.
    loaded = report_of(old or now).tests
    failed = {each.id for each in failures(start)}
    failed |= {test.id for file in report_of(start).uncollected for test in loaded if file.holds(test)}
    known, ran, old_passing = {*ids(start), *failed}, ids(now, *_RAN), ids(old, TestOutcome.PASSED)
    weakened = {each.id: None for each in failures(old) if each.id in passing}
    cut_short = now.exit.status != 0 and not regressions_only  # it may have stopped at its first failure
    gone = {each.id for each in shortfalls(trials, now, regressions_only=True) if not (old or cut_short)}
    broken = gone | {each.id for each in failing}
    broken |= {t.id for file in report_of(now).uncollected for t in report_of(start).tests if file.holds(t)}
    return Tests(
        passed=len(passing),
        fixed=_listed(id for id in passing if id in failed and id not in changed and id not in weakened),
        broken=_listed(id for id in passed if id in broken),
        added=_listed(id for id in ids(now) if start and not never_reached_tests(start) and id not in known),
        changed=_listed([*changed, *weakened]),
        removed=_listed(id for id in ids(start, *_RAN) if id not in ran and id in old_passing),
        still_failing=_listed(each.id for each in failing if each.id in failed),
        flaky=_listed([*now.flaky, *(old.flaky if old else ())]),
    )


def combined(each: Iterable[Tests | None]) -> Tests | None:
    """The evidence of several checks as one."""
    if not (found := [asdict(tests) for tests in each if tests]):
        return None
    lists = {name: _listed(id for tests in found for id in tests[name]) for name in found[0] if name != "passed"}
    return Tests(passed=sum(tests["passed"] for tests in found), **lists)


def _listed(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))[:MAX_LISTED]
