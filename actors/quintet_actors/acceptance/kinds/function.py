"""The check that a function of the caller's has no finding on the claim."""

import trio

from ...errors import describe
from ...state.checks import ErrorClass, Kind, Status
from ...text import clip, well_formed
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement

FINDING_CHARS = 10_000


class FunctionPasses(CheckKind):
    """Judges what a caller's function returned or raised. Only None passes."""

    kind, label = Kind.FUNCTION, "{}"
    needs_workspace = False

    def instruction(self, check: Requirement) -> str:
        return ": ".join((f"your answer passes the check {check.target}", *check.contains))

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if check not in facts.gathered:
            return Judgement(Status.SKIPPED, ErrorClass.NOT_REACHED)
        match found := facts.gathered[check]:
            case None:
                return PASS
            case str():
                return Judgement(Status.SOFT_BLOCK, ErrorClass.FINDING, clip(found, FINDING_CHARS))
            case trio.TooSlowError():
                return Judgement(Status.FAIL, ErrorClass.TIMED_OUT, "The function did not return in time.")
            case BaseException():
                return Judgement(Status.FAIL, ErrorClass.RAISED, well_formed(describe(found)))
        why = f"A check returns None to pass, or a finding as text. This one returned {type(found).__name__}."
        return Judgement(Status.FAIL, ErrorClass.MALFORMED_RULE, why)
