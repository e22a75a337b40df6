"""Keeping a run's snapshots and facts up to date, for the two actors that run commands."""

import re
from collections.abc import Sequence

from attrs import evolve

from ..errors import WorkspaceError
from ..ports.environment import Files, Notify
from ..state.checkpoint import Contract, TaskState
from ..state.checks import Command, Source
from ..state.facts import Byproduct, Change, ChangeKind, Exit, Fact
from .contract import owner

# Commands outside the contract leave facts too, since a later plan may name them. These bound the checkpoint.
SPARE_FACTS = 32
SPARE_COMMAND_CHARS = 1000
DETAIL_CHARS = 4000
# Test runners write these anew each time, so one that is neither new nor ignored would never let the checks settle.
_REPORT = re.compile(
    r"(^|/)((htmlcov|lcov-report|test-results)/|\.coverage\.|(clover|coverage|junit)[^/]*\.(json|out|xml)$)"
    r"|(^|/)(lcov\.info|(report|results|test-results)\.xml)$|\.(lcov|log|tsbuildinfo)$"
)
# A test may leave its output in a protected folder, but not what decides how the next test runs.
_CODE = re.compile(r"\.(py|pth|[cm]?[jt]sx?|rb|go|rs|sh|ini|cfg|toml)$")


async def begin(files: Files, work: TaskState, notify: Notify) -> TaskState:
    """Get ready for something that may write: hold the lock, and have a baseline. Only the lock can raise."""
    await files.lock(notify)
    if work.baseline or work.blind:
        return work
    try:
        baseline = await files.snapshot(None)
    except WorkspaceError as error:
        await notify(f"The workspace could not be recorded, so this run has no undo and no verdict on files: {error}")
        return evolve(work, blind=str(error))
    return evolve(work, baseline=baseline, snapshot=baseline)


async def look(files: Files, work: TaskState) -> TaskState:
    """Take a snapshot. A leaving that has changed since the last one is an ordinary file from now on."""
    if work.snapshot is None or (now := await files.snapshot(work.baseline)) == work.snapshot:
        return work
    touched = {change.path for change in await files.changes(work.snapshot, now)} if work.leavings else ()
    leavings = {path: leaving for path, leaving in work.leavings.items() if path not in touched}
    return evolve(work, snapshot=now, leavings=leavings)


async def record(
    files: Files, contract: Contract, work: TaskState, command: Command, ended: Exit, *, alone: bool
) -> TaskState:
    """Take a snapshot after a command, which began at `work.snapshot`, and note its fact."""
    if work.snapshot is None:
        return work
    source, before = owner(contract, work, command), work
    work = await look(files, work)
    changes = await _between(files, before.snapshot, work.snapshot)
    own = [
        c for c in changes if c.kind is ChangeKind.ADDED or (source and (c.path in before.leavings or _is_report(c)))
    ]
    if source:
        left = await _leavings(files, before, own, by_caller=source is Source.CALLER and alone)
        work = evolve(work, leavings={**work.leavings, **left})
    elif len(str(command)) > SPARE_COMMAND_CHARS:
        return work
    output = ended.output[-DETAIL_CHARS:] if source and ended.status != 0 else ""
    snapshot = work.snapshot if len(own) == len(changes) else None
    fact = Fact(command=command, exit=evolve(ended, output=output), snapshot=snapshot, writes=work.writes, alone=alone)
    facts = [*(old for old in work.facts if old.command != command), fact]
    older = [old for old in facts[:-SPARE_FACTS] if owner(contract, work, old.command)]
    return evolve(work, facts=(*older, *facts[-SPARE_FACTS:]))


def _is_report(change: Change) -> bool:
    """A protected file that is not ignored is the project's, whatever its name."""
    rewritten = change.kind is ChangeKind.MODIFIED and (change.ignored or not change.protected_by)
    return rewritten and bool(_REPORT.search(change.path))


async def _leavings(files: Files, before: TaskState, own: Sequence[Change], *, by_caller: bool) -> dict[str, Byproduct]:
    """A path that the run had changed stays its change, whoever writes it next."""
    the_runs = {change.path for change in await changes_of(files, before)} if own and by_caller else set()
    the_runs |= {c.path for c in own if c.protected_by and not c.ignored and _CODE.search(c.path)}
    since = {c.path: before.writes for c in own if c.kind is ChangeKind.ADDED}
    since |= {path: leaving.since for path, leaving in before.leavings.items()}
    return {c.path: Byproduct(by_caller=by_caller and c.path not in the_runs, since=since.get(c.path, 0)) for c in own}


async def is_fresh(files: Files, work: TaskState, fact: Fact) -> bool:
    """The workspace still equals the fact's snapshot, but for what contract commands have left behind."""
    return fact.snapshot is not None and all(
        (leaving := work.leavings.get(change.path))
        and (change.kind is ChangeKind.ADDED or leaving.since <= fact.writes)
        for change in await _between(files, fact.snapshot, work.snapshot)
    )


async def changes_of(files: Files, work: TaskState) -> list[Change]:
    """What the run changed. The leavings of the caller's commands are not its doing."""
    left = {path for path, leaving in work.leavings.items() if leaving.by_caller}
    changes = await _between(files, work.baseline, work.snapshot)
    return [change for change in changes if change.kind is ChangeKind.DELETED or change.path not in left]


async def changed_since(files: Files, work: TaskState, snapshot: str | None) -> list[str]:
    """The paths that differ from an earlier snapshot, leavings aside."""
    return [c.path for c in await _between(files, snapshot, work.snapshot) if c.path not in work.leavings]


async def _between(files: Files, before: str | None, after: str | None) -> Sequence[Change]:
    return await files.changes(before, after) if before and after and before != after else ()
