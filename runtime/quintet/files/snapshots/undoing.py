"""Undo, redo and restoring a checkpoint. Each function is a job on `Snapshots`, to be done under the lock."""

import math
import os
import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress

from attrs import frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.files import BEFORE_UNDO, Undone

from .. import disk
from ..disk import display
from . import build_folders
from .drafts import DRAFTS
from .entries import entries_at, plain
from .history import Snapshots
from .journal import Author, Edit, Kind, Record, numbers
from .object_store import position_of, run_of, split_entry, tree_of
from .provenance import last_commit
from .restore import SAVED, Restore


@frozen
class Selection:
    """A session's last runs that changed something."""

    session: str
    created: float  # an earlier session may have had its id
    runs: int | None = 1  # None for all
    run_ids: frozenset[str] = frozenset()  # if there are any, only these runs


@frozen
class Reverted:
    """What an undo or a redo did, and to which runs."""

    files: Undone
    run_ids: tuple[str, ...] = ()


def selected(snapshots: Snapshots, selection: Selection, kinds: Collection[Kind] = (Kind.RUN,)) -> list[Record]:
    """The runs, oldest first. One that is undone still counts until another changes something, so that undoing twice
    goes no further back.
    """
    records = [record for record in _of_session(snapshots, selection) if record.kind in kinds]
    if selection.run_ids:
        return [record for record in records if selection.run_ids.intersection(record.run_ids.split())]
    chosen: list[Record] = []
    counted, newest = 0, math.inf
    for record in reversed(records):
        if counted == selection.runs:
            break
        standing = "TRUE" if not counted else f"coalesce(undone_by > {newest}, TRUE)"
        if edits := snapshots.journal.edits(f"record = ? AND {standing}", record.number):
            chosen.append(record)
        if any(map(_counts, snapshots.journal.net(edits))):
            counted, newest = counted + 1, newest if counted else record.number
    return chosen[::-1]


def _of_session(snapshots: Snapshots, selection: Selection) -> list[Record]:
    if not snapshots.exists:
        return []
    return snapshots.journal.records("session = ? AND began >= ?", selection.session, selection.created)


def _counts(edit: Edit) -> bool:
    """A question may run a test that writes a log, or a build."""
    return not (edit.unchecked and (edit.of_folder or (edit.after and edit.path.endswith(".log"))))


def _is_logging(snapshots: Snapshots, edit: Edit) -> bool:
    """An ignored log that only grew has lost nothing, and a server of the user's may still be writing it."""
    if not (edit.unchecked and edit.before and edit.after and edit.path.endswith(".log")):
        return False
    before, after = (snapshots.objects.get(split_entry(entry)[1]) for entry in edit[1:])
    return before is not None and after is not None and after.startswith(before)


def undo(snapshots: Snapshots, selection: Selection, dry_run: bool) -> Reverted:
    """Take back what the runs changed, in the files that are still as they left them."""
    if snapshots.exists:
        build_folders.note_removals(snapshots)  # of a run that was killed
    if not (records := selected(snapshots, selection)):
        return Reverted(Undone((), ()))
    journal = snapshots.journal
    made, clashes = journal.edits_of(records), set[str]()
    edits = [edit.inverted() for edit in journal.net(made, clashes) if not _is_logging(snapshots, edit)]
    restore = Restore(snapshots.root, snapshots.objects, snapshots.folders(records[0].name), dry_run)
    run_ids = tuple(run_id for record in records for run_id in record.run_ids.split())
    commit = last_commit(snapshots, records[0].name, [edit.path for edit in edits])
    if dry_run or not made:
        restore.run(edits)
        return Reverted(_outcome(restore, commit=commit), run_ids)
    before, author = journal.position, Author(selection.session, " ".join(run_ids), Kind.UNDO)
    last = _of_session(snapshots, selection)[-1]
    # A second try at the same runs, as after a kill, is part of the first, so that one redo takes back both.
    again = last.kind == Kind.UNDO and last.run_ids == author.run_id
    record = last if again else journal.start(os.urandom(8).hex(), author)
    saved_in = _save_versions(snapshots, record, made, clashes)
    _mark(snapshots, record, f"record IN ({numbers(records)})")
    _carry_out(snapshots, record, edits, restore)
    if restore.done and not again:
        snapshots.save_checkpoint(BEFORE_UNDO, f"{records[-1].name}.@{before}")
    saved_in = _save_versions(snapshots, record, made, set(restore.skipped)) or saved_in
    return Reverted(_outcome(restore, saved_in, commit), run_ids)


