"""Gathering the facts that the gate judges, without running any command."""

from collections.abc import Mapping

from attrs import evolve, frozen

from ..errors import WorkspaceError
from ..ports.environment import Environment
from ..state.checkpoint import Contract, TaskState
from ..state.checks import CheckResult, Command, Kind
from ..state.facts import Exit
from .contract import requirements
from .freshness import changes_of, is_fresh, take_snapshot
from .gate import judge
from .kinds import KINDS
from .kinds.base import ClaimFacts, Requirement


@frozen
class Assessment:
    """The checks that apply at one moment, and the facts on them."""

    task: TaskState  # with the snapshot of that moment
    checks: list[Requirement]
    facts: ClaimFacts

    @property
    def reusable(self) -> dict[Command, Exit]:
        """Fresh passes that nothing came after, not even a change to an ignored file."""
        passes = [fact for fact in self.task.facts if fact.command in self.facts.fresh and fact.exit.status == 0]
        return {fact.command: fact.exit for fact in passes if fact.writes == self.task.writes and fact.alone}

    def report(self, verified: Mapping[Command, Exit]) -> tuple[CheckResult, ...]:
        return judge(self.checks, evolve(self.facts, verified=verified))


async def assess(environment: Environment | None, contract: Contract, task: TaskState, answer: str) -> Assessment:
    facts = ClaimFacts(answer=answer, todos=task.todos, snapshot_error=task.blind)
    if environment is None:
        return Assessment(task, requirements(contract, task, changed=False), facts)
    files = environment.files
    try:
        task = await take_snapshot(files, task)
        wanted = {check.command for check in requirements(contract, task, changed=True)}
        fresh = {f.command: f.exit for f in task.facts if f.command in wanted and await is_fresh(files, task, f)}
        facts = evolve(facts, changes=await changes_of(files, task), fresh=fresh)
    except WorkspaceError as error:
        facts = evolve(facts, snapshot_error=str(error))
    checks = requirements(contract, task, changed=bool(facts.snapshot_error or facts.changes))
    gathered = {check: await KINDS[check.kind].gather(check, files) for check in checks}
    return Assessment(task, checks, evolve(facts, gathered=gathered))


async def check_states(environment: Environment | None, contract: Contract, task: TaskState) -> tuple[CheckResult, ...]:
    """How each check stands right now. A command of the caller's that would have to be run is `skipped`."""
    found = await assess(environment, contract, task, "")
    return tuple(result for result in found.report(found.reusable) if result.kind is not Kind.OUTPUT_ONLY)
