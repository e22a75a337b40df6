"""The check that a command exits with 0. Quintet runs the caller's commands; the model must run its own."""

from collections.abc import Iterator

from ...errors import ToolError
from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.plan import PlanCheck
from .base import CheckKind, ClaimFacts, Judgement, Requirement
from .by_trials import judge_exit, judge_trials

_NOT_FRESH = "It has not run on the files as they are now. Run exactly this command, by itself, after your last change."


class CommandPasses(CheckKind):
    kind, label = Kind.COMMAND, "{}"
    needs_snapshot = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        for verifier in contract.verifiers:
            command = verifier.check.command
            yield Requirement(self.kind, Source.CALLER, str(command), (), command, verifier, verifier.if_changed)

    def instruction(self, check: Requirement) -> str:
        condition = " (if you change any file)" if check.if_changed else ""
        return f"`{check.target}` exits with 0{condition}"

    def declare(self, draft: PlanCheck) -> PlanCheck:
        if not draft.command:
            raise ToolError(
                f"{draft.target!r} cannot be a check. Name one plain command, with no pipe, list, redirection, "
                "variable or wildcard, such as `pytest -q tests`. Give several commands as several checks."
            )
        return PlanCheck(kind=self.kind, target=draft.target, command=draft.command)

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if check.command and check.command in facts.verified:  # the caller's, even where the plan names it too
            if (trials := facts.verified[check.command]) is None:
                return Judgement(Status.SKIPPED, ErrorClass.NOT_REACHED)
            return judge_trials(trials, facts.review, facts.review_words, regressions_only=False)
        if check.command and check.command in facts.fresh:
            return judge_exit(facts.fresh[check.command])
        return Judgement(Status.SOFT_BLOCK, ErrorClass.NO_FRESH_FACT, _NOT_FRESH)
