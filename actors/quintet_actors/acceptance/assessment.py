"""Gathering the facts that the gate judges, without running any command."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from ..errors import WorkspaceError
from ..ports.environment import Environment
from ..state.checkpoint import Contract, TaskState
from ..state.checks import CheckResult, Command, Kind, Status
from ..state.facts import Exit
from ..state.result import Tests
from ..state.yardstick import Edit, Trial, Trials
from .comparison import combined, evidence
from .contract import requirements
from .freshness import changes_of, is_fresh, others_changes, take_snapshot
from .gate import judge, worst
from .kinds import KINDS
from .kinds.base import ClaimFacts, Requirement
from .ownership import leftovers
from .trials import Candidate


@frozen
class Assessment:
    """The checks that apply at one moment, and the facts on them."""

    task: TaskState  # with the snapshot of that moment
    checks: list[Requirement]
    facts: ClaimFacts
    disturbed: bool = False  # someone else has changed files since the baseline

    @property
    def edits(self) -> Sequence[Edit]:
        return self.facts.edits

    @property
    def has_changes(self) -> bool:
        return bool(self.facts.snapshot_error or self.facts.changes or self.facts.leftovers)

    @property
    def work(self) -> Candidate:
        if not (self.task.baseline and self.task.snapshot):
            raise WorkspaceError(self.facts.snapshot_error or "The workspace has not been recorded.")
        origin = self.task.snapshot if self.disturbed else self.task.baseline
        return Candidate(snapshot=self.task.snapshot, edits=self.edits, origin=origin)

    @property
    def reusable(self) -> dict[Command, Exit]:
        """Fresh passes after which the run has written nothing, not even an ignored file."""
        passes = [fact for fact in self.task.facts if fact.command in self.facts.fresh and fact.exit.status == 0]
        return {fact.command: fact.exit for fact in passes if fact.writes == self.task.writes and fact.alone}

    @property
    def tests(self) -> Tests | None:
        suite = evidence(self.facts.suite, regressions_only=True) if self.facts.suite else None
        return combined([*(evidence(trials, regressions_only=False) for trials in self.facts.verified_trials), suite])

    def having(self, **facts: Any) -> "Assessment":
        return evolve(self, facts=evolve(self.facts, **facts))

    def with_checks(self, checks: Iterable[Requirement], gathered: Mapping[Requirement, Any]) -> "Assessment":
        """The same with further checks at its end, and what was gathered for them."""
        return evolve(self.having(gathered={**self.facts.gathered, **gathered}), checks=[*self.checks, *checks])

    def with_suite(self, contract: Contract, task: TaskState, trials: Trials | None) -> "Assessment":
        """The same, now that the suite has run or has turned out to be of no use."""
        suite = KINDS[Kind.SUITE].required(contract, task) if trials else ()
        checks = [*(check for check in self.checks if check.kind is not Kind.SUITE), *suite]
        return evolve(self.having(suite=trials), checks=checks)

    def report(self) -> tuple[CheckResult, ...]:
        return judge(self.checks, self.facts)

    def status(self) -> Status:
        """The worst status in the report."""
        return worst(self.report())


async def assess(
    environment: Environment | None,
    contract: Contract,
    task: TaskState,
    answer: str,
    *,
    question: bool = False,
    own_only: bool = False,
    quick: bool = False,
) -> Assessment:
    """With `question`, a run that changed nothing does not answer for earlier ones. With `own_only`, none does.

    A `quick` one is not for judging a claim.
    """
    facts, disturbed = ClaimFacts(answer=answer, todos=task.todos, snapshot_error=task.blind), False
    if environment is None:
        return Assessment(task, requirements(contract, task, changed=False), facts)
    files = environment.files
    try:
        task = await take_snapshot(files, task, quick=quick)
        wanted = {check.command for check in requirements(contract, task, changed=True)}
        fresh = {f.command: f.exit for f in task.facts if f.command in wanted and await is_fresh(files, task, f)}
        facts = evolve(facts, changes=await changes_of(files, task), fresh=fresh)
        optional = contract.conversation or all(verifier.if_changed for verifier in contract.verifiers)
        question = question and optional and not facts.changes
        if not (own_only or question):
            edits = await files.edits(task.baseline, task.snapshot)
            facts = evolve(facts, edits=edits, leftovers=leftovers(edits, task))
            disturbed = bool(await others_changes(files, task, {edit.path for edit in edits}))
    except WorkspaceError as error:
        facts, question = evolve(facts, snapshot_error=str(error)), False
    changed = bool(facts.snapshot_error or facts.changes or facts.leftovers)
    checks = requirements(contract, task, changed=changed, question=question)
    gathered = {check: await KINDS[check.kind].gather(check, files) for check in checks}
    return Assessment(task, checks, evolve(facts, gathered=gathered), disturbed)


async def check_states(environment: Environment | None, contract: Contract, task: TaskState) -> tuple[CheckResult, ...]:
    """How each check stands right now. A command of the caller's that would have to be run is `skipped`."""
    found = await assess(environment, contract, task, "", own_only=True)
    found = found.having(verified={command: Trials(now=Trial(ended)) for command, ended in found.reusable.items()})
    return tuple(result for result in found.report() if result.kind is not Kind.OUTPUT_ONLY)
