"""Running a check in views: on the starting files, beside the model's turns, and with its yardstick as it was."""

from collections.abc import Collection, Sequence

import trio
from attrs import evolve, frozen

from ..errors import WorkspaceError
from ..ports.environment import Environment
from ..ports.examiner import Examiner
from ..state.checks import Check, Command, ErrorClass
from ..state.facts import Exit
from ..state.reports import TestOutcome
from ..state.yardstick import Edit, Replacements, Trial, Trials
from ..text import redacted
from .comparison import ids, report_of
from .freshness import DETAIL_CHARS


@frozen(kw_only=True)
class Subject:
    """A check, and how to run it in a view."""

    check: Check
    after: Sequence[Check] = ()  # the caller's earlier checks, which may build what this one runs
    network: bool = True
    watched: Collection[str] = ()  # files of tests, which the code under test has no business to rewrite
    retries: bool = False  # a test that passed at the start and fails gets one more try


@frozen(kw_only=True)
class Candidate:
    """The files to be judged, and how a model brought them about."""

    snapshot: str
    edits: Sequence[Edit]
    origin: str  # equal for as long as taking the edits back gives the same files

    @property
    def has_edits(self) -> bool:
        return any(not edit.installed for edit in self.edits)


class _StartRun:
    """A run on the starting files, which may still be going on."""

    def __init__(self, origin: str) -> None:
        self.origin, self.scope, self.done = origin, trio.CancelScope(), trio.Event()
        self.trial: Trial | None = None


class TrialRunner:
    """One run's trials. Those on the starting files go on in `nursery`, and are kept until those files change."""

    def __init__(
        self, environment: Environment, examiner: Examiner, secrets: tuple[str, ...], nursery: trio.Nursery
    ) -> None:
        self._environment, self._examiner, self._secrets, self._nursery = environment, examiner, secrets, nursery
        self._starts: dict[Command, _StartRun] = {}
        self._one_at_a_time = trio.StrictFIFOLock()  # two suites of one project may want the same port or database

    async def runs_tests(self, check: Check, work: Candidate) -> bool:
        return (await self._examiner.survey(self._environment, check, work.edits)).runs_tests

    async def begin(self, subject: Subject, work: Candidate) -> None:
        """Start the run on the starting files: those without any unfinished work, and with the old yardstick."""
        if old := self._starts.get(subject.check.command):
            if old.origin == work.origin:
                return
            old.scope.cancel()
        finished = [evolve(edit, now=edit.finished) for edit in work.edits if not edit.installed]
        installed = [edit for edit in work.edits if edit.installed and (edit.trusted or not edit.patched)]
        yardstick = await self._examiner.survey(self._environment, subject.check, [*finished, *installed])
        extra = {**{edit.path: edit.now for edit in finished}, **yardstick.as_it_was}
        self._starts[subject.check.command] = pending = _StartRun(work.origin)
        self._nursery.start_soon(self._run_start, pending, subject, work.snapshot, extra)

    def is_starting(self) -> bool:
        """Whether a run on the starting files is going on."""
        return any(not pending.done.is_set() for pending in self._starts.values())

    async def start_of(self, subject: Subject, work: Candidate) -> Trial | None:
        await self.begin(subject, work)
        pending = self._starts[subject.check.command]
        await pending.done.wait()
        return pending.trial

    async def start_anew(self, subject: Subject, work: Candidate) -> Trial | None:
        """Repeat the run on the starting files, which the model may have spoilt, since dependencies show live."""
        self._starts.pop(subject.check.command).scope.cancel()
        return await self.start_of(subject, work)

    async def _run_start(self, pending: _StartRun, subject: Subject, snapshot: str, extra: Replacements) -> None:
        with pending.scope:
            try:
                async with self._one_at_a_time:
                    pending.trial = await self.in_view(subject, snapshot, extra)
            except WorkspaceError as error:
                pending.trial = Trial(Exit(status=None, error=ErrorClass.SNAPSHOT_FAILED, output=str(error)))
        pending.done.set()

    async def here(self, check: Check) -> Trial:
        return self._shown(await self._examiner.run(self._environment, check))

    async def in_view(self, subject: Subject, snapshot: str, extra: Replacements, start: Trial | None = None) -> Trial:
        examiner, check = self._examiner, subject.check
        async with self._environment.view(snapshot, extra=extra, network=subject.network) as view:
            for earlier in subject.after:
                if (await examiner.survey(view, earlier, ())).builds:
                    await view.commands.verify(earlier)
            before = await examiner.digests(view, subject.watched)
            trial = await examiner.run(view, check, keep_going=True)
            after = await examiner.digests(view, subject.watched)
            trial = evolve(trial, rewrote=tuple(sorted(path for path in before if before[path] != after[path])))
            passed = ids(start, TestOutcome.PASSED)
            failed = [t for t in report_of(trial).tests if t.outcome is TestOutcome.FAILED and t.id in passed]
            if subject.retries and failed:
                again = ids(await examiner.run(view, check, keep_going=True, only=failed), TestOutcome.PASSED)
                trial = _with_flaky(trial, {test.id for test in failed if test.id in again})
        return self._shown(trial)

    async def compare(self, subject: Subject, work: Candidate, now: Trial, start: Trial | None) -> Trials:
        """Complete a passing run's trials: try a planted failure, and run it with the yardstick as it was."""
        environment, check = self._environment, subject.check
        if (report := now.report) and not report.forced and report.complete:
            changed = [edit.path for edit in work.edits]
            forced = await self._examiner.forces_green(environment, work.snapshot, check, report, changed)
            now = evolve(now, report=evolve(report, forced=forced))
        held = {test.file for test in report_of(start or now).tests}
        yardstick = await self._examiner.survey(environment, check, work.edits, held)
        subject = evolve(subject, watched=yardstick.test_files)
        old = await self.in_view(subject, work.snapshot, yardstick.as_it_was, start) if yardstick.as_it_was else None
        yardstick = evolve(yardstick, diff=redacted(yardstick.diff, self._secrets))
        return Trials(now=now, start=start, as_it_was=old, yardstick=yardstick)

    def _shown(self, trial: Trial) -> Trial:
        """The trial without secrets and with its output cut, fit for the model and the store."""

        def shown(text: str) -> str:
            return text and redacted(text, self._secrets)

        if report := trial.report:
            tests = (evolve(test, failure=shown(test.failure)) if test.failure else test for test in report.tests)
            uncollected = (evolve(each, failure=shown(each.failure)) for each in report.uncollected)
            report = evolve(report, tests=tuple(tests), uncollected=tuple(uncollected))
        return evolve(trial, exit=evolve(trial.exit, output=shown(trial.exit.output)[-DETAIL_CHARS:]), report=report)


def _with_flaky(trial: Trial, flaky: set[str]) -> Trial:
    report = report_of(trial)
    tests = (evolve(t, outcome=TestOutcome.PASSED, failure="") if t.id in flaky else t for t in report.tests)
    return evolve(trial, report=evolve(report, tests=tuple(tests)), flaky=tuple(sorted(flaky)))
