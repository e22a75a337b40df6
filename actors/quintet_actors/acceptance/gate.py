"""The gate: a pure function from the contract's checks and the facts to a report on each."""

from collections.abc import Sequence

from attrs import evolve

from ..state.checks import CheckResult, ErrorClass, Kind, Source, Status
from ..state.result import VerifiedBy
from .kinds import KINDS
from .kinds.base import ClaimFacts, Judgement, Requirement


def judge(checks: Sequence[Requirement], facts: ClaimFacts) -> tuple[CheckResult, ...]:
    not_reached = {check.verifier.check.command: None for check in checks if check.verifier}
    facts = evolve(facts, verified={**not_reached, **facts.verified})
    return tuple(_result(check, facts) for check in checks)


def _result(check: Requirement, facts: ClaimFacts) -> CheckResult:
    kind = KINDS[check.kind]
    if kind.needs_snapshot and facts.snapshot_error:
        judgement = Judgement(Status.FAIL, ErrorClass.SNAPSHOT_FAILED, facts.snapshot_error)
    else:
        judgement = kind.judge(check, facts)
    return CheckResult(kind=check.kind, target=check.target, source=check.source, **judgement._asdict())


def worst(report: Sequence[CheckResult]) -> Status:
    statuses = {result.status for result in report}
    return next(status for status in Status if status in statuses)


def verified_by(report: Sequence[CheckResult]) -> VerifiedBy:
    passed = {result.source for result in report if result.kind is Kind.COMMAND and result.status is Status.PASS}
    return VerifiedBy.CALLER if Source.CALLER in passed else VerifiedBy.PLAN if passed else VerifiedBy.NOTHING
