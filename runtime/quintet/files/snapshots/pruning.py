"""Freeing the space of snapshots that no session needs. It blocks."""

from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from quintet_actors.errors import WorkspaceError

from .object_store import FILE, IN_USE, TREE, ObjectStore, run_of, split_entry, tree_of


def prune(data_dir: Path, keep: Collection[str], since: int) -> int:
    """Drop what `keep` does not need, in every workspace that has not been in use `since`. Returns the bytes freed."""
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
    for name in (FILE, f"{FILE}-journal", IN_USE):
        (directory / name).unlink(missing_ok=True)
    with suppress(OSError):
        directory.rmdir()


def _sweep(objects: ObjectStore, keep: Collection[str]) -> bool:
    """False if nothing here is needed."""
    runs = {run for (run,) in objects.rows("SELECT run FROM runs")} & set(map(run_of, keep))
    if not runs:
        return False
    objects.db.create_function("kept", 1, lambda snapshot: run_of(snapshot) in runs)
    for table, column in (("runs", "run"), ("unseen", "run"), ("pauses", "run"), ("checkpoints", "snapshot")):
        objects.rows(f"DELETE FROM {table} WHERE NOT kept({column})")
    snapshots = [*keep, *(snapshot for (snapshot,) in objects.rows("SELECT snapshot FROM checkpoints"))]
    snapshots += [snapshot for row in objects.rows("SELECT stopped, resumed FROM pauses") for snapshot in row]
    entries = [tree_of(snapshot) for snapshot in snapshots if run_of(snapshot) in runs]
    entries += [entry for row in objects.rows("SELECT before, after FROM unseen") for entry in row]
    needed = _reach(objects, entries).union(*objects.rows("SELECT rules, folders FROM runs"))
    objects.db.create_function("needed", 1, needed.__contains__)
    if objects.db.execute("DELETE FROM objects WHERE NOT needed(digest)").rowcount:
        objects.rows("DELETE FROM listings")  # they vouch for contents that are now gone
    objects.db.commit()
    return True


def _reach(objects: ObjectStore, entries: list[str]) -> set[str]:
    seen = {""}
    while entries:
        if (entry := entries.pop()) not in seen:
            seen.add(entry)
            with suppress(WorkspaceError):  # pruned earlier
                entries += objects.tree(entry).values() if entry.startswith(TREE) else ()
    return {split_entry(entry)[1] for entry in seen if entry}
