"""Moving changes between a workspace and a private copy that shares its store. These are jobs on `Snapshots`."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator

from quintet_actors.acceptance.outputs import is_named_as_log
from quintet_actors.ports.origin import Merge

from ..disk import display
from ..merge import merge
from . import recording
from .entries import entry_at, plain
from .history import Snapshots
from .journal import Author, Edit, Kind, Record
from .object_store import ObjectStore, run_of, split_entry, tree_of
from .restore import Restore, is_restorable


def merge_into_copy(copy: Snapshots, base: str, theirs: str, byproducts: Collection[str]) -> Merge:
    """Make in the copy what the workspace has changed from `base` to `theirs`: all of it, or nothing."""
    ours = {edit.path: edit.after for edit in _between(copy, base, copy.snapshot(base))}
    changes, edits, conflicts = _between(copy, base, theirs), [], []
    for path, old, new in changes:
        mine = ours.get(path, old)
        if (merged := new if display(path) in byproducts else _merged(copy.objects, old, mine, new)) is None:
            conflicts.append(path)
        else:
            edits.append(Edit(path, mine, merged))
    if not conflicts:
        conflicts = _make_all(copy, run_of(base), edits)
    if changes and not conflicts:
        rebase(copy, theirs)
    return Merge(workspace=theirs, changed=_shown(edit.path for edit in changes), conflicts=_shown(conflicts))


def _merged(objects: ObjectStore, base: str, ours: str, theirs: str) -> str | None:
    """The entry with both changes. None if they clash."""
    if plain(ours) in (plain(base), plain(theirs)):
        return theirs
    if not all(entry and stat.S_ISREG(split_entry(entry)[0]) for entry in (base, ours, theirs)):
        return None
    (base_mode, old), (our_mode, mine), (their_mode, other) = (
        (mode, objects.get(digest)) for mode, digest in map(split_entry, (base, ours, theirs))
    )
    if old is None or mine is None or other is None or not (merged := merge(old, mine, other)).clean:
        return None
    return f"{their_mode if our_mode == base_mode else our_mode:o}-{objects.put(merged.data)}"


def rebase(copy: Snapshots, baseline: str) -> None:
    """Make the run's record say how the copy differs from `baseline`, after a merge or in a new copy."""
    if record := copy.journal.find(run_of(baseline)):
        edits = _between(copy, baseline, copy.snapshot(baseline)) + _left_ignored(copy, record)
        copy.objects.rows("DELETE FROM edits WHERE record = ?", record.number)
        copy.journal.add(record, edits)
        copy.journal.set_acting(record, None)


def ignored_work(copy: Snapshots, baseline: str, artifacts: Collection[str], workspace: str) -> dict[str, str]:
    """The entries of the ignored files that are part of the work: artifacts, and what a file tool wrote.

    So is what a command wrote, since a check may have passed on it, unless it has changed in the `workspace` too.
    """
    run, objects = run_of(baseline), copy.objects
    paths = {os.fsdecode(path) for (path,) in objects.rows("SELECT path FROM unseen WHERE run = ?", run)}
    paths |= {path for artifact in artifacts for path in _files_at(copy.written, artifact)}
    left = _left_ignored(copy, record) if (record := copy.journal.find(run)) else []
    paths |= {path for path, before, _ in left if entry_at(workspace, path, objects) == plain(before)}
    entries = {path: entry_at(copy.root, path, objects) for path in paths if not copy.scope(run).sees(path)}
    return {path: entry for path, entry in entries.items() if entry}


def _left_ignored(copy: Snapshots, record: Record) -> list[Edit]:
    """The ignored files that a run wrote and the store holds. Logs, build output and packages are left out."""
    edits = copy.journal.net(edit for edit in copy.journal.edits_of([record]) if edit.unchecked)
    edits = [edit for edit in edits if not is_named_as_log(edit.path)]
    return [edit for edit in edits if edit.after and not edit.of_folder and is_restorable(copy.objects, edit.after)]


def _files_at(root: str, path: str) -> Iterator[str]:
    yield path
    for folder, _, names in os.walk(os.path.join(root, path)):
        yield from (os.path.relpath(os.path.join(folder, name), root) for name in names)


def land(
    workspace: Snapshots, base: str, final: str, paths: Collection[str], ignored: dict[str, str], author: Author
) -> str | None:
    """Take these paths from `base` to `final`, as a run that undo takes back. None if any is no longer as in `base`.

    Gives the snapshot of the workspace that the copy now stands on.
    """
    objects, name = workspace.objects, f"{run_of(base)}-landed"
    edits = [edit for edit in _between(workspace, base, final) if display(edit.path) in paths]
    unseen = [Edit(path, entry_at(workspace.root, path, objects), entry) for path, entry in ignored.items()]
    if not (edits or unseen):
        return base
    objects.rows("INSERT OR IGNORE INTO runs SELECT ?, rules, folders FROM runs WHERE run = ?", name, run_of(base))
    if tree_of(workspace.snapshot(name)) != tree_of(base):
        return None
    for path, before, _ in unseen:
        objects.rows("INSERT OR IGNORE INTO unseen VALUES (?, ?, ?, ?)", name, os.fsencode(path), before, before)
    recording.look(workspace, name, author, True)
    try:
        skipped = _make_all(workspace, name, [*edits, *unseen])
    finally:
        landed = recording.look(workspace, name, author, False)
    return None if skipped else f"{run_of(base)}.{tree_of(landed)}"


def has_landed(workspace: Snapshots, author: Author, other_than: str) -> bool:
    """Whether another copy's work has landed under this author's name."""
    query = "session = ? AND run_ids = ? AND kind = ? AND name != ?"
    values = author.session, author.run_id, Kind.RUN.value, f"{run_of(other_than)}-landed"
    return bool(workspace.journal.records(f"{query} AND number IN (SELECT record FROM edits)", *values))


def _make_all(snapshots: Snapshots, run: str, edits: list[Edit]) -> list[str]:
    """Make the edits, unless one cannot be made. Gives the paths that stood in the way."""
    for dry_run in (True, False):
        restore = Restore(snapshots.root, snapshots.objects, snapshots.folders(run), dry_run)
        restore.run(edits)
        if restore.skipped:
            return restore.skipped
        snapshots.objects.db.commit()
        snapshots.finish_here()
    return []


def _between(snapshots: Snapshots, before: str, after: str) -> list[Edit]:
    return [Edit(*each) for each in snapshots.differences(tree_of(before), tree_of(after))]


def _shown(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(display, paths)))
