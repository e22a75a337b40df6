"""Dropping, when a run ends, the versions of large files that only its own turns saw. It blocks."""

from bisect import bisect_left

from . import build_folders, provenance
from .entries import plain
from .history import Snapshots
from .journal import Kind, Record
from .object_store import position_of, split_entry, tree_of


def trim(snapshots: Snapshots, record: Record) -> None:
    objects = snapshots.objects
    named = list(snapshots.checkpoints().values())
    _join_edits(snapshots, record, sorted(at for each in named if (at := position_of(each)) is not None))
    spare = {digest for (digest,) in objects.rows("SELECT digest FROM large WHERE run = ?", record.name)}
    if not spare or record.kind == Kind.COPY:
        return
    entries = [entry for edit in snapshots.journal.edits("TRUE") for entry in edit[1:]]
    entries += [entry for (entry,) in objects.rows("SELECT after FROM unseen")]
    entries += [entry for data in snapshots.stored_listings().values() for entry in data.entries]
    entries += [*provenance.entries(objects), *build_folders.entries(objects)]
    trees = [tree_of(each) for each in named if each.startswith(record.name) and position_of(each) is None]
    snapshots.snapshot(record.name)
    entries += [entry for tree in (*trees, snapshots.whole_tree) for *_, entry in objects.differences("", tree)]
    objects.drop_large(spare - {split_entry(entry)[1] for entry in entries if entry})


def _join_edits(snapshots: Snapshots, record: Record, checkpoints: list[int]) -> None:
    """Make one of the edits to a file that have no checkpoint and no change of anyone else's between them."""
    rows, last = snapshots.objects.rows, dict[tuple[bytes, int], tuple[int, str, str]]()
    ((others,),) = rows("SELECT coalesce(max(id), 0) FROM edits WHERE record != ?", record.number)
    query = "SELECT id, path, before, after FROM edits WHERE id > ? AND undone_by IS NULL ORDER BY id"
    for number, path, before, after in rows(query, others):
        key = path, bisect_left(checkpoints, number)
        if key in last and plain(last[key][2]) == plain(before):
            earlier, before, _ = last[key]
            rows("DELETE FROM edits WHERE id = ?", earlier)
            rows("UPDATE edits SET before = ? WHERE id = ?", before, number)
        last[key] = number, before, after
