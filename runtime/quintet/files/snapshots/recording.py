"""Telling a run's changes from the user's. Each function is a job on `Snapshots`.

A run is acting while one of its calls, checks or background jobs is running. What changes between two looks goes
into the journal if the run was acting then. That it is acting is stored first, so a crash loses no change.
"""

import math
import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from .. import disk
from ..disk import display
from . import build_folders, provenance, unreported
from .entries import entry_at, plain, status_at
from .history import Snapshots
from .journal import Author, Edit, Kind, Record
from .object_store import UNCHECKED, WRITER_ENDED, run_of, split_entry
from .restore import Restore, is_restorable
from .trimming import trim
from .undoing import settle_restore


def look(
    snapshots: Snapshots,
    baseline: str | None,
    author: Author,
    acting: bool,
    acted_until: float = math.inf,
    quick: bool = False,
) -> str:
    """Take a snapshot, and say whether the run is acting from now on. A job may have ended since the last."""
    if not snapshots.is_copy:
        provenance.note_jobs(snapshots, last_time=True)
    snapshot = snapshots.snapshot(baseline, quick) if baseline else snapshots.baseline(quick)
    record = snapshots.journal.start(run_of(snapshot), author)
    if record.acting_from is None:
        provenance.adopt_commits(snapshots)
    _record_changes(snapshots, record, acted_until)
    if acting and author.run_id and not snapshots.is_copy:
        build_folders.keep(snapshots, record, author.run_id)
    if (tree := snapshots.whole_tree if acting else None) != record.acting_from:
        snapshots.journal.set_acting(record, tree)
    return snapshot


def _record_changes(snapshots: Snapshots, record: Record, acted_until: float) -> None:
    """Put the run's share of what a look has just found into the journal."""
    was_acting, quick_tree = record.acting_from is not None, unreported.last_quick_tree(snapshots, record)
    last = record.acting_from if was_acting else quick_tree
    walked = map(Edit._make, () if last is None else snapshots.differences(last, snapshots.whole_tree))
    found = {
        edit.path: edit for edit in walked if quick_tree is None or unreported.is_the_runs(snapshots, record, edit)
    }
    written = {edit.path: edit for edit in _written_ignored_files(snapshots, record.name)}
    if was_acting:
        edits = [edit for edit in (found | written).values() if edit.before != edit.after]
        _close_span(snapshots, record, _made_by(snapshots.root, edits, acted_until))
    elif found:
        _close_span(snapshots, record, list(found.values()))
    unreported.note_look(snapshots, record, quick_tree, acted_until)


def _close_span(snapshots: Snapshots, record: Record, edits: list[Edit]) -> None:
    """Every stretch of time in which a run was acting ends here, with its edits."""
    snapshots.journal.add(record, edits)
    if record.kind != Kind.CALL:
        provenance.note(snapshots, edits)
        provenance.note_install(snapshots, record.name, edits)


def _written_ignored_files(snapshots: Snapshots, run: str) -> Iterator[Edit]:
    """Each ignored file that a file tool has written, as of the last look and now. A walk may not keep it."""
    objects = snapshots.objects
    for name, last in objects.rows("SELECT path, after FROM unseen WHERE run = ?", run):
        if (now := entry_at(snapshots.root, path := os.fsdecode(name), objects)) != last:
            objects.rows("UPDATE unseen SET after = ? WHERE run = ? AND path = ?", now, run, name)
        yield Edit(path, last and last + UNCHECKED, now and now + UNCHECKED)


def write(snapshots: Snapshots, baseline: str | None, path: str, data: bytes) -> None:
    """Replace a file. Its contents are stored first, so that undo can bring back even one that no walk keeps."""
    if baseline:
        run, objects = run_of(baseline), snapshots.objects
        entry = entry_at(snapshots.root, path, objects)
        if _was_missed(snapshots, run, path, entry):
            look(snapshots, baseline, Author(), True)
        if not snapshots.scope(run).sees(path):
            objects.rows("INSERT OR IGNORE INTO unseen VALUES (?, ?, ?, ?)", run, os.fsencode(path), entry, entry)
        objects.commit()
    with disk.reported("write", path):
        disk.put(snapshots.root, path, data)


