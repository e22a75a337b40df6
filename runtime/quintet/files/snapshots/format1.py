"""Bringing a run of snapshot format 1, which had no journal, into the journal. It blocks."""

import os
from itertools import chain

from .history import Snapshots
from .journal import Author, Edit
from .object_store import UNCHECKED, run_of, tree_of


def adopt(snapshots: Snapshots, baseline: str, final: str, author: Author, byproducts: list[str]) -> None:
    """Record as the run's all that changed from its first snapshot to its last, but for the time between resumes.

    Only the session knows these two, so it cannot be done with the rest of the migration.
    """
    run, journal, rows = run_of(baseline), snapshots.journal, snapshots.objects.rows
    if journal.find(run):
        return
    snapshots.scope(run)  # raises if the run is gone
    record = journal.start(run, author)
    pauses = rows("SELECT stopped, resumed FROM pauses WHERE run = ? ORDER BY rowid", run)
    trees = [tree_of(snapshot) for snapshot in (baseline, *chain.from_iterable(pauses), final)]
    for start, end in zip(trees[::2], trees[1::2], strict=True):
        journal.add(record, list(map(Edit._make, snapshots.differences(start, end))))
    for name, *entries in rows("SELECT path, before, after FROM unseen WHERE run = ?", run):
        journal.add(record, [Edit(os.fsdecode(name), *(entry and entry + UNCHECKED for entry in entries))])
    journal.set_byproducts(record, byproducts)
