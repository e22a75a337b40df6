"""The gate: a pure function from the contract's checks and the facts to a report on each."""

from collections.abc import Sequence

from attrs import evolve

from ..state.checks import CheckResult, ErrorClass, Kind, Source, Status
from ..state.result import VerifiedBy
from .kinds import KINDS
from .kinds.base import ClaimFacts, Judgement, Requirement

_EVIDENCE = {
    (Kind.FUNCTION, Source.CALLER): VerifiedBy.CALLER,
    (Kind.COMMAND, Source.CALLER): VerifiedBy.CALLER,
    (Kind.SUITE, Source.CALLER): VerifiedBy.SUITE,
    (Kind.COMMAND, Source.PLAN): VerifiedBy.PLAN,
}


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
    passed = {(result.kind, result.source) for result in report if result.status is Status.PASS}
    if any(result.self_checked for result in report):
        return VerifiedBy.PLAN
    return next((by for check, by in _EVIDENCE.items() if check in passed), VerifiedBy.NOTHING)
