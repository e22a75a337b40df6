"""Finding files under the ignore rules as they are now."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from . import disk
from .ignore_rules import IgnoreRules, Scope
from .patterns import Glob
from .project import FOREIGN_FOLDERS, VENV_SIGN, project_files
from .snapshots.history import Snapshots
from .snapshots.scan import Spend, list_folder, open_subfolder


def find(snapshots: Snapshots, start: str, pattern: str, limit: int) -> tuple[list[str], int]:
    """The shallowest paths under the folder `start` that match, and how many match in all."""
    glob, cut = Glob(pattern), len(start)
    with disk.reported("search", start or "."):
        paths = walk(
            snapshots.root, start, snapshots.skip, lambda folder: glob.may_reach(folder[cut:]), snapshots.spend
        )
        found = [path for path in paths if glob.names(path[cut:])]
    return heapq.nsmallest(limit, found, key=lambda path: path[:-1].count("/")), len(found)


def project_paths(snapshots: Snapshots, limit: int) -> list[str]:
    """The first of `project_files`. The last look's listings save a walk, unless they leave out a layer."""
    listed = snapshots.is_listed and not snapshots.layers
    return list(islice(_listed_files(snapshots) if listed else project_files(snapshots.root), limit))


def _listed_files(snapshots: Snapshots) -> Iterator[str]:
    waiting = deque([""])
    while waiting:
        listing = snapshots.listings[folder := waiting.popleft()]
        if not (folder and VENV_SIGN in listing.names):
            yield from (folder + name for name, flag in zip(listing.names, listing.flags, strict=True) if not flag)
            waiting += (
                folder + name for name, flag, _ in listing.subfolders if not (flag or name[:-1] in FOREIGN_FOLDERS)
            )


def walk(root: str, start: str, skip: Sequence[str], enter: Callable[[str], bool], spend: Spend) -> Iterator[str]:
    """Files and folders under `start`, which is entered even if ignored. Folders end with a slash; the root is ""."""

    def visit(fd: int, outer: Scope, folder: str) -> Iterator[str]:
        outer.rules.gather(root, folder, fd)
        scope = outer.enter(folder, False)
        if len(folder) < len(start):
            name = start[len(folder) : start.index("/", len(folder)) + 1]
            with disk.parent_of(root, folder + name) as (inner, _):
                yield from visit(inner, scope, folder + name)
            return
        names, subfolders = list_folder(fd, scope, spend)
        yield from (folder + name for name in names)
        for name in subfolders:
            yield folder + name
            with open_subfolder(fd, scope, name) as below:
                yield from visit(below, scope, folder + name) if below is not None and enter(folder + name) else ()

    with disk.parent_of(root, "") as (top, _):
        yield from visit(top, Scope.above(root, IgnoreRules([], list(skip))), "")
