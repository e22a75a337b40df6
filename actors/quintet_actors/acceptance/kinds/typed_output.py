"""The check that the claim's `output` has the caller's type."""

from ...errors import ToolError, describe
from ...state.checks import ErrorClass, Kind, Status
from ...text import clip
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement
from .function import FINDING_CHARS


class TypedOutput(CheckKind):
    """Judges the parsing of the output. What is gathered is its error, if there was one."""

    kind, label = Kind.TYPED_OUTPUT, "the output fits its schema"
    needs_workspace = False

    def instruction(self, check: Requirement) -> str:
        return "you call finish with an `output` that fits its schema"

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        match facts.gathered[check]:
            case ToolError() as error:
                return Judgement(Status.SOFT_BLOCK, ErrorClass.INVALID_OUTPUT, clip(str(error), FINDING_CHARS))
            case Exception() as error:
                return Judgement(Status.FAIL, ErrorClass.RAISED, describe(error))
        return PASS
