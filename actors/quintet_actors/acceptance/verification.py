"""Verifying one claim in a workspace: the cheap checks, then the commands and the suite, then any changed tests."""

from contextlib import suppress

from attrs import evolve

from ..consent import remembering, seek_permission
from ..errors import WorkspaceError
from ..events import Allow, CheckStarted, Deny, TestChangesRequested, words_of
from ..messages import Emit, Verify
from ..ports import Ports
from ..ports.environment import Environment
from ..ports.examiner import Examiner
from ..ports.tool import Access, Effect, Ruling, Verdict
from ..session_link import SessionLink
from ..state.checkpoint import Contract, TaskState, Verifier
from ..state.checks import CheckResult, Command, ErrorClass, Status
from ..state.facts import Exit
from ..state.yardstick import Review, Trial, Trials
from ..text import listed
from .assessment import Assessment, assess
from .comparison import changed_tests, failures, has_tests, never_reached_tests
from .freshness import begin_acting, changed_since, record_command, take_snapshot
from .kinds.by_trials import judge_trials
from .ownership import fingerprint_of, vouched_for
from .suite import Suite, why_unusable
from .trials import Candidate, Subject, TrialRunner

# A formatter among the checks changes files the first time only.
ATTEMPTS = 2
UNSTABLE = "Files kept changing while the checks ran: {}. If a check writes them, name them in .gitignore."


