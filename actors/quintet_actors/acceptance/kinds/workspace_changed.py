"""The check that the run changed a file that is not ignored."""

from collections.abc import Iterator

from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.plan import PlanCheck
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement

_NO_CHANGE = "The workspace is as it was at the start. Ignored files do not count."


class WorkspaceChanged(CheckKind):
    kind, label = Kind.WORKSPACE_CHANGED, "the workspace changed"
    needs_snapshot = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        if contract.require_change:
            yield Requirement(self.kind, Source.CALLER)

    def instruction(self, check: Requirement) -> str:
        return "the workspace has changed"

    def declare(self, draft: PlanCheck) -> PlanCheck:
        return PlanCheck(kind=self.kind)

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if any(not change.ignored for change in facts.changes):
            return PASS
        return Judgement(Status.SOFT_BLOCK, ErrorClass.NO_CHANGE, _NO_CHANGE)
