"""The check that every required todo is completed, or replaced by one that is."""

from collections.abc import Iterator

from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.plan import PlanCheck
from ...state.todos import FINAL, OUTSIDE_WAITS, TodoStatus, unreplaced
from ...text import listed
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement


class TodoConvergence(CheckKind):
    kind, label = Kind.TODO_CONVERGENCE, "required todos are done"
    needs_workspace = False
    met_by_doing_nothing = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        if any(todo.required for todo in task.todos):
            yield Requirement(self.kind, Source.TODO)

    def declare(self, draft: PlanCheck) -> PlanCheck:
        return PlanCheck(kind=self.kind)

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        required = [todo for todo in facts.todos if todo.required]
        failed = [todo for todo in required if todo.status is TodoStatus.FAILED]
        still_open = [todo for todo in required if todo.status not in FINAL]
        waiting = [t for t in still_open if t.status is TodoStatus.BLOCKED and t.blocked_reason in OUTSIDE_WAITS]
        for todos, status, error, words in (
            (failed, Status.FAIL, ErrorClass.TODO_FAILED, "Failed"),
            (unreplaced(required), Status.FAIL, ErrorClass.TODO_CANCELED, "Canceled with no replacement"),
            (waiting, Status.HARD_BLOCK, ErrorClass.TODO_BLOCKED, "Waiting on the outside"),
            (still_open, Status.SOFT_BLOCK, ErrorClass.TODO_OPEN, "Still open"),
        ):
            if todos:
                return Judgement(status, error, f"{words}: {listed([f'{t.id} ({t.content})' for t in todos])}")
        return PASS