def _save_versions(snapshots: Snapshots, record: Record, edits: Sequence[Edit], paths: Collection[str]) -> str:
    """Write out, beside the store, the versions that were there before these edits. Gives the folder, if any were."""
    folder, found = snapshots.directory / SAVED / record.name, ""
    left, counts = dict[str, str](), Counter[str]()
    for path, before, after in (edit for edit in edits if edit.path in paths):
        is_users = before and plain(before) != left.get(path)
        if is_users and (data := snapshots.objects.get(split_entry(before)[1])) is not None:
            counts[path] += 1
            folder.mkdir(parents=True, exist_ok=True)
            disk.put(found := os.path.realpath(folder), f"{path}~{counts[path]}", data)
        left[path] = plain(after)
    return found


def redo(snapshots: Snapshots, selection: Selection, dry_run: bool) -> Reverted:
    """Take back the last undo. What it has to skip stays for a later redo, and does not hold up earlier undos."""
    journal, first = snapshots.journal, None
    records = _of_session(snapshots, selection)
    for undone in (record for record in reversed(records) if record.kind == Kind.UNDO):
        if not (edits := [edit.inverted() for edit in journal.net(journal.edits_of([undone]))]):
            continue
        trial = Restore(snapshots.root, snapshots.objects, {}, dry_run=True)
        trial.run(edits)
        found = Reverted(_outcome(trial), tuple(undone.run_ids.split()))
        if not trial.done and any(record.name.startswith(f"{undone.name}-") for record in records):
            first = first or found
        elif dry_run:
            return found
        else:
            author = Author(selection.session, undone.run_ids, Kind.REDO)
            record = journal.start(f"{undone.name}-{os.urandom(4).hex()}", author)
            _mark(snapshots, record, f"record = {undone.number}")
            _carry_out(snapshots, record, edits, restore := Restore(snapshots.root, snapshots.objects, {}))
            saved_in = _save_versions(snapshots, record, journal.edits_of([undone]), set(restore.skipped))
            return Reverted(_outcome(restore, saved_in), found.run_ids)
    return first or Reverted(Undone((), ()))


def _mark(snapshots: Snapshots, record: Record, condition: str) -> None:
    snapshots.objects.rows(f"UPDATE edits SET undone_by = ? WHERE undone_by IS NULL AND {condition}", record.number)


def _carry_out(snapshots: Snapshots, record: Record, edits: Sequence[Edit], restore: Restore) -> None:
    """The intent is stored first. If this is cut off, `settle_restore` finds out how far it came."""
    snapshots.journal.set_acting(record, str(start := snapshots.journal.position))
    snapshots.journal.add(record, edits)
    snapshots.objects.commit()
    snapshots.finish_here()
    try:
        restore.run(edits)
    except OSError as error:
        raise WorkspaceError(f"Cannot restore the files: {error.strerror}. Make room, and try again.") from None
    _close(snapshots, record, start, {edit.path for edit in edits} - set(restore.done), restore.skipped)


def settle_restore(snapshots: Snapshots, record: Record) -> None:
    """Close an undo or a redo that was cut off."""
    start = int(record.acting_from or 0)
    edits = snapshots.journal.edits("record = ? AND id > ?", record.number, start)
    left = [edit.path for edit in edits if not _is_made(snapshots.root, edit)]
    for folder in {os.path.dirname(edit.path) for edit in edits}:
        with suppress(OSError):
            disk.remove_drafts(snapshots.root, folder)
    shutil.rmtree(snapshots.directory / DRAFTS, ignore_errors=True)
    _close(snapshots, record, start, left, left)


