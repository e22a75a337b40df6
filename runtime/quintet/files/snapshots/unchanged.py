"""Finding, on several cores at once, the parts of a large workspace that a walk need not enter."""

import mmap
import os
from collections.abc import Sequence
from contextlib import suppress

from ..disk import FOLDER_FLAGS, folders_above
from .scan import Listing, is_as_listed

# A fork costs about as much as looking at two thousand files. At 60,000 files, one fork halves what this process does.
FILES_PER_FORK, MAX_FORKS = 10_000, 7


def unchanged_folders(root: str, known: dict[str, Listing]) -> dict[str, Listing]:
    """The listings of the folders in and below which nothing has changed. It forks: call it with no other thread."""
    changed = known.keys() - folders_as_listed(root, known, MAX_FORKS)
    above = {f"{way}/" for folder in changed for way in folders_above(folder)}
    return {folder: listing for folder, listing in known.items() if folder and folder not in above}


def folders_as_listed(root: str, known: dict[str, Listing], forks: int) -> set[str]:
    """The folders whose own names and files have not changed. With `forks`, no other thread may be running."""
    shares = min(sum(len(listing.names) for listing in known.values()) // FILES_PER_FORK, 1 + forks, _cores())
    listings = list(known.items())
    with mmap.mmap(-1, len(listings) + 1) as same:  # a share that fails leaves zeros, so its folders are walked
        children = [_fork(root, listings, range(share, len(listings), shares), same) for share in range(1, shares)]
        _compare(root, listings, range(0, len(listings), max(shares, 1)), same)
        for pid in filter(None, children):
            os.waitpid(pid, 0)
        return {folder for folder, flag in zip(known, same[:-1], strict=True) if flag}


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _fork(root: str, listings: Sequence[tuple[str, Listing]], share: range, same: mmap.mmap) -> int | None:
    try:
        if pid := os.fork():
            return pid
    except OSError:
        return None
    try:
        _compare(root, listings, share, same)
    finally:
        os._exit(0)


def _compare(root: str, listings: Sequence[tuple[str, Listing]], share: range, same: mmap.mmap) -> None:
    for index in share:
        folder, listing = listings[index]
        with suppress(OSError):
            fd = os.open(f"{root}/{folder}", FOLDER_FLAGS)
            same[index] = is_as_listed(fd, listing)
            os.close(fd)
