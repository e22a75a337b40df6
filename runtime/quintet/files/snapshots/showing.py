"""What runs changed, as a diff to read or a patch to apply. Each function is a job on `Snapshots`."""

import json
from collections.abc import Collection, Iterable, Sequence

from quintet_actors.errors import WorkspaceError

from .. import disk, patches
from ..diffs import ABSENT, MAX_TEXT_BYTES, Side, unified
from ..disk import display
from .entries import entries_at, plain
from .history import Snapshots
from .journal import Edit, Kind, Record
from .object_store import run_of, split_entry, tree_of
from .scan import BYTES_PER_STEP
from .undoing import Selection, selected

# Beyond this a diff only names the files.
MAX_DIFF_CHARACTERS = 8 << 20


def diff_between(snapshots: Snapshots, before: str, after: str, only: Collection[str] | None) -> str:
    edits = map(Edit._make, snapshots.differences(tree_of(before), tree_of(after)))
    return _diff(snapshots, (edit for edit in edits if only is None or display(edit.path) in only))


def diff_of_run(snapshots: Snapshots, baseline: str, only: Collection[str]) -> str:
    edits = _shown(snapshots, snapshots.journal.records("name = ?", run_of(baseline)))
    return _diff(snapshots, (edit for edit in edits if display(edit.path) in only))


def diff(snapshots: Snapshots, selection: Selection) -> str:
    return _diff(snapshots, _of_runs(snapshots, selection))


def patch(snapshots: Snapshots, selection: Selection) -> bytes:
    return b"".join(_patch(snapshots, edit) for edit in _of_runs(snapshots, selection))


def _of_runs(snapshots: Snapshots, selection: Selection) -> list[Edit]:
    """Work in a private copy is shown only while it is the session's latest."""
    records = selected(snapshots, selection, (Kind.RUN, Kind.COPY))
    if records and records[-1].kind == Kind.COPY:
        return _shown(snapshots, records[-1:])
    return _shown(snapshots, selected(snapshots, selection)) if records else []


def _shown(snapshots: Snapshots, records: Sequence[Record]) -> list[Edit]:
    """Ignored files and what the caller's checks wrote are left out."""
    journal, edits = snapshots.journal, []
    for record in records:
        byproducts = set(json.loads(record.byproducts))
        own = journal.edits_of([record], undone_too=True)
        edits += [edit for edit in own if not edit.unchecked and display(edit.path) not in byproducts]
    return journal.net(edits)


def _diff(snapshots: Snapshots, edits: Iterable[Edit]) -> str:
    parts, size = [], 0
    for path, old, new in edits:
        limit = MAX_TEXT_BYTES if size < MAX_DIFF_CHARACTERS else 0
        parts.append(unified(path, _side(snapshots, old, limit), _side(snapshots, new, limit)))
        size += len(parts[-1])
    return "".join(parts)


def _patch(snapshots: Snapshots, edit: Edit) -> bytes:
    old, new, old_id = _side(snapshots, edit.before), _side(snapshots, edit.after), ""
    if new.data is None and plain(edit.after) in entries_at(snapshots.root, edit.path):
        snapshots.finish_elsewhere()
        with disk.open_file(snapshots.root, edit.path) as file:
            new = Side(new.mode, file.read())
    if old.data is None:
        found = snapshots.objects.rows("SELECT id FROM blob_ids WHERE digest = ?", split_entry(edit.before)[1])
        old_id = found[0][0] if found else ""
    if new.data is None or not (old_id or old.data is not None):
        raise WorkspaceError(f"No patch can hold {display(edit.path)}: it was too large to keep, or unreadable.")
    return patches.patch(edit.path, old, new, old_id)


def _side(snapshots: Snapshots, entry: str, limit: int | None = None) -> Side:
    """It has no contents if they are known to be longer than `limit`."""
    if not entry:
        return ABSENT
    mode, digest = split_entry(entry)
    size = snapshots.objects.least_size(digest)
    if limit is not None and size >= limit:
        return Side(mode, None)
    snapshots.spend(16 * size // BYTES_PER_STEP)  # matching lines is slower than reading them
    data = snapshots.objects.get(digest)
    snapshots.spend(16 * (len(data or b"") - size) // BYTES_PER_STEP)
    return Side(mode, data)
