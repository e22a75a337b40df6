"""Whether anything in a tree has been written lately, ignored or not. It blocks."""

import os

from .history import Snapshots

# To look further would take longer than many checks do.
MAX_ENTRIES = 100_000


def written_since(snapshots: Snapshots, moment_ns: int) -> bool:
    """Also true if that cannot be told."""
    root, skip, waiting, seen = snapshots.written, snapshots.skip, [""], 0
    try:
        if os.stat(root).st_ctime_ns > moment_ns:
            return True
        while waiting and seen < MAX_ENTRIES:
            with os.scandir(f"{root}/{(folder := waiting.pop())}") as items:
                for item in items:
                    if item.name != ".git" and folder + item.name not in skip:
                        seen += 1
                        snapshots.spend(1)
                        if item.stat(follow_symlinks=False).st_ctime_ns > moment_ns:
                            return True
                        if item.is_dir(follow_symlinks=False):
                            waiting.append(f"{folder}{item.name}/")
    except OSError:
        return True
    return bool(waiting)
