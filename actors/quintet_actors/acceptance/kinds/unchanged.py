"""The check that the run left some paths as they were."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from ...state.checkpoint import Contract, TaskState
from ...state.checks import ErrorClass, Kind, Source, Status
from ...state.facts import Change
from ...state.plan import PlanCheck
from ...text import listed
from ..outputs import is_test_output
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement


class Unchanged(CheckKind):
    kind, label = Kind.UNCHANGED, "{} is unchanged"
    needs_snapshot = target_is_path = met_by_doing_nothing = True

    def required(self, contract: Contract, task: TaskState) -> Iterator[Requirement]:
        return (Requirement(self.kind, Source.CALLER, glob) for glob in contract.protect)

    def instruction(self, check: Requirement) -> str:
        return f"nothing that matches {check.target} is added, changed or deleted"

    def declare(self, draft: PlanCheck) -> PlanCheck:
        return PlanCheck(kind=self.kind, target=draft.target)

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        put_back = {edit.path for edit in facts.edits if not edit.unfinished}
        changes = [change for change in facts.changes if _covers(check, change) and not is_test_output(change)]
        touched = [f"{change.path} ({change.kind})" for change in changes if change.path not in put_back]
        if check.source is Source.CALLER:
            left = [edit.path for edit in facts.leftovers if check.target in edit.protected_by]
            touched += [f"{path} (changed by an earlier run)" for path in left]
        if touched:
            advice = f"Put back as they were: {listed(touched)}"
            return Judgement(Status.SOFT_BLOCK, ErrorClass.PROTECTED_CHANGED, advice)
        return PASS


def _covers(check: Requirement, change: Change) -> bool:
    if check.source is Source.CALLER:
        return check.target in change.protected_by
    return fnmatchcase(change.path, check.target) or change.path.startswith(f"{check.target.rstrip('/')}/")
