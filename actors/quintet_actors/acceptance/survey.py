"""Gathering the facts for the gate, without running anything."""

from attrs import evolve, frozen

from ..errors import WorkspaceError
from ..ports.environment import Environment
from ..state.checkpoint import Contract, RunSpec, TaskState
from ..state.checks import CheckResult, Command, Kind
from ..state.facts import Exit
from .contract import Requirement, requirements
from .freshness import changes_of, is_fresh, look
from .gate import Facts, judge


@frozen
class Survey:
    work: TaskState
    checks: list[Requirement]
    facts: Facts

    @property
    def reusable(self) -> dict[Command, Exit]:
        """Fresh passes that nothing came after, not even a change to an ignored file."""
        return {
            fact.command: fact.exit
            for fact in self.work.facts
            if fact.command in self.facts.fresh
            and fact.exit.status == 0
            and fact.writes == self.work.writes
            and fact.alone
        }

    def report(self, verified: dict[Command, Exit]) -> tuple[CheckResult, ...]:
        return judge(self.checks, evolve(self.facts, verified=verified))


async def take_survey(environment: Environment | None, contract: Contract, work: TaskState, answer: str) -> Survey:
    facts = Facts(answer=answer, todos=work.todos, blind=work.blind)
    if environment is None:
        return Survey(work, requirements(contract, work, changed=False), facts)
    files = environment.files
    try:
        work = await look(files, work)
        wanted = {check.command for check in requirements(contract, work, changed=True)}
        fresh = {f.command: f.exit for f in work.facts if f.command in wanted and await is_fresh(files, work, f)}
        facts = evolve(facts, changes=await changes_of(files, work), fresh=fresh)
    except WorkspaceError as error:
        facts = evolve(facts, blind=str(error))
    checks = requirements(contract, work, changed=bool(facts.blind or facts.changes))
    on_disk = {
        check: await files.inspect(check.target, check.contains)
        for check in checks
        if check.kind in (Kind.FILE_EXISTS, Kind.CONTENT_MATCH) and check.target
    }
    return Survey(work, checks, evolve(facts, files=on_disk))


async def survey(environment: Environment | None, terms: RunSpec, work: TaskState) -> tuple[CheckResult, ...]:
    """How each check stands right now. A command of the caller's that would have to be run is `skipped`."""
    found = await take_survey(environment, terms.contract, work, "")
    return tuple(result for result in found.report(found.reusable) if result.kind is not Kind.OUTPUT_ONLY)
