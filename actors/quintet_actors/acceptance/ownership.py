"""When a model's change becomes the user's. Until it does, every later run is judged against what was there before."""

from collections.abc import Iterable, Sequence

from ..state.checkpoint import TaskState
from ..state.yardstick import Edit, Trials
from ..text import fingerprint
from .comparison import changed_tests, distrust, report_of
from .freshness import is_log
from .outputs import may_steer_tests


def leftovers(edits: Iterable[Edit], task: TaskState) -> list[Edit]:
    """What earlier runs changed and did not finish: they were rejected, stopped or killed."""
    return [
        edit
        for edit in edits
        if edit.unfinished
        and not (edit.own or edit.installed or edit.path in task.leavings or is_log(edit.path, task))
        and (not edit.ignored or (edit.protected_by and may_steer_tests(edit.path)))
    ]


def vouched_for(trials: Trials, *, reviewed: bool) -> set[str]:
    """The moved files that a passing check makes the user's: all if they were `reviewed`, else those that it tried."""
    yardstick, old = trials.yardstick, trials.as_it_was
    if reviewed:
        return set(yardstick.moved)
    # A suite also passes when a test that failed at the start was weakened.
    if old is None or changed_tests(trials, regressions_only=False) or distrust(old, trials.start):
        return set()
    ran = {test.file for test in report_of(old).tests}
    untried = {path for path in yardstick.test_files if ran.isdisjoint(("", path, path.rpartition("/")[0] or "."))}
    return set(yardstick.moved) - untried - set(yardstick.patched)  # another check may need a patch


def fingerprint_of(edits: Sequence[Edit], paths: Iterable[str]) -> str:
    """A digest of these files as the edits leave them."""
    wanted = set(paths)
    return fingerprint(ascii([(edit.path, edit.now) for edit in edits if edit.path in wanted]))