class Verification:
    """One run's commands and suite. `task` is set before each use, and read back after it, also if it was cancelled."""

    task: TaskState

    def __init__(
        self,
        contract: Contract,
        ports: Ports,
        environment: Environment,
        examiner: Examiner,
        link: SessionLink,
        runner: TrialRunner,
    ) -> None:
        self._contract, self._ports, self._environment, self._link = contract, ports, environment, link
        self._files, self._runner = environment.files, runner
        self._suite = Suite(contract, environment, examiner, runner, link.notify)
        self._permitted: set[Command] = set()
        self._last: Assessment | None = None  # if its commands passed

    async def begin(self) -> None:
        """Start the runs on the starting files, but for those that would have to ask first."""
        if not self._contract.verifiers and self._suite.off:
            return
        work = (await self.assess("", quick=True)).work
        for verifier in self._contract.verifiers:
            if await self._runner.runs_tests(verifier.check, work) and not await self._ruling(verifier):
                await self._runner.begin(self._subject(verifier), work)
        if (suite := await self._suite.verifier(work)) and not await self._ruling(suite):
            await self._runner.begin(self._suite.subject(suite), work)

    async def assess(self, answer: str, *, question: bool = False, quick: bool = False) -> Assessment:
        found = await assess(self._environment, self._contract, self.task, answer, question=question, quick=quick)
        self.task = found.task
        return found

    async def verify(self, claim: Verify, found: Assessment) -> Assessment:
        """Run what a claim needs whose cheap checks have passed, and give the facts with the outcome."""
        if not (any(check.verifier for check in found.checks) or (found.has_changes and not self._suite.off)):
            return found
        try:
            if self.task.baseline is None:
                self.task = await begin_acting(self._files, self.task, self._link.notify)
                self.task = await take_snapshot(self._files, self.task, acting=False)
                found = await self.assess(claim.answer)
            elif await self._files.note_patches(self.task.baseline):
                found = await self.assess(claim.answer)
            return await self._reviewed(claim, await self._again(found) or await self._until_stable(claim, found))
        except WorkspaceError as error:
            return found.having(snapshot_error=str(error))

    async def _again(self, found: Assessment) -> Assessment | None:
        """The last outcome, for a claim that is repeated with nothing written since. A failed command runs anew."""
        last = self._last
        if last is None or (last.task.snapshot, last.task.writes) != (self.task.snapshot, self.task.writes):
            return None
        if await self._files.written_since_acting():
            return None
        return found.having(verified=last.facts.verified).with_suite(self._contract, self.task, last.facts.suite)

    async def accept(self, found: Assessment) -> None:
        """Record that the claim passed: its changes are finished, and the tests that it passed become the user's."""
        facts = found.facts
        every = [*facts.verified_trials, *filter(None, [facts.suite])]
        trusted = {
            path
            for trials in every
            for path in vouched_for(trials, reviewed=facts.review in (Review.APPROVED, Review.ALLOWED))
        }
        # A private copy's work may never land, so it vouches for nothing that is in the workspace already.
        finished = [edit for edit in found.edits if edit.own or (every and not self._environment.origin)]
        if finished:
            with suppress(WorkspaceError):  # then a later run merely checks them again
                await self._files.sign_off(finished, [edit for edit in finished if edit.path in trusted])

    async def _until_stable(self, claim: Verify, found: Assessment) -> Assessment:
        """Run the caller's commands and then the suite, and once more if files changed meanwhile."""
        self._last = None
        for _ in range(ATTEMPTS):
            if found.status() not in (Status.PASS, Status.SKIPPED):
                return found  # a cheap check does not pass any more
            began = self.task.snapshot
            verified = await self._run_verifiers(claim, found)
            if verified:
                found = await self.assess(claim.answer)
            if any(trials.now.exit.error for trials in verified.values()):
                return found.having(verified=verified)
            if stale := [command for command in verified if command not in found.facts.fresh]:
                continue
            if not all(map(_passes, verified.values())):
                return found.having(verified=verified)
            suite = await self._run_suite(found)
            judged, found = found.task.snapshot, await self.assess(claim.answer) if suite else found
            if not await changed_since(self._files, self.task, judged):
                self._last = found.having(verified=verified).with_suite(self._contract, self.task, suite)
                return self._last
        why = UNSTABLE.format(listed(await changed_since(self._files, self.task, began)))
        unstable = Trials(now=Trial(Exit(status=None, error=ErrorClass.WORKSPACE_UNSTABLE, output=why)))
        found = found.having(verified=verified | dict.fromkeys(stale, unstable))
        return found.with_suite(self._contract, self.task, None if stale else unstable)

    async def _run_verifiers(self, claim: Verify, found: Assessment) -> dict[Command, Trials]:
        """Run the caller's commands in order, up to the first that does not pass."""
        verified: dict[Command, Trials] = {}
        reusable = found.reusable if found.reusable and not await self._files.written_since_acting() else {}
        for verifier in (check.verifier for check in found.checks if check.verifier):
            command = verifier.check.command
            if command not in reusable:
                reusable = {}  # it may write ignored files, such as the build that a later pass was made on
            verified[command] = trials = await self._try(verifier, claim, found.work, reusable.get(command))
            if not _passes(trials):
                break
        return verified

    async def _try(self, verifier: Verifier, claim: Verify, work: Candidate, passed: Exit | None) -> Trials:
        runner, subject = self._runner, self._subject(verifier)
        if refusal := await self._refusal(verifier):
            return Trials(now=Trial(Exit(status=None, error=ErrorClass.REFUSED, output=refusal)))
        runs_tests, before = await runner.runs_tests(verifier.check, work), self.task.snapshot
        if runs_tests and work.has_edits:
            await runner.begin(subject, work)
        overlapped = runner.is_starting()
        # The model's own run of a test runner has told us nothing but its exit status.
        now = Trial(passed) if passed and not runs_tests else await self._run_here(verifier)
        if overlapped and runs_tests and now.exit.status:
            failed_before = {each.id for each in failures(await runner.start_of(subject, work))}
            if {each.id for each in failures(now)} - failed_before:  # the two may have wanted one port or database
                now = await self._run_here(verifier)
        if self.task.snapshot != before:
            work = (await self.assess(claim.answer)).work
        start = None
        if (runs_tests or now.report) and not now.exit.error:
            start = await runner.start_of(subject, work) if work.has_edits else now
        if start and has_tests(now) and not (has_tests(start) or start.exit.error):
            start = await runner.start_anew(subject, work)
        if now.exit.status != 0:
            return Trials(now=now, start=start)
        if start and never_reached_tests(start) and has_tests(now):
            why = why_unusable(start, verifier.check.timeout)
            await self._link.notify(f"A test that `{verifier.check.command}` now skips would go unnoticed: {why}.")
        return await runner.compare(subject, work, now, start)

    async def _run_here(self, verifier: Verifier) -> Trial:
        command = verifier.check.command
        self.task = await begin_acting(self._files, self.task, self._link.notify)
        await self._link.post(Emit(CheckStarted(target=str(command))))
        trial = await self._runner.here(verifier.check)
        self.task = await record_command(self._files, self._contract, self.task, command, trial.exit, alone=True)
        return trial

    async def _run_suite(self, found: Assessment) -> Trials | None:
        suite, work, trials = self._suite, found.work, None
        if found.has_changes and (verifier := await suite.verifier(work)):
            if refusal := await self._refusal(verifier):
                await suite.give_up(verifier, refusal.rstrip("."))
            elif start := await suite.start(verifier, work):
                await self._link.post(Emit(CheckStarted(target=str(verifier.check.command))))
                trials = await suite.trials(verifier, work, start)
            self.task = evolve(self.task, suite=str(verifier.check.command) if trials else "")
        return trials

    async def _reviewed(self, claim: Verify, found: Assessment) -> Assessment:
        """Settle work that needs its changed tests: it goes back to the model once, and then to the user."""
        unmet = [result for result in found.report() if result.unmet]
        if not any(map(_needs_review, unmet)):
            return found
        if self._contract.allow_test_changes:
            return found.having(review=Review.ALLOWED)
        every = [(trials, False) for trials in found.facts.verified_trials]
        every += [(found.facts.suite, True)] if found.facts.suite else []
        files = tuple(dict.fromkeys(path for trials, _ in every for path in trials.yardstick.moved))
        if (seen := fingerprint_of(found.edits, files)) == self.task.tests_approved:
            return found.having(review=Review.APPROVED)
        if not all(map(_needs_review, unmet)) or (claim.may_repair and not self.task.tests_sent_back):
            self.task = evolve(self.task, tests_sent_back=True)
            return found
        tests = {each.id: None for trials, lenient in every for each in changed_tests(trials, regressions_only=lenient)}
        diff = "".join(dict.fromkeys(trials.yardstick.diff for trials, _ in every))
        ask = TestChangesRequested(request_id=self._ports.new_id(), tests=tuple(tests), files=files, diff=diff)
        if isinstance(answer := await self._link.ask(ask), Allow):
            self.task = evolve(self.task, tests_approved=seen)
            return await self._if_still(claim, found.having(review=Review.APPROVED))
        if claim.may_repair and words_of(answer) and not (isinstance(answer, Deny) and answer.unanswered):
            return found.having(review=Review.REFUSED, review_words=words_of(answer))
        return found.having(review=Review.HELD)

    async def _if_still(self, claim: Verify, found: Assessment) -> Assessment:
        """Keep an approved outcome, unless files changed while the person was deciding. Then the checks run again."""
        now = await self.assess(claim.answer)
        if await changed_since(self._files, self.task, found.task.snapshot):
            return await self.verify(claim, now)
        return found

    def _subject(self, verifier: Verifier) -> Subject:
        verifiers = self._contract.verifiers
        return Subject(check=verifier.check, after=[each.check for each in verifiers[: verifiers.index(verifier)]])

    async def _ruling(self, verifier: Verifier) -> Ruling | None:
        """What the shell rules have against a command, where they apply.

        They do to a suite that nobody named and, without a sandbox, to a command that the workspace itself named.
        """
        command = verifier.check.command
        was_found = verifier not in self._contract.verifiers and self._suite.obeys_shell_rules
        if command in self._permitted or not (
            was_found or (verifier.untrusted and self._environment.sandbox == "none")
        ):
            return None
        ruling = await self._ports.guard.judge("shell", Access("shell", str(command)), Effect.FILES, self.task.grants)
        return None if ruling.verdict is Verdict.ALLOW else ruling

    async def _refusal(self, verifier: Verifier) -> str | None:
        """Why a command may not run, if so. One that needs permission is asked about once in a run."""
        if ruling := await self._ruling(verifier):
            access = Access("shell", str(verifier.check.command))
            consent = await seek_permission(self._link, self._ports, ruling, "check", access)
            if isinstance(consent, str):
                return consent
            self.task = remembering(self.task, ruling, consent)
            self._permitted.add(verifier.check.command)
        return None


def _passes(trials: Trials) -> bool:
    """Whether a command passes, leaving aside the review of any changed tests."""
    return judge_trials(trials, Review.APPROVED, regressions_only=False).status is Status.PASS


def _needs_review(result: CheckResult) -> bool:
    return result.error_class is ErrorClass.TESTS_CHANGED
