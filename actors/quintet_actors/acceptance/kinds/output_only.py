"""The check that the claim comes with an answer."""

from collections.abc import Iterator

from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.plan import PlanCheck
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement


class OutputOnly(CheckKind):
    kind, label = Kind.OUTPUT_ONLY, "there is an answer"
    needs_workspace = False
    met_by_doing_nothing = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        yield Requirement(self.kind, Source.PLAN)

    def declare(self, draft: PlanCheck) -> PlanCheck:
        return PlanCheck(kind=self.kind)

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if facts.answer.strip():
            return PASS
        return Judgement(Status.SOFT_BLOCK, ErrorClass.EMPTY_ANSWER, "The answer is empty.")
