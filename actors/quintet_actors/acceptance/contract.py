"""The contract from its three sources: the caller, the plan and the required todos."""

from collections.abc import Iterator

from attrs import evolve, frozen

from ..errors import ToolError
from ..state.checkpoint import Contract, TaskState, Verifier
from ..state.checks import Command, Kind, Source
from ..state.todos import TodoStatus, unreplaced


@frozen
class Requirement:
    kind: Kind
    source: Source
    target: str = ""
    contains: tuple[str, ...] = ()
    command: Command | None = None
    verifier: Verifier | None = None


def requirements(contract: Contract, work: TaskState, *, changed: bool) -> list[Requirement]:
    """Every check that a claim must pass: the cheap ones first, and the caller's commands last, in their order."""
    found = [Requirement(Kind.OUTPUT_ONLY, Source.PLAN)]
    if any(todo.required for todo in work.todos):
        found.append(Requirement(Kind.TODO_CONVERGENCE, Source.TODO))
    found += [Requirement(Kind.FILE_EXISTS, Source.CALLER, path) for path in contract.artifacts]
    found += declared(work)
    if contract.require_artifact and not any(check.kind in (Kind.FILE_EXISTS, Kind.CONTENT_MATCH) for check in found):
        found.append(Requirement(Kind.FILE_EXISTS, Source.CALLER))
    if contract.require_change:
        found.append(Requirement(Kind.WORKSPACE_CHANGED, Source.CALLER))
    found += [Requirement(Kind.UNCHANGED, Source.CALLER, glob) for glob in contract.protect]
    for verifier in contract.verifiers:
        if changed or not verifier.if_changed:
            command = verifier.check.command
            found.append(Requirement(Kind.COMMAND, Source.CALLER, str(command), (), command, verifier))
    return found


def declared(work: TaskState) -> list[Requirement]:
    """The checks that the model took upon itself."""
    return list(dict.fromkeys(_declared(work)))


def _declared(work: TaskState) -> Iterator[Requirement]:
    for check in work.plan.verify if work.plan else ():
        if check.kind not in (Kind.OUTPUT_ONLY, Kind.TODO_CONVERGENCE):  # these two always apply
            yield Requirement(check.kind, Source.PLAN, check.target, check.contains, check.command)
    for todo in work.todos:
        if todo.required and todo.status is not TodoStatus.CANCELED:
            yield from (Requirement(Kind.FILE_EXISTS, Source.TODO, path) for path in todo.artifacts)
            for rule in todo.content_checks:
                yield Requirement(Kind.CONTENT_MATCH, Source.TODO, rule.artifact, rule.contains)


def owner(contract: Contract, work: TaskState, command: Command) -> Source | None:
    """Whose contract command this is, if anyone's."""
    if any(verifier.check.command == command for verifier in contract.verifiers):
        return Source.CALLER
    return Source.PLAN if work.plan and any(check.command == command for check in work.plan.verify) else None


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


def _promises(work: TaskState) -> dict[str, None]:
    return dict.fromkeys(
        f"{check.kind} {check.command or check.target}{f' contains {token!r}' if token else ''}".strip()
        for check in declared(work)
        for token in check.contains or ("",)
    )


def nothing_to_prove(contract: Contract, work: TaskState) -> bool:
    """A plain reply may be the answer: there is no check to meet, no todo to settle, and no change to answer for."""
    if work.snapshot != work.baseline or work.blind or unreplaced(work.todos):
        return False
    if any(todo.required and todo.status not in (TodoStatus.COMPLETED, TodoStatus.CANCELED) for todo in work.todos):
        return False
    met_by_doing_nothing = (Kind.OUTPUT_ONLY, Kind.TODO_CONVERGENCE, Kind.UNCHANGED)
    return all(check.kind in met_by_doing_nothing for check in requirements(contract, work, changed=False))
