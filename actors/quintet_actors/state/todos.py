"""Todos and their state machine."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any

from attrs import evolve, frozen

from ..errors import ToolError

MAX_TODOS = 200


class TodoStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"


FINAL = frozenset({TodoStatus.COMPLETED, TodoStatus.FAILED, TodoStatus.CANCELED})
# A todo blocked for one of these reasons needs someone other than the model.
OUTSIDE_WAITS = ("permission_wait", "user_input_wait", "external_resource_wait")


@frozen(kw_only=True)
class ContentCheck:
    artifact: str
    contains: tuple[str, ...]


@frozen(kw_only=True)
class Todo:
    id: str
    content: str
    status: TodoStatus = TodoStatus.PENDING
    required: bool = True
    blocked_reason: str = ""
    acceptance: str = ""
    artifacts: tuple[str, ...] = ()
    content_checks: tuple[ContentCheck, ...] = ()
    supersedes: tuple[str, ...] = ()

    def __str__(self) -> str:
        extras = [
            *(["optional"] if not self.required else []),
            *(f"delivers {path}" for path in self.artifacts),
            *(f"{rule.artifact} contains {list(rule.contains)}" for rule in self.content_checks),
            *(f"supersedes {name}" for name in self.supersedes),
            *filter(None, [self.blocked_reason, self.acceptance]),
        ]
        return f"[{self.status}] {self.id}: {self.content}" + (f" ({'; '.join(extras)})" if extras else "")


def upsert(todos: Sequence[Todo], updates: Iterable[Mapping[str, Any]]) -> tuple[Todo, ...]:
    """Apply every update, each a todo's id and the fields that change, or raise ToolError and apply none."""
    by_id = {todo.id: todo for todo in todos}
    for update in updates:
        by_id[update["id"]] = _updated(by_id.get(update["id"]), update)
    if len(by_id) > MAX_TODOS:
        raise ToolError(f"A run may have at most {MAX_TODOS} todos. Merge some.")
    result = tuple(by_id.values())
    for todo in result:
        if unknown := [name for name in todo.supersedes if name == todo.id or name not in by_id]:
            raise ToolError(f"Todo {todo.id!r} supersedes {unknown[0]!r}, which is not another todo's id.")
    if lost := unreplaced(result):
        raise ToolError(
            f"Todo {lost[0].id!r} is required. To cancel it, add a required todo with supersedes=[{lost[0].id!r}] "
            "in the same call. If it cannot be done, mark it failed or blocked."
        )
    return result


def _updated(old: Todo | None, update: Mapping[str, Any]) -> Todo:
    new = Todo(**{"content": "", **update}) if old is None else evolve(old, **update)
    if not new.id.strip() or not new.content.strip():
        raise ToolError(f"Todo {new.id!r} needs an id and content.")
    if old and old.status in FINAL and new.status != old.status:
        raise ToolError(f"Todo {old.id!r} is {old.status}, which is final. Add a new todo instead.")
    if old and old.required and not new.required:
        raise ToolError(f"Todo {old.id!r} is required and cannot become optional.")
    return new if new.status is TodoStatus.BLOCKED else evolve(new, blocked_reason="")


def unreplaced(todos: Sequence[Todo]) -> list[Todo]:
    """The canceled required todos from which no chain of replacements leads to a live required one."""
    required = {todo.id: todo for todo in todos if todo.required}
    covering = [todo for todo in required.values() if todo.status is not TodoStatus.CANCELED]
    lost = {name: todo for name, todo in required.items() if todo.status is TodoStatus.CANCELED}
    while covering and lost:
        covering += [lost.pop(name) for name in covering.pop().supersedes if name in lost]
    return list(lost.values())
