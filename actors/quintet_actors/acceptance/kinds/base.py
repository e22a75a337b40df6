"""What a kind of check supplies, and the values that it works with."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import field, frozen

from ...errors import ToolError
from ...ports.files import Files
from ...state.checkpoint import Contract, TaskState, Verifier
from ...state.checks import Command, ErrorClass, Kind, Source, Status
from ...state.facts import Change, Exit
from ...state.plan import PlanCheck
from ...state.todos import Todo, TodoStatus
from ...state.yardstick import Edit, Review, Trials


@frozen
class Requirement:
    """One check that a claim must pass."""

    kind: Kind
    source: Source
    target: str = ""
    contains: tuple[str, ...] = ()
    command: Command | None = None
    verifier: Verifier | None = field(default=None, hash=False)
    if_changed: bool = False  # it binds only a run that changed the workspace


@frozen(kw_only=True)
class ClaimFacts:
    """All that the gate may look at."""

    answer: str = ""
    todos: tuple[Todo, ...] = ()
    changes: Sequence[Change] = ()  # the run's own, since its baseline
    snapshot_error: str = ""  # why there is no snapshot to judge by
    gathered: Mapping[Requirement, Any] = field(factory=dict)  # by each check's own kind
    fresh: Mapping[Command, Exit] = field(factory=dict)  # commands that ran on the files as they are
    verified: Mapping[Command, Trials | None] = field(factory=dict)  # the caller's commands; None until reached
    suite: Trials | None = None
    edits: Sequence[Edit] = ()  # all that a model has changed here, and that is not yet the user's
    leftovers: Sequence[Edit] = ()  # those of them that earlier runs did not finish
    review: Review = Review.SENT_BACK
    review_words: str = ""  # the user's, for the model

    @property
    def verified_trials(self) -> list[Trials]:
        return [trials for trials in self.verified.values() if trials]


class Judgement(NamedTuple):
    """How one check came out."""

    status: Status
    error_class: ErrorClass | None = None
    detail: str = ""
    self_checked: bool = False


PASS = Judgement(Status.PASS)


class CheckKind:
    """The rules and wording of one `Kind`. A subclass gives `kind`, `label` and `judge`, and the rest as it needs."""

    kind: Kind
    label: str  # for people; {} is the target
    needs_workspace = True
    needs_snapshot = False  # without one it fails, and `judge` is not called
    target_is_path = False  # so the plan tool checks that it lies in the workspace
    met_by_doing_nothing = False

    def required(self, contract: Contract, task: TaskState) -> Iterable[Requirement]:
        """The checks of this kind that apply whatever the plan says."""
        return ()

    def instruction(self, check: Requirement) -> str:
        """How the first prompt states a check of the caller's."""
        return self.label.format(check.target)

    def declare(self, draft: PlanCheck) -> PlanCheck:
        """The check to keep in a plan, from what the model sent. A kind that overrides this is offered to the model."""
        raise ToolError(f"A plan cannot name a {self.kind} check.")

    async def gather(self, check: Requirement, files: Files) -> object:
        """Read what `judge` will find in `facts.gathered[check]`. It changes nothing."""
        return None

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        """Decide the check. This is pure."""
        raise NotImplementedError


def declared(task: TaskState) -> list[Requirement]:
    """The checks that the model took upon itself, in its plan and its required todos."""
    found = []
    for check in task.plan.verify if task.plan else ():
        if check.kind not in (Kind.OUTPUT_ONLY, Kind.TODO_CONVERGENCE):  # these two always apply
            found.append(Requirement(check.kind, Source.PLAN, check.target, check.contains, check.command))
    for todo in task.todos:
        if todo.required and todo.status is not TodoStatus.CANCELED:
            found += [Requirement(Kind.FILE_EXISTS, Source.TODO, path) for path in todo.artifacts]
            found += [Requirement(Kind.CONTENT_MATCH, Source.TODO, c.artifact, c.contains) for c in todo.content_checks]
    return list(dict.fromkeys(found))
