"""Keeping a run's snapshots and facts up to date, for the two actors that run commands."""

from collections.abc import Sequence

from attrs import evolve

from ..errors import WorkspaceError
from ..ports import Files, Notify
from ..state.checkpoint import Contract, Work
from ..state.checks import Command, Source
from ..state.facts import Change, ChangeKind, Exit, Fact, Leaving
from .contract import owner

# Commands outside the contract leave facts too, since a later plan may name them. These bound the checkpoint.
SPARE_FACTS = 32
SPARE_COMMAND_CHARS = 1000
DETAIL_CHARS = 4000


async def begin(files: Files, work: Work, notify: Notify) -> Work:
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


async def look(files: Files, work: Work) -> Work:
    """Take a snapshot. A leaving that has changed since the last one is an ordinary file from now on."""
    if work.snapshot is None or (now := await files.snapshot(work.baseline)) == work.snapshot:
        return work
    touched = {change.path for change in await files.changes(work.snapshot, now)} if work.leavings else ()
    leavings = {path: leaving for path, leaving in work.leavings.items() if path not in touched}
    return evolve(work, snapshot=now, leavings=leavings)


async def record(files: Files, contract: Contract, work: Work, command: Command, ended: Exit, *, alone: bool) -> Work:
    """Take a snapshot after a command, which began at `work.snapshot`, and note its fact."""
    if work.snapshot is None:
        return work
    source, before = owner(contract, work, command), work
    work = await look(files, work)
    changes = await _between(files, before.snapshot, work.snapshot)
    own = {c.path for c in changes if c.kind is ChangeKind.ADDED or (source and c.path in before.leavings)}
    if source:
        new = Leaving(by_caller=source is Source.CALLER, since=work.writes)
        work = evolve(work, leavings={**work.leavings, **{path: before.leavings.get(path, new) for path in own}})
    elif len(str(command)) > SPARE_COMMAND_CHARS:
        return work
    output = ended.output[-DETAIL_CHARS:] if source and ended.status != 0 else ""
    snapshot = work.snapshot if len(own) == len(changes) else None
    fact = Fact(command=command, exit=evolve(ended, output=output), snapshot=snapshot, writes=work.writes, alone=alone)
    facts = [*(old for old in work.facts if old.command != command), fact]
    older = [old for old in facts[:-SPARE_FACTS] if owner(contract, work, old.command)]
    return evolve(work, facts=(*older, *facts[-SPARE_FACTS:]))


async def is_fresh(files: Files, work: Work, fact: Fact) -> bool:
    """The workspace still equals the fact's snapshot, but for what contract commands have left behind."""
    return fact.snapshot is not None and all(
        (leaving := work.leavings.get(change.path))
        and (change.kind is ChangeKind.ADDED or leaving.since <= fact.writes)
        for change in await _between(files, fact.snapshot, work.snapshot)
    )


async def changes_of(files: Files, work: Work) -> list[Change]:
    """What the run changed. The leavings of the caller's commands are not its doing."""
    left = {path for path, leaving in work.leavings.items() if leaving.by_caller}
    changes = await _between(files, work.baseline, work.snapshot)
    return [change for change in changes if not (change.kind is ChangeKind.ADDED and change.path in left)]


async def _between(files: Files, before: str | None, after: str | None) -> Sequence[Change]:
    return await files.changes(before, after) if before and after and before != after else ()
