"""The check that a command exits with 0. Quintet runs the caller's commands; the model must run its own."""

from collections.abc import Iterator

from ...errors import ToolError
from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.facts import Exit
from ...state.plan import PlanCheck
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement

_NOT_FRESH = "It has not run on the files as they are now. Run exactly this command, by itself, after your last change."


class CommandPasses(CheckKind):
    kind, label = Kind.COMMAND, "{}"
    needs_snapshot = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        for verifier in contract.verifiers:
            command = verifier.check.command
            yield Requirement(self.kind, Source.CALLER, str(command), (), command, verifier)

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
            ended = facts.verified[check.command]
            return _judge_exit(ended) if ended else Judgement(Status.SKIPPED, ErrorClass.NOT_REACHED)
        if check.command and check.command in facts.fresh:
            return _judge_exit(facts.fresh[check.command])
        return Judgement(Status.SOFT_BLOCK, ErrorClass.NO_FRESH_FACT, _NOT_FRESH)


def _judge_exit(ended: Exit) -> Judgement:
    if ended.error:
        return Judgement(Status.FAIL, ended.error, ended.output)
    if ended.status != 0:
        detail = f"Exit status {ended.status}.\n{ended.output}".strip()
        return Judgement(Status.SOFT_BLOCK, ErrorClass.EXIT_STATUS, detail)
    return PASS