def _is_made(root: str, edit: Edit) -> bool:
    with suppress(OSError):
        now = entries_at(root, edit.path) - {""}
        return plain(edit.after) in now if edit.after else plain(edit.before) not in now
    return False


def _close(snapshots: Snapshots, record: Record, start: int, unmade: Collection[str], skipped: Collection[str]) -> None:
    """Keep of the intent what was done."""
    rows, number = snapshots.objects.rows, record.number
    snapshots.objects.db.create_function("unmade", 1, set(map(os.fsencode, unmade)).__contains__)
    snapshots.objects.db.create_function("skipped", 1, set(map(os.fsencode, skipped)).__contains__)
    rows("DELETE FROM edits WHERE record = ? AND id > ? AND unmade(path)", number, start)
    rows("UPDATE edits SET undone_by = NULL WHERE undone_by = ? AND skipped(path)", number)
    if record.kind == Kind.REDO:  # the runs' edits stand again
        redone = "(undone_by, path) IN (SELECT record, path FROM edits WHERE undone_by = ?)"
        rows(f"UPDATE edits SET undone_by = NULL WHERE {redone}", number)
    snapshots.journal.set_acting(record, None)


def _outcome(restore: Restore, saved_in: str = "", commit: str = "") -> Undone:
    restored, skipped = (tuple(sorted(map(display, paths))) for paths in (restore.done, restore.skipped))
    return Undone(restored, skipped, display(saved_in), commit)


def changed_since(snapshots: Snapshots, checkpoint: str, kind: Kind) -> list[str]:
    """The files that going back to a checkpoint would change, for an author of this kind."""
    return [display(edit.path) for edit in _edits_since(snapshots, checkpoint, kind)]


def revert(snapshots: Snapshots, checkpoint: str, kind: Kind, paths: Collection[str]) -> Undone:
    """Go back to a checkpoint in these files. The run that does so is acting, so its next look records it."""
    edits = [edit.inverted() for edit in _edits_since(snapshots, checkpoint, kind) if display(edit.path) in paths]
    restore = Restore(snapshots.root, snapshots.objects, snapshots.folders(run_of(checkpoint)))
    snapshots.objects.commit()  # what is about to be overwritten is safe first
    snapshots.finish_here()
    restore.run(edits)
    return _outcome(restore)


def _edits_since(snapshots: Snapshots, checkpoint: str, kind: Kind) -> list[Edit]:
    """The user's own calls are taken back only by another of them."""
    journal = snapshots.journal
    if (position := position_of(checkpoint)) is None:  # format 1 named a snapshot, and knew no authors
        return list(
            map(Edit._make, snapshots.differences(tree_of(checkpoint), tree_of(snapshots.snapshot(checkpoint))))
        )
    if kind is Kind.COPY:  # it knows only its own run
        made = "record IN (SELECT number FROM records WHERE name = ? AND kind = ?)"
        return journal.net(journal.edits(f"id > ? AND {made}", position, run_of(checkpoint), kind.value))
    others = Kind.COPY if kind is Kind.CALL else Kind.CALL
    made = "record IN (SELECT number FROM records WHERE kind NOT IN (?, ?))"
    return journal.net(journal.edits(f"id > ? AND {made}", position, Kind.COPY.value, others.value))


def position(snapshots: Snapshots, baseline: str, at_start: bool) -> str:
    """A checkpoint's value: the place in the journal where the run is now, or where it started."""
    journal, at = snapshots.journal, snapshots.journal.position
    if at_start and (record := journal.find(run_of(baseline))):
        ((at,),) = snapshots.objects.rows(
            "SELECT coalesce(min(id) - 1, ?) FROM edits WHERE record = ?", at, record.number
        )
    return f"{run_of(baseline)}.@{at}"