def _was_missed(snapshots: Snapshots, run: str, path: str, entry: str) -> bool:
    """Whether the file had changed before this call began, and a quick look did not see it."""
    if not snapshots.was_quick or plain(snapshots.listed_entry(path) or entry) == entry:
        return False
    record, status = snapshots.journal.find(run), status_at(snapshots.root, path)
    return bool(record and status and record.acting_from is not None and status.st_ctime_ns < record.acting_since)


def is_unsettled(snapshots: Snapshots) -> bool:
    return snapshots.exists and bool(snapshots.journal.records(_OPEN))


def settle(snapshots: Snapshots) -> None:
    """Close what a crash or a full disk left open. Call it under the lock, before any other change."""
    for record in snapshots.journal.records(_OPEN):
        if record.kind in (Kind.UNDO, Kind.REDO):
            settle_restore(snapshots, record)
            continue
        snapshots.snapshot(record.name)
        _record_changes(snapshots, record, _end_of(snapshots, record))
        snapshots.journal.set_acting(record, None)


_OPEN = f"(acting_from IS NOT NULL OR number IN (SELECT record FROM quick_looks)) AND kind != '{Kind.COPY}'"


def _end_of(snapshots: Snapshots, record: Record) -> float:
    """When the run and all its commands had ended. After a power cut nobody knows."""
    with suppress(OSError):
        if (ended := (snapshots.directory / WRITER_ENDED).stat().st_mtime_ns) > record.acting_since:
            return ended
    return math.inf


def _made_by(root: str, edits: list[Edit], time: float) -> list[Edit]:
    """The edits that are no later than a file time. A deletion has none, and bringing a file back loses nothing."""
    if time == math.inf:
        return edits
    return [edit for edit in edits if (status := status_at(root, edit.path)) is None or status.st_ctime_ns <= time]


def changed_by_others(snapshots: Snapshots, author: Author, path: str, seen: str | None, now: str) -> bool:
    """Follow the session's own edits back from the file as it is. A gap between them is someone else's change."""
    own = "undone_by IS NULL AND record IN (SELECT number FROM records WHERE session = ? AND kind = ?)"
    values = os.fsencode(path), author.session, author.kind.value
    for edit in reversed(snapshots.journal.edits(f"path = ? AND {own}", *values) if snapshots.exists else ()):
        if not edit.after or _digest(snapshots, edit.after) != now:
            return True
        if not edit.before or seen in (None, now := _digest(snapshots, edit.before)):
            return False
    return seen is not None


def _digest(snapshots: Snapshots, entry: str) -> str:
    return snapshots.objects.own_digest(split_entry(entry)[1])


def own_paths(snapshots: Snapshots, baseline: str) -> set[str] | None:
    """The files that a run has changed. None if it has no record."""
    journal = snapshots.journal
    if (record := journal.find(run_of(baseline))) is None:
        return None
    return {display(edit.path) for edit in journal.net(journal.edits_of([record]))}


def end_run(snapshots: Snapshots, baseline: str, byproducts: Collection[str]) -> dict[str, bool]:
    """Drop what only the run's own turns needed. Gives the ignored files that it lost, and whether each is kept."""
    journal = snapshots.journal
    if (record := journal.find(run_of(baseline))) is None:
        return {}
    if byproducts or record.byproducts != "[]":
        journal.set_byproducts(record, byproducts)
    if record.acting_from is not None:  # a job may outlive the run
        journal.set_acting(record, None)
    built = {} if snapshots.is_copy else build_folders.note_removals(snapshots)
    trim(snapshots, record)
    edits = journal.net(journal.edits_of([record]))
    ignored = [edit for edit in edits if edit.unchecked and edit.before and not (edit.of_folder and edit.after)]
    gone = {edit.path for edit in ignored if not is_restorable(snapshots.objects, edit.before)}
    if gone:
        gone -= Restore(snapshots.root, snapshots.objects, {}).moves([edit.inverted() for edit in edits]).keys()
    lost = {edit.path: edit.path not in gone for edit in ignored if edit.path in gone or not edit.after}
    # Each build removes some of the last one's files, so only a build folder that is gone is told of.
    folders = {folder: True for folder in built.values() if status_at(snapshots.root, folder) is None}
    return {display(path): kept for path, kept in (folders | lost).items() if path not in built}
