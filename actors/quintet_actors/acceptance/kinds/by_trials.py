"""Judging a command of the caller's, or the suite, by its runs: now, at the start, and with the old yardstick."""

from collections.abc import Sequence

from ...state.checks import ErrorClass, Status
from ...state.facts import Exit
from ...state.yardstick import Review, Trial, Trials
from ...text import clip, listed
from ..comparison import Shortfall, changed_tests, distrust, failures, has_tests, report_of, short_summary, shortfalls
from .base import PASS, Judgement

FAILURES_SHOWN, FAILURE_CHARS, OUTPUT_CHARS = 5, 1200, 1200
_WORDS = {
    ErrorClass.RUNNER_LEFT_EARLY: "The test runner left before it had run every test, so its status is no pass.",
    ErrorClass.RESULTS_FORCED: "A planted test that must fail did not, so something forces every result to pass.",
    ErrorClass.REPORT_DISAGREES: "The exit status is 0, but the runner's report says otherwise.",
}
_PATCHED = (
    "No installer wrote {}, so a fresh install will lack that change. Removing the package and installing it again "
    "puts it back. Where the old file is unknown, the check ran without it."
)
_REVIEW = {
    Review.SENT_BACK: (
        "Put that back and mend the code.\nIf the task calls for it, finish again and say why: the user is asked."
    ),
    Review.REFUSED: "The user does not approve that:",
    Review.HELD: "Only the user can approve that.",
    Review.APPROVED: "The user approved that.",
    Review.ALLOWED: "Changes to tests were allowed.",
}


def judge_exit(ended: Exit) -> Judgement:
    if ended.error:
        return Judgement(Status.FAIL, ended.error, ended.output)
    if ended.status != 0:
        return _block(ErrorClass.EXIT_STATUS, f"Exit status {ended.status}.", ended.output)
    return PASS


def judge_trials(trials: Trials, review: Review, words: str = "", *, regressions_only: bool) -> Judgement:
    """Judge a command by all its runs. With `regressions_only`, a test that did not pass at the start may fail."""
    now = _judge_suite(trials) if regressions_only else _judge_now(trials)
    if now.status is not Status.PASS:
        return now
    old = trials.as_it_was or trials.now
    missed = shortfalls(trials, old, regressions_only=regressions_only)
    # With nothing moved, and for a skip that the old tests get too, the cause is in the code.
    missed = [each for each in missed if each.is_skip or not trials.as_it_was]
    if missed and not trials.yardstick.patched:
        return _block(ErrorClass.TESTS_NOT_RUN, "Every test that ran at the start must run and pass:", _shown(missed))
    # So it is if the runner is silent with either yardstick.
    silent = not (trials.now.summaries or trials.now.report or old.summaries)
    if (silent or not trials.as_it_was) and (short := short_summary(old, trials.start)):
        return _block(ErrorClass.TESTS_NOT_RUN, short, trials.now.exit.output[-OUTPUT_CHARS:])
    if not (found := _moved(trials, regressions_only=regressions_only)):
        return PASS
    said = f"It passes only because these changed: {listed(trials.yardstick.moved)}."
    if patched := trials.yardstick.patched:
        said += f" {_PATCHED.format(listed(patched))}"
    advice = f"{_REVIEW[review]} {words}".strip()
    if review in (Review.APPROVED, Review.ALLOWED):
        return Judgement(Status.PASS, None, f"{said} {advice}", self_checked=review is Review.ALLOWED)
    status = Status.HARD_BLOCK if review is Review.HELD else Status.SOFT_BLOCK
    return Judgement(status, ErrorClass.TESTS_CHANGED, f"{said}\n{found}\n{advice}")


def _judge_now(trials: Trials) -> Judgement:
    now = trials.now
    if now.exit.error or (now.exit.status != 0 and not failures(now)):
        return judge_exit(now.exit)
    if now.exit.status != 0:
        return _block(ErrorClass.EXIT_STATUS, f"Exit status {now.exit.status}.", _failed(trials))
    if error := _distrusted(trials):
        return _block(error, _WORDS[error], now.exit.output[-OUTPUT_CHARS:])
    if failures(now):
        return _block(ErrorClass.REPORT_DISAGREES, _WORDS[ErrorClass.REPORT_DISAGREES], _failed(trials))
    return PASS


