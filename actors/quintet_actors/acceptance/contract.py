"""The contract from its three sources: the caller, the plan and the required todos."""

from attrs import evolve

from ..errors import ToolError
from ..state.checkpoint import Contract, TaskState
from ..state.checks import Command, Kind, Source
from ..state.todos import TodoStatus, unreplaced
from .kinds import KINDS
from .kinds.base import Requirement, declared

_FOR_TASKS = (Kind.COMMAND, Kind.FILE_EXISTS)  # a question in a conversation need not meet these


def requirements(contract: Contract, task: TaskState, *, changed: bool, question: bool = False) -> list[Requirement]:
    """Every check that a claim must pass: the model's own, then the caller's, ending with their commands in order."""
    found = [check for kind in KINDS.values() for check in kind.required(contract, task)] + declared(task)
    found.sort(key=lambda check: check.source is Source.CALLER)
    if question and contract.conversation:
        found = [check for check in found if check.source is not Source.CALLER or check.kind not in _FOR_TASKS]
    return [check for check in found if changed or not check.if_changed]


def instructions(contract: Contract) -> list[str]:
    """The caller's checks, as the first prompt states them."""
    checks = requirements(
        contract, TaskState(suite=str(contract.suite.check.command) if contract.suite else ""), changed=True
    )
    return [KINDS[check.kind].instruction(check) for check in checks if check.source is Source.CALLER]


def owner(contract: Contract, task: TaskState, command: Command) -> Source | None:
    """Whose contract command this is, if anyone's."""
    if any(verifier.check.command == command for verifier in contract.verifiers):
        return Source.CALLER
    return Source.PLAN if task.plan and any(check.command == command for check in task.plan.verify) else None


def revise(old: TaskState, new: TaskState) -> TaskState:
    """Accept a new plan or new todos, noting the checks that they drop. After a rejected claim none may be dropped."""
    promised = _promises(new)
    dropped = [promise for promise in _promises(old) if promise not in promised]
    if dropped and old.rejected:
        raise ToolError(
            f"After a rejected claim, checks can be added but not dropped. Keep: {'; '.join(dropped)}. "
            "If one cannot be met, call finish with blocked=true and say why."
        )
    return evolve(new, dropped=tuple(p for p in dict.fromkeys((*old.dropped, *dropped)) if p not in promised))


def _promises(task: TaskState) -> dict[str, None]:
    """The declared checks in words, with one entry for each token of a content check."""
    promises = []
    for check in declared(task):
        name = f"{check.kind} {check.command or check.target}".strip()
        promises += [f"{name} contains {token!r}" for token in check.contains] or [name]
    return dict.fromkeys(promises)


def nothing_to_prove(contract: Contract, task: TaskState) -> bool:
    """Whether a plain reply may be the answer: no check to meet, no todo to settle, and no change to answer for."""
    if task.snapshot != task.baseline or task.blind or unreplaced(task.todos):
        return False
    if any(todo.required and todo.status not in (TodoStatus.COMPLETED, TodoStatus.CANCELED) for todo in task.todos):
        return False
    checks = requirements(contract, task, changed=False, question=True)
    return all(KINDS[check.kind].met_by_doing_nothing for check in checks)
