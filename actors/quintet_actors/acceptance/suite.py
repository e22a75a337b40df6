"""The suite: the command by which a run with no check of the caller's is held to "no regressions"."""

from attrs import evolve

from ..ports.environment import Environment
from ..ports.examiner import Examiner
from ..ports.files import Notify
from ..state.checkpoint import Contract, Verifier
from ..state.checks import ErrorClass
from ..state.reports import TestOutcome
from ..state.yardstick import Trial, Trials
from .comparison import ids, report_of
from .trials import Candidate, Subject, TrialRunner

# A suite that nobody named must not hold up a run for long. Once it has kept to that, it gets some slack.
FOUND_SECONDS, SLACK = 60, 3
_ADVICE = "Name a better command with --suite CMD, or say --suite off."


class Suite:
    """One run's suite. It is `off` once it has turned out that there is none that works."""

    def __init__(
        self, contract: Contract, environment: Environment, examiner: Examiner, runner: TrialRunner, notify: Notify
    ) -> None:
        self._environment, self._examiner, self._runner, self._notify = environment, examiner, runner, notify
        self._verifier, self._named = contract.suite, contract.suite is not None
        self.off = not (
            self._named or (contract.find_suite and not contract.verifiers and environment.sandbox != "none")
        )

    @property
    def obeys_shell_rules(self) -> bool:
        return not self._named

    async def verifier(self, work: Candidate) -> Verifier | None:
        if not (self.off or self._verifier):
            if check := await self._examiner.find_suite(self._environment, work.snapshot, work.edits):
                self._verifier = Verifier(check=evolve(check, timeout=FOUND_SECONDS), untrusted=True)
                await self._notify(f"With no check given, no test that passes in `{check.command}` may break.")
            self.off = check is None
        return None if self.off else self._verifier

    def subject(self, verifier: Verifier) -> Subject:
        return Subject(check=verifier.check, network=self._named, retries=True)

    async def give_up(self, verifier: Verifier, why: str) -> None:
        self.off = True
        await self._notify(f"Going on without the suite `{verifier.check.command}`: {why}. {_ADVICE}")

    async def start(self, verifier: Verifier, work: Candidate) -> Trial | None:
        """The suite's run on the starting files. If that shows it to be of no use, give it up and return None."""
        start = await self._runner.start_of(self.subject(verifier), work)
        if start and (why := why_unusable(start, verifier.check.timeout)):
            await self.give_up(verifier, why)
        return None if self.off else start

    async def trials(self, verifier: Verifier, work: Candidate, start: Trial) -> Trials | None:
        subject = self.subject(verifier)
        if not self._named:
            subject = evolve(subject, check=evolve(subject.check, timeout=FOUND_SECONDS * SLACK))
        now = await self._runner.in_view(subject, work.snapshot, {}, start)
        if start.report and not (ids(start, TestOutcome.PASSED) or ids(now, TestOutcome.PASSED)):
            await self.give_up(verifier, "none of its tests passes, before the work or after it")
            return None
        return await self._runner.compare(subject, work, now, start)


def why_unusable(start: Trial, seconds: float) -> str:
    """Why no later run can be compared with this one on the starting files, if none can."""
    if start.exit.error is ErrorClass.TIMED_OUT:
        return f"it takes over {seconds:g} seconds"
    if ids(start, TestOutcome.PASSED, TestOutcome.FAILED) or (start.exit.status == 0 and not start.report):
        return ""
    said = next((each.failure for each in report_of(start).uncollected), start.exit.output).strip().splitlines()
    said = [line for line in said if line.strip() and not (line[0] == "[" and line[-1] == "]")] or said  # less notes
    return "it runs no test on the starting files" + (f" ({said[-1].strip()[:200]})" if said else "")
