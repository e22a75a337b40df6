"""The check that a file was delivered. With no target, it demands that the model name one."""

from collections.abc import Iterator

from ...ports.files import Files
from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.facts import FileFact
from ...state.plan import PlanCheck
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement, declared

MISSING = Judgement(
    Status.SOFT_BLOCK, ErrorClass.FILE_MISSING, "There is no such file, nor a folder with a file in it."
)
_NONE_NAMED = "Declare what you deliver: a file_exists check in the plan."


class FileExists(CheckKind):
    kind, label = Kind.FILE_EXISTS, "{} exists"
    target_is_path = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        yield from (Requirement(self.kind, Source.CALLER, path) for path in contract.artifacts)
        if contract.require_artifact and not contract.artifacts and not _names_a_file(task):
            yield Requirement(self.kind, Source.CALLER)

    def instruction(self, check: Requirement) -> str:
        return super().instruction(check) if check.target else "your plan names a file that you deliver (file_exists)"

    def declare(self, draft: PlanCheck) -> PlanCheck:
        kind = Kind.CONTENT_MATCH if draft.contains else self.kind
        return PlanCheck(kind=kind, target=draft.target, contains=draft.contains)

    async def gather(self, check: Requirement, files: Files) -> FileFact | None:
        return await files.inspect(check.target) if check.target else None

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if not check.target:
            return Judgement(Status.SOFT_BLOCK, ErrorClass.NO_ARTIFACT, _NONE_NAMED)
        file: FileFact = facts.gathered[check]
        if file.problem:
            return Judgement(Status.FAIL, ErrorClass.INVALID_PATH, file.problem)
        return PASS if file.exists else MISSING


def _names_a_file(task: TaskState) -> bool:
    return any(check.kind in (Kind.FILE_EXISTS, Kind.CONTENT_MATCH) for check in declared(task))
