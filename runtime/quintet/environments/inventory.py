"""The paths of a tree that matter to a command: secrets, ruled paths, repositories and bytecode.

It blocks, and lists again only the folders that changed.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from attrs import frozen

# A folder's time of change moves in ticks, so a listing this close to it may have missed a change within the tick.
_TICK_NS = 20_000_000
# What others wrote, in great numbers of files that are neither the user's secrets nor the model's to edit.
DEPENDENCIES = frozenset({"node_modules", "site-packages", "dist-packages"})


class PathKind(Enum):
    SECRET = auto()  # by its name alone
    HIDDEN = auto()
    READ_ONLY = auto()
    REPOSITORY = auto()
    BYTECODE = auto()


Classify = Callable[[str, str, bool], PathKind | None]  # from a folder's path ("" or ending in "/"), a name, and is_dir


@frozen
class _Scanned:
    stamp: tuple[int, int] | None
    folders: list[str]
    finds: list[tuple[PathKind, str]]


class Inventory:
    def __init__(self, top: Path, classify: Classify | None) -> None:
        self._top, self._classify = f"{top}/", classify
        self._listings: dict[str, _Scanned] = {}

    def finds(self, start: str = "") -> Iterator[tuple[PathKind, str]]:
        """Each find under the folder `start`, with its whole path. Links are passed over."""
        pending = [start]
        while pending:
            folder = pending.pop()
            try:
                listing = self._listing(folder)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # a command could open it again with chmod, and read what was never looked at
                yield PathKind.HIDDEN, self._top + folder
                continue
            pending += listing.folders
            yield from listing.finds

    def _listing(self, folder: str) -> _Scanned:
        status = os.stat(f"{self._top}{folder}.")
        stamp = status.st_ino, status.st_ctime_ns
        if (known := self._listings.get(folder)) and known.stamp == stamp:
            return known
        whole_seconds = status.st_ctime_ns % 10**9 == 0
        settled = time.time_ns() - status.st_ctime_ns > (2 * 10**9 if whole_seconds else _TICK_NS)
        listing = _Scanned(stamp if settled else None, [], [])
        with os.scandir(self._top + folder) as entries:
            for entry in entries:
                if entry.is_symlink():  # to mask its target would let the model blank any file for the verifiers
                    continue
                is_dir = entry.is_dir(follow_symlinks=False)
                if find := self._find(folder, entry.name, is_dir):
                    listing.finds.append((find, entry.path))
                if is_dir and find in (None, PathKind.READ_ONLY) and entry.name not in DEPENDENCIES:
                    listing.folders.append(f"{folder}{entry.name}/")
        self._listings[folder] = listing
        return listing

    def _find(self, folder: str, name: str, is_dir: bool) -> PathKind | None:
        if name == ".git":
            return PathKind.REPOSITORY
        if name == "__pycache__" and is_dir:
            return PathKind.BYTECODE
        return self._classify(folder, name, is_dir) if self._classify else None


def drop_stale_bytecode(cache: str, *, for_check: bool) -> None:
    """Delete what was compiled before its source last changed, and for a check all that was compiled.

    Python goes by size and whole seconds, and so runs the old code after a quick edit that keeps the size.
    No snapshot sees bytecode, so a check could not tell one that was made from other code.
    """
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            source = f"{cache.removesuffix('__pycache__')}{entry.name.partition('.')[0]}.py"
            with suppress(OSError):
                stale = os.stat(source).st_ctime_ns >= entry.stat().st_mtime_ns
                if entry.name.endswith(".pyc") and (stale or for_check):
                    os.unlink(entry.path)
