"""The freshness rules: when a command's result still holds, and which changes are the run's own.

The ToolActor and the AcceptanceActor both run commands, and both keep the snapshots and facts up to date with these.
"""

from collections.abc import Collection, Sequence

from attrs import evolve

from ..errors import SnapshotGone
from ..ports.files import Files, Notify
from ..state.checkpoint import Contract, TaskState
from ..state.checks import Command, Source
from ..state.facts import Byproduct, Change, ChangeKind, Exit, Fact
from .contract import owner
from .outputs import is_named_as_log, is_report, is_source, is_test_output, may_steer_tests

# Commands outside the contract leave facts too, since a later plan may name them. These bound the checkpoint.
SPARE_FACTS = 32
SPARE_COMMAND_CHARS = 1000
DETAIL_CHARS = 4000
# A file that grows this often while the model is not writing is a log, whatever its name.
LOG_GROWTHS, MAX_GROWING = 2, 32


async def begin_acting(files: Files, task: TaskState, notify: Notify, *, quick: bool = False) -> TaskState:
    """Get ready for a call or check that may write: hold the lock, and have a snapshot of the files as they are.

    What changes from now until a snapshot with `acting=False` is the run's. After a WorkspaceError, write nothing.
    """
    await files.lock(notify)
    try:
        return await _begin(files, task, quick)
    except SnapshotGone as error:
        await notify(f"{error} Undo goes back no further than here.")
        # What the run has changed so far is no longer known, so no verdict on files can be given.
        blind = str(error) if task.baseline else task.blind
        task = evolve(task, baseline=None, snapshot=None, facts=(), leavings={}, blind=blind)
        return await _begin(files, task, quick)


async def _begin(files: Files, task: TaskState, quick: bool) -> TaskState:
    if task.baseline:
        return await take_snapshot(files, task, acting=True, quick=quick)
    baseline = await files.snapshot(None, acting=True, quick=quick)
    return evolve(task, baseline=baseline, snapshot=baseline)


async def take_snapshot(files: Files, task: TaskState, *, acting: bool | None = None, quick: bool = False) -> TaskState:
    """Take a snapshot. A byproduct that has changed since the last one is an ordinary file from now on."""
    if (
        task.snapshot is None
        or (now := await files.snapshot(task.baseline, acting=acting, quick=quick)) == task.snapshot
    ):
        return task
    idle = acting is not False  # no call ends here
    changes = await files.changes(task.snapshot, now) if task.leavings or idle else ()
    touched = {change.path for change in changes}
    byproducts = {path: byproduct for path, byproduct in task.leavings.items() if path not in touched}
    after = evolve(task, snapshot=now, leavings=byproducts)
    return _counting(after, await _grown(files, task.snapshot, now, changes)) if idle else after


async def _grown(files: Files, before: str | None, after: str | None, changes: Sequence[Change]) -> Collection[str]:
    """The files that were only appended to, other than source and settings."""
    paths = [change.path for change in changes if change.kind is ChangeKind.MODIFIED]
    paths = [path for path in paths if not (is_source(path) or may_steer_tests(path))]
    return await files.appended(before, after, paths[:MAX_GROWING]) if paths and before and after else ()


def _counting(task: TaskState, grown: Collection[str]) -> TaskState:
    counts = {**task.growing, **{path: task.growing.get(path, 0) + 1 for path in grown}}
    return evolve(task, growing=dict(list(counts.items())[-MAX_GROWING:])) if grown else task


def is_log(path: str, task: TaskState) -> bool:
    """Whether appending to this file leaves a command's result as it was."""
    return is_named_as_log(path) or task.growing.get(path, 0) >= LOG_GROWTHS


