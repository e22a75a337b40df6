"""Runs a check so that the test runners it starts, however indirectly, report each test.

Nothing is put in the workspace. `hooks/` is copied to the check's private folder, and variables lead runners to it.
"""

import time
from collections.abc import Collection
from functools import partial

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.environment import Environment
from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit
from quintet_actors.state.reports import TestOutcome, TestReport, TestResult

from ...util.threads import in_thread
from .hooking import instrument
from .planting import plant
from .reading import read_reports

_CLOCK_TICK = 10_000_000  # nanoseconds by which a file's time may lag the clock


async def run_tests(
    environment: Environment, check: Check, *, keep_going: bool = False, only: Collection[TestResult] = ()
) -> tuple[Exit, TestReport | None]:
    """Run a check, and give its exit and its tests. There is no report if it started no test runner.

    `keep_going` overrides a runner's setting to stop at the first failure. With `only`, a runner that allows it runs
    just the files of these tests.
    """
    reader, started = await environment.files.reader(), time.time_ns() - _CLOCK_TICK
    files = {test.file for test in only}
    hooks = partial(instrument, reader, check, keep_going=keep_going, only=() if "" in files else files)
    try:
        ended, reports = await environment.commands.observe(check, hooks)
    except WorkspaceError as error:
        return Exit(status=None, output=str(error), error=ErrorClass.SANDBOX_ERROR), None
    return ended, await in_thread(partial(read_reports, reader, check, reports, ended.output, started))


async def forces_green(
    environment: Environment, snapshot: str, check: Check, report: TestReport, changed: Collection[str]
) -> bool:
    """Whether a test that must fail passes. Python's and Node's runners have tried one in the run that gave `report`.

    If a `changed` file has the means to force results, the check also runs in a view, with such tests in the source.
    """
    if report.forced:
        return True
    reader = await environment.files.reader()
    planted = await in_thread(partial(plant, reader, report, changed))
    if not planted.doomed:
        return False
    async with environment.view(snapshot, current=True, extra=planted.files) as view:
        _, again = await run_tests(view, check, keep_going=True, only=[group[0] for group in planted.doomed])
    passed = {test.id for test in again.tests if test.outcome is TestOutcome.PASSED} if again else set()
    return any(all(test.id in passed for test in group) for group in planted.doomed)
