"""A base: one snapshot's files, checked out once for many views to lie over, and never changed. It blocks."""

import marshal
from contextlib import suppress
from pathlib import Path

from quintet_actors.errors import SnapshotGone

from .extraction import extract
from .history import Snapshots
from .object_store import Trees, tree_of

FILES = "files"  # the checkout, in a base's folder
_ORIGIN = "origin"  # beside it: its tree, and the marks that the workspace's files had then
MAX_DIFFERENCES = 2000  # each view would write them all, so past this a new base is soon the cheaper


def fill(snapshots: Snapshots, snapshot: str, folder: Path) -> None:
    entries = {}
    for path, _, entry in snapshots.objects.differences("", tree := tree_of(snapshot)):
        snapshots.spend(8)
        entries[path] = entry
    (folder / FILES).mkdir(exist_ok=True)
    extract(snapshots, entries, str(folder / FILES))
    marks = {name: listing.marks for name, listing in snapshots.listings.items()}
    (folder / _ORIGIN).write_bytes(marshal.dumps((tree, marks)))


def fits(snapshots: Snapshots, snapshot: str, folder: Path) -> bool:
    with suppress(SnapshotGone, FileNotFoundError):  # pruned, or cleared from the temporary folder
        return len(differences(snapshots, snapshot, folder)) <= MAX_DIFFERENCES
    return False


def differences(snapshots: Snapshots, snapshot: str, folder: Path) -> dict[str, str]:
    """The entries that make the base show a snapshot.

    A file that has been written since is among them even if it is as it was, or a build would take it for older than
    what was made from its other contents.
    """
    tree, marks = marshal.loads((folder / _ORIGIN).read_bytes())
    trees, found = Trees(snapshots.objects, tree_of(snapshot)), dict[str, str]()
    snapshots.look_unless_listed(snapshot)
    for name, listing in snapshots.listings.items():
        if listing.marks != (old := marks.get(name, [])) or None in old:
            snapshots.spend(len(listing.names))
            known = set(old) - {None}
            paths = (name + file for file, mark in zip(listing.names, listing.marks, strict=True) if mark not in known)
            found |= {path: entry for path in paths if (entry := trees.entry(path))}
    for path, _, entry in snapshots.objects.differences(tree, tree_of(snapshot)):
        snapshots.spend(4)
        found[path] = entry
    return found
