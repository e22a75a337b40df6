"""Whose change it is, when quick looks have missed it and a later walk finds it.

Quick looks miss writes through a hard link or an open memory map. So each is stored, until the next walk, with the
stretch of time in which the run was acting. A file's change time, which cannot be set, then tells who wrote it.
"""

import math
import time

from ..disk import folders_above
from .entries import status_at
from .history import Snapshots
from .journal import Edit, Record

# The clock that dates files may be this far behind.
CLOCK_LAG_NS = 10_000_000


def last_quick_tree(snapshots: Snapshots, record: Record) -> str | None:
    """The whole tree at the run's last look. None if that was a walk."""
    query = "SELECT tree FROM quick_looks WHERE record = ? ORDER BY rowid DESC LIMIT 1"
    return next((tree for (tree,) in snapshots.objects.rows(query, record.number)), None)


def note_look(snapshots: Snapshots, record: Record, last_tree: str | None, acted_until: float) -> None:
    """`record` is as it was before the look."""
    snapshots.watch.reported.clear()
    if snapshots.was_quick and (record.acting_from is not None or snapshots.whole_tree != last_tree):
        began = None if record.acting_from is None else record.acting_since
        values = record.number, snapshots.whole_tree, began, min(acted_until, time.time_ns())
        snapshots.objects.rows("INSERT INTO quick_looks VALUES (?, ?, ?, ?)", *values)
    elif not snapshots.was_quick and last_tree is not None:
        snapshots.objects.rows("DELETE FROM quick_looks WHERE record = ?", record.number)


def is_the_runs(snapshots: Snapshots, record: Record, edit: Edit) -> bool:
    """For a change that a look has found after a quick one."""
    if not (edit.before and edit.after) or edit.of_folder or snapshots.watch.has_reported(edit.path):
        return record.acting_from is not None
    changed = _time_of_change(snapshots.root, edit.path)
    if record.acting_from is not None and changed >= record.acting_since - CLOCK_LAG_NS:
        return True
    query = "SELECT 1 FROM quick_looks WHERE record = ? AND ? BETWEEN acted_from - ? AND acted_until LIMIT 1"
    return bool(snapshots.objects.rows(query, record.number, changed, CLOCK_LAG_NS))


def _time_of_change(root: str, path: str) -> float:
    """A file that came with its folder is as old as the move, which dated that folder and the one around it."""
    if (status := status_at(root, path)) is None:
        return math.inf
    folders = [status_at(root, folder) for folder in folders_above(path)]
    times = [folder.st_ctime_ns if folder else time.time_ns() for folder in (status_at(root, "."), *folders)]
    return max([status.st_ctime_ns, *map(min, times, times[1:])])