async def record_command(
    files: Files,
    contract: Contract,
    task: TaskState,
    command: Command,
    ended: Exit,
    *,
    alone: bool,
    quick: bool = False,
) -> TaskState:
    """Take a snapshot after a command, which began at `task.snapshot`, and note its fact.

    It is never `quick` after a command of the contract, since a verdict may rest on that fact.
    """
    if task.snapshot is None:
        return task
    source, before = owner(contract, task, command), task
    task = await take_snapshot(files, task, acting=False, quick=quick and source is None)
    changes = await _between(files, before.snapshot, task.snapshot)
    outputs = [change for change in changes if _is_output(change, before, in_contract=source is not None)]
    grown = await _grown(files, before.snapshot, task.snapshot, changes)
    task = _counting(task, grown) if source else task
    logs = [change for change in changes if change.path in grown and is_log(change.path, task)]
    outputs += [change for change in logs if change not in outputs and not change.protected_by]
    if source:
        byproducts = await _byproducts(files, before, outputs, by_caller=source is Source.CALLER and alone)
        task = evolve(task, leavings={**task.leavings, **byproducts})
    elif len(str(command)) > SPARE_COMMAND_CHARS:
        return task
    output = ended.output[-DETAIL_CHARS:] if source and ended.status != 0 else ""
    snapshot = task.snapshot if {*outputs, *logs} == {*changes} else None
    fact = Fact(command=command, exit=evolve(ended, output=output), snapshot=snapshot, writes=task.writes, alone=alone)
    facts = [*(old for old in task.facts if old.command != command), fact]
    older = [old for old in facts[:-SPARE_FACTS] if owner(contract, task, old.command)]
    return evolve(task, facts=(*older, *facts[-SPARE_FACTS:]))


def _is_output(change: Change, before: TaskState, *, in_contract: bool) -> bool:
    """Whether a command may make this change and still count: a new file or, for a check, a byproduct or a report."""
    # A protected file that is not ignored is the project's, whatever its name.
    rewritten = change.kind is ChangeKind.MODIFIED and (change.ignored or not change.protected_by)
    expected = (rewritten and is_report(change.path)) or is_test_output(change, by_a_check=True)
    return change.kind is ChangeKind.ADDED or (in_contract and (expected or change.path in before.leavings))


async def _byproducts(
    files: Files, before: TaskState, outputs: Sequence[Change], *, by_caller: bool
) -> dict[str, Byproduct]:
    """A check's outputs as byproducts. One that the run had already changed still counts as the run's change."""
    the_runs = {change.path for change in await changes_of(files, before)} if outputs and by_caller else set()
    the_runs |= {c.path for c in outputs if c.protected_by and not c.ignored and may_steer_tests(c.path)}
    since = {c.path: before.writes for c in outputs if c.kind is ChangeKind.ADDED}
    since |= {path: byproduct.since for path, byproduct in before.leavings.items()}
    paths = [change.path for change in outputs]
    return {path: Byproduct(by_caller=by_caller and path not in the_runs, since=since.get(path, 0)) for path in paths}


async def is_fresh(files: Files, task: TaskState, fact: Fact) -> bool:
    """Whether the workspace still equals the fact's snapshot, but for the byproducts of checks, and longer logs."""
    if fact.snapshot is None:
        return False
    changes = [
        change
        for change in await _between(files, fact.snapshot, task.snapshot)
        if not (byproduct := task.leavings.get(change.path))
        or not (change.kind is ChangeKind.ADDED or byproduct.since <= fact.writes)
    ]
    if not all(is_log(change.path, task) for change in changes):
        return False
    return len(await _grown(files, fact.snapshot, task.snapshot, changes)) == len(changes)


async def changes_of(files: Files, task: TaskState) -> list[Change]:
    """What the run changed. The user's edits and the byproducts of the caller's commands are not its doing."""
    callers = {path for path, byproduct in task.leavings.items() if byproduct.by_caller}
    changes = await _between(files, task.baseline, task.snapshot)
    if changes and task.baseline and (own := await files.own_paths(task.baseline)) is not None:
        changes = [change for change in changes if change.path in own]
    return [change for change in changes if change.kind is ChangeKind.DELETED or change.path not in callers]


async def others_changes(files: Files, task: TaskState, edited: Collection[str]) -> list[str]:
    """What has changed since the baseline but for these paths, and byproducts and logs."""
    return [path for path in await changed_since(files, task, task.baseline) if path not in edited]


async def changed_since(files: Files, task: TaskState, snapshot: str | None) -> list[str]:
    """The paths that differ from an earlier snapshot, byproducts and logs aside."""
    changes = await _between(files, snapshot, task.snapshot)
    return [change.path for change in changes if change.path not in task.leavings and not is_log(change.path, task)]


async def _between(files: Files, before: str | None, after: str | None) -> Sequence[Change]:
    return await files.changes(before, after) if before and after and before != after else ()