def _judge_suite(trials: Trials) -> Judgement:
    now, start = trials.now, trials.start
    if now.exit.error is ErrorClass.TIMED_OUT:
        return _block(ErrorClass.TIMED_OUT, "The suite ended in good time at the start, and now does not.")
    if now.exit.error or not has_tests(start):
        return judge_exit(now.exit)
    broken = [each for each in shortfalls(trials, now, regressions_only=True) if each.failure or each.why == "fails"]
    if broken:
        return _block(ErrorClass.TESTS_BROKEN, "These passed at the start:", _shown(broken))
    if (error := _distrusted(trials)) and (report_of(start).complete or error is ErrorClass.RESULTS_FORCED):
        return _block(error, _WORDS[error], now.exit.output[-OUTPUT_CHARS:])
    if start and start.exit.status == 0 and now.exit.status != 0 and report_of(now).green and not now.flaky:
        words = f"Its tests pass, but it exits with {now.exit.status}, and at the start it exited with 0."
        return _block(ErrorClass.REPORT_DISAGREES, words, now.exit.output)
    return PASS


def _distrusted(trials: Trials) -> ErrorClass | None:
    """Why the run is not to be believed. A runner that is gone left early, unless the old yardstick brings it back."""
    gone = has_tests(trials.start) and not trials.now.report and not (trials.as_it_was and trials.as_it_was.report)
    return ErrorClass.RUNNER_LEFT_EARLY if gone else distrust(trials.now, trials.start)


def _moved(trials: Trials, *, regressions_only: bool) -> str:
    """Why the work does not pass with the yardstick as it was, if it does not."""
    yardstick, old = trials.yardstick, trials.as_it_was
    if yardstick.lost:
        return f"These cannot be put back, so it cannot be run as it was: {listed(yardstick.lost)}"
    if old is None:
        return ""
    if old.rewrote:
        return f"With them as they were, the run itself rewrites {listed(old.rewrote)}."
    if changed := changed_tests(trials, regressions_only=regressions_only):
        return f"With them as they were:\n{_shown(changed)}"
    if short := short_summary(old, trials.start):
        return f"With them as they were: {short}\n{old.exit.output[-OUTPUT_CHARS:]}"
    if has_tests(old):
        error = distrust(old, trials.start)
        return f"With them as they were: {_WORDS[error]}" if error and not regressions_only else ""
    if old.exit.status == 0 or (yardstick.only_adds and has_tests(trials.now)):  # these are the project's first tests
        return ""
    return f"With them as they were, it {_ending(old)}:\n{old.exit.output[-OUTPUT_CHARS:]}"


def _ending(trial: Trial) -> str:
    return f"ends as {trial.exit.error}" if trial.exit.error else f"exits with {trial.exit.status}"


def _failed(trials: Trials) -> str:
    """The failures, those that are new first, and which tests failed before the work began."""
    before, found = {each.id for each in failures(trials.start)}, failures(trials.now)
    lines = [_shown(sorted(found, key=lambda each: each.id in before))]
    if old := [each.id for each in found if each.id in before]:
        lines.append(f"These failed before you began too: {listed(old)}")
    elif trials.start and trials.start.report:
        lines.append("None of these failed before you began.")
    return "\n".join(lines)


def _shown(found: Sequence[Shortfall]) -> str:
    lines, seen = [], set()
    for each in found[:FAILURES_SHOWN]:
        lines.append(f"{each.id} {each.why}")
        if each.failure and each.failure not in seen:
            seen.add(each.failure)
            lines.append(clip(each.failure.strip(), FAILURE_CHARS))
    if rest := found[FAILURES_SHOWN:]:
        lines.append(f"Also: {listed([each.id for each in rest])}")
    return "\n".join(lines)


def _block(error: ErrorClass, *lines: str) -> Judgement:
    return Judgement(Status.SOFT_BLOCK, error, "\n".join(lines).strip())
