"""The check that work from a private copy has reached the workspace. It comes after all others have passed."""

from attrs import frozen

from ...state.checks import ErrorClass, Kind, Status
from ...text import listed
from .base import PASS, CheckKind, ClaimFacts, Judgement, Requirement


@frozen
class Obstacle:
    """Why nothing landed."""

    error_class: ErrorClass
    about: tuple[str, ...] = ()  # paths, or a cause


_WORDS = {
    ErrorClass.CONFLICT: "The same lines were changed in the workspace meanwhile: {}.",
    ErrorClass.WORKSPACE_UNSTABLE: "The workspace kept changing while the checks ran: {}.",
    ErrorClass.SNAPSHOT_FAILED: "{}",
    ErrorClass.UNVERIFIED: "An attempt counts only if a check or the suite has verified it.",
    ErrorClass.SUPERSEDED: "Another attempt landed first.",
}


class Landed(CheckKind):
    kind, label = Kind.LANDED, "lands in the workspace"

    def judge(self, check: Requirement, facts: ClaimFacts) -> Judgement:
        if (obstacle := facts.gathered[check]) is None:
            return PASS
        detail = _WORDS[obstacle.error_class].format(listed(obstacle.about))
        return Judgement(Status.HARD_BLOCK, obstacle.error_class, f"{detail} Nothing has landed; the patch is kept.")
