"""The check that no test which passed at the start fails now."""

from collections.abc import Iterator

from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from .base import CheckKind, ClaimFacts, Judgement, Requirement
from .by_trials import judge_trials


class NoRegressions(CheckKind):
    kind, label = Kind.SUITE, "no regressions in {}"
    needs_snapshot = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        if task.suite:
            yield Requirement(self.kind, Source.CALLER, task.suite, if_changed=True)

    def instruction(self, check: Requirement) -> str:
        return f"every test of `{check.target}` that passes now still passes"

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if facts.suite is None:
            return Judgement(Status.SKIPPED, ErrorClass.NOT_REACHED)
        return judge_trials(facts.suite, facts.review, facts.review_words, regressions_only=True)
