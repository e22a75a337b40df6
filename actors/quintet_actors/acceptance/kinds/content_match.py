"""The check that a file holds some plain tokens."""

from ...errors import ToolError
from ...ports.files import Files
from ...state.checks import ErrorClass, Kind, Status
from ...state.facts import FileFact
from ...state.plan import PlanCheck
from ...text import listed
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement
from .file_exists import MISSING

_MALFORMED = "A content check needs a file and tokens that are not empty."


class ContentMatch(CheckKind):
    kind, label = Kind.CONTENT_MATCH, "{} has the required content"
    target_is_path = True

    def declare(self, draft: PlanCheck) -> PlanCheck:
        if not (draft.contains and all(token.strip() for token in draft.contains)):
            raise ToolError(f"The content check on {draft.target} needs `contains`: tokens that are not blank.")
        return PlanCheck(kind=self.kind, target=draft.target, contains=draft.contains)

    async def gather(self, check: Requirement, files: Files) -> FileFact | None:
        return await files.inspect(check.target, check.contains) if check.target else None

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if not (check.target and check.contains and all(check.contains)):
            return Judgement(Status.FAIL, ErrorClass.MALFORMED_RULE, _MALFORMED)
        file: FileFact = facts.gathered[check]
        if file.problem:
            return Judgement(Status.FAIL, ErrorClass.MALFORMED_RULE, file.problem)
        if not file.exists:
            return MISSING
        if file.missing:
            lacking = listed([repr(token) for token in file.missing])
            return Judgement(Status.SOFT_BLOCK, ErrorClass.TOKEN_MISSING, f"The file lacks: {lacking}")
        return PASS
