"""Bringing accepted work from a private copy into the workspace. Only files that have passed as they are land."""

from collections.abc import Awaitable, Callable

from attrs import evolve

from ..errors import WorkspaceError
from ..ports.files import Files, Notify
from ..ports.origin import Origin
from ..state.checkpoint import RunSpec
from ..state.checks import ErrorClass, Kind, Source, Status
from ..state.result import VerifiedBy
from .assessment import Assessment
from .freshness import changes_of, take_snapshot
from .gate import verified_by
from .kinds.base import Requirement
from .kinds.landed import Obstacle
from .verification import Verification

# How often the checks run again because the workspace has changed.
MAX_MERGES = 3
_LANDED = Requirement(Kind.LANDED, Source.CALLER)
_MERGED = "The workspace has changed meanwhile, so the checks run again on the merged files."


class Landing:
    """Lands the work of one claim. It keeps `verification.task` up to date, however it is left."""

    def __init__(self, origin: Origin, files: Files, spec: RunSpec, verification: Verification) -> None:
        self._origin, self._files, self._spec, self._verification = origin, files, spec, verification

    async def run(self, found: Assessment, verify: Callable[[], Awaitable[Assessment]], notify: Notify) -> Assessment:
        """Land work that has passed. If the workspace has changed, `verify` judges the merged files first."""
        report, baseline = found.report(), self._verification.task.baseline
        verified = verified_by(report) in (VerifiedBy.CALLER, VerifiedBy.SUITE) or any(c.self_checked for c in report)
        if self._spec.attempt_of and not verified:
            return _ending(found, Obstacle(ErrorClass.UNVERIFIED))
        try:
            if not (baseline and self._spec.land):
                return found
            async with self._origin.locked(notify):
                if self._spec.attempt_of and await self._origin.is_superseded(baseline):
                    return _ending(found, Obstacle(ErrorClass.SUPERSEDED))
                theirs: tuple[str, ...] = ()
                for merges in range(MAX_MERGES + 1):
                    if isinstance(merged := await self._merge(), Obstacle):
                        return _ending(found, merged)
                    if not (theirs := merged) and await self._land():
                        return _ending(found, None)
                    if merges < MAX_MERGES:
                        await notify(_MERGED)
                        if (found := await verify()).status() is not Status.PASS:
                            return found
                return _ending(found, Obstacle(ErrorClass.WORKSPACE_UNSTABLE, theirs))
        except WorkspaceError as error:
            return _ending(found, Obstacle(ErrorClass.SNAPSHOT_FAILED, (str(error),)))

    async def _merge(self) -> tuple[str, ...] | Obstacle:
        """Bring the workspace's changes into the copy, and give their paths. They are no part of the run's work."""
        task = self._verification.task
        byproducts = [path for path, byproduct in task.leavings.items() if byproduct.by_caller]
        merge = await self._origin.merge(task.landed or task.baseline or "", byproducts)
        if merge.conflicts:
            return Obstacle(ErrorClass.CONFLICT, merge.conflicts)
        if merge.changed:
            self._verification.task = evolve(task, baseline=merge.workspace, landed=None, writes=task.writes + 1)
            self._verification.task = await take_snapshot(self._files, self._verification.task)
        return merge.changed

    async def _land(self) -> bool:
        task = self._verification.task
        paths = [change.path for change in await changes_of(self._files, task)]
        base, artifacts = task.landed or task.baseline or "", self._spec.contract.artifacts
        if landed := await self._origin.land(base, task.snapshot or "", paths, artifacts):
            self._verification.task = evolve(task, landed=landed)
        return bool(landed)


def _ending(found: Assessment, obstacle: Obstacle | None) -> Assessment:
    return found.with_checks([_LANDED], {_LANDED: obstacle})
