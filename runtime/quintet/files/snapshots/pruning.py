"""Freeing the space of snapshots that no session needs. It blocks."""

import shutil
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from quintet_actors.errors import WorkspaceError

from . import borrowed, build_folders, provenance
from .drafts import DRAFTS
from .object_store import (
    COMPANIONS,
    FILE,
    IN_USE,
    TREE,
    WRITER_ENDED,
    ObjectStore,
    position_of,
    run_of,
    split_entry,
    tree_of,
)
from .restore import SAVED


def prune(data_dir: Path, keep: Collection[str], since: int) -> int:
    """Drop what the snapshots and sessions in `keep` do not need, in every workspace that has not been in use `since`.

    Returns the bytes freed.
    """
    freed = 0
    for file in data_dir.glob(f"*/{FILE}"):
        with suppress(BlockingIOError, FileNotFoundError), closing(ObjectStore(file.parent, pruning=True)) as objects:
            if (file.parent / IN_USE).stat().st_mtime_ns < since:
                size = file.stat().st_size
                if _sweep(objects, keep):
                    size -= file.stat().st_size
                else:
                    _remove(file.parent)
                freed += max(size, 0)
    return freed


def _remove(directory: Path) -> None:
    """The lock goes last, since a run may start afresh here as soon as it has gone."""
    for name in (DRAFTS, SAVED, borrowed.FOLDER):
        shutil.rmtree(directory / name, ignore_errors=True)
    for name in (FILE, *(FILE + ending for ending in COMPANIONS), WRITER_ENDED, provenance.JOBS_ENDED, IN_USE):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()


def _sweep(objects: ObjectStore, keep: Collection[str]) -> bool:
    """False if nothing here is needed."""
    named = set(map(run_of, keep))
    objects.db.create_function("is_kept", 2, lambda session, run: session in keep or run in named)
    objects.rows("DELETE FROM records WHERE NOT is_kept(session, name)")
    for table in ("edits", "quick_looks"):
        objects.rows(f"DELETE FROM {table} WHERE record NOT IN (SELECT number FROM records)")
    recorded = {name for (name,) in objects.rows("SELECT name FROM records")}
    runs = {run for (run,) in objects.rows("SELECT run FROM runs")} & (named | recorded)
    if not (runs or provenance.is_needed(objects)):
        return False
    objects.db.create_function("kept", 1, lambda snapshot: run_of(snapshot) in runs)
    for table, column in (("runs", "run"), ("unseen", "run"), ("pauses", "run"), ("checkpoints", "snapshot")):
        objects.rows(f"DELETE FROM {table} WHERE NOT kept({column})")
    needed = _needed(objects, keep, runs)
    objects.db.create_function("needed", 1, needed.__contains__)
    large = [digest for (digest,) in objects.rows("SELECT digest FROM large") if digest not in needed]
    objects.drop_large(large)
    dropped = [objects.db.execute(f"DELETE FROM {table} WHERE NOT needed(digest)") for table in ("objects", "blob_ids")]
    if large or any(cursor.rowcount for cursor in dropped):
        objects.rows("DELETE FROM listings")  # they vouch for contents that are now gone
    objects.commit()
    objects.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    return True


def _needed(objects: ObjectStore, keep: Collection[str], runs: Collection[str]) -> set[str]:
    """The digests of all that the remaining rows lead to."""
    snapshots = [*keep, *(snapshot for (snapshot,) in objects.rows("SELECT snapshot FROM checkpoints"))]
    snapshots += [snapshot for row in objects.rows("SELECT stopped, resumed FROM pauses") for snapshot in row]
    entries = [tree_of(each) for each in snapshots if run_of(each) in runs and position_of(each) is None]
    acting = objects.rows(
        "SELECT acting_from FROM records WHERE acting_from IS NOT NULL UNION SELECT tree FROM quick_looks"
    )
    entries += [tree for (tree,) in acting if tree.startswith(TREE)]
    for table in ("unseen", "edits"):
        entries += [entry for row in objects.rows(f"SELECT before, after FROM {table}") for entry in row]
    entries += [*provenance.entries(objects), *build_folders.entries(objects)]
    return _reach(objects, entries).union(*objects.rows("SELECT rules, folders FROM runs"))


def _reach(objects: ObjectStore, entries: list[str]) -> set[str]:
    seen = {""}
    while entries:
        if (entry := entries.pop()) not in seen:
            seen.add(entry)
            with suppress(WorkspaceError):  # pruned earlier
                entries += objects.tree(entry).values() if entry.startswith(TREE) else ()
    return {split_entry(entry)[1] for entry in seen if entry}
