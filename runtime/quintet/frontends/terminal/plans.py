"""Plans, todos and the terms of a run."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from quintet import Plan, Todo, TodoStatus
from quintet.events import RunStarted

from ..shared.sanitize import exact, one_line
from .render import Hanging, table, words

_TODO_MARKS = {
    TodoStatus.PENDING: ("○ ", "none"),
    TodoStatus.IN_PROGRESS: ("◐ ", "bold"),
    TodoStatus.BLOCKED: ("! ", "yellow"),
    TodoStatus.COMPLETED: ("✓ ", "dim"),
    TodoStatus.FAILED: ("✗ ", "red"),
    TodoStatus.CANCELED: ("- ", "dim strike"),
}


def show_plan(plan: Plan) -> RenderableType:
    checks = [Hanging("• ", Text(exact(str(check)), "cyan")) for check in plan.verify]
    return Group(
        Text.assemble(("Plan ", "bold"), one_line(plan.goal)),
        *(Hanging(f"{number}. ", words(step), "dim") for number, step in enumerate(plan.steps, 1)),
        *(Hanging("Constraint: ", words(each), "dim") for each in plan.constraints),
        Text("Its checks:" if checks else "It has no checks of its own.", "dim" if checks else "yellow"),
        *checks,
    )


def show_todos(todos: Sequence[Todo]) -> RenderableType:
    rows = []
    for todo in todos:
        mark, style = _TODO_MARKS[todo.status]
        notes = filter(None, [None if todo.required else "optional", todo.blocked_reason])
        rows.append(Hanging(mark, words(todo.content + "".join(f" ({note})" for note in notes), style), style))
    done = sum(todo.status is TodoStatus.COMPLETED for todo in todos)
    return Group(Text.assemble(("Todos ", "bold"), (f"{done} of {len(todos)} done", "dim")), *rows)


def show_terms(started: RunStarted) -> RenderableType:
    grid = table("", "")
    for label, value in _terms(started):
        grid.add_row(Text(label, "dim"), Text(exact(value), "cyan"))
    return grid if grid.rows else Group()


def _terms(started: RunStarted) -> Iterator[tuple[str, str]]:
    contract = started.terms.contract
    for verifier in contract.verifiers:
        yield "must pass", str(verifier.check.command) + (" (if files change)" if verifier.if_changed else "")
    if contract.suite:
        yield "must not regress", str(contract.suite.check.command)
    yield from (("must exist", path) for path in contract.artifacts)
    yield from (("must not change", glob) for glob in contract.protect if glob not in contract.guards)
    if contract.require_change:
        yield "must change", "the workspace"
