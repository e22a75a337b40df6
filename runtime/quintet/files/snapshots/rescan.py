"""The quick look: bringing the last walk's listings up to date at the names that the kernel has reported."""

import os
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..disk import folders_above
from ..ignore_rules import Scope
from ..watcher import Changed, Watcher
from .scan import MAPPED, UNKNOWN, VANISHED, Listing, Scan, mark_of, size_of

# To walk this many entries takes no longer than a quick look does, and misses nothing.
SMALL_WORKSPACE = 200


class Watch:
    """What is known of a workspace's changes since its last walk."""

    def __init__(self, root: str) -> None:
        self.root, self.watcher = root, Watcher()
        self.reported: set[str] = set()  # the paths, until whoever records changes clears them
        self.polled: set[str] = set()  # the folders with files whose changes the kernel may not report
        self._identity: tuple[int, int] | None = None  # of the root, while all folders are watched

    @property
    def is_on(self) -> bool:
        return self._identity is not None

    def is_worth_it(self, listings: dict[str, Listing]) -> bool:
        return not self.watcher.failed and size_of(listings) > SMALL_WORKSPACE

    def changed(self, listings: dict[str, Listing]) -> Changed | None:
        """None if it takes a walk to tell."""
        if (changed := self.watcher.changed()) is None or self._identity != _identity_of(self.root):
            return None
        for folder in self.polled & listings.keys():
            if names := set(_differing(f"{self.root}/{folder}", listings[folder])):
                changed.setdefault(folder, set()).update(names)
        self.reported.update(folder + name for folder, names in changed.items() for name in names)
        return changed

    def follow(self, walk: Scan) -> None:
        """Go on from a whole walk that was given the watcher."""
        if not self.is_worth_it(walk.listings):
            self.close()
            return
        for folder in self.watcher:
            if folder not in walk.listings:
                self.watcher.remove(folder)
        self.polled = {folder for folder, listing in walk.listings.items() if listing.polled}
        self._identity = walk.identity

    def has_reported(self, path: str) -> bool:
        return not self.reported.isdisjoint((*folders_above(path), path))

    def close(self) -> None:
        self.watcher.close()
        self.reported.clear()
        self._identity = None


def _identity_of(root: str) -> tuple[int, int]:
    status = os.lstat(root)
    return status.st_dev, status.st_ino


def _differing(place: str, listing: Listing) -> Iterator[str]:
    for name in listing.polled:
        with suppress(OSError):
            if mark_of(os.lstat(place + name)) != listing.marks[bisect_left(listing.names, name)]:
                yield name


class Rescan(Scan):
    """Enters only the folders on the way to a change. It changes the listings in place."""

    def update(self, above: Scope, changed: Changed, watch: Watch) -> bool:
        """False if a whole walk has to follow."""
        self.listings, self.known, self._watch = self.known, {}, watch
        self._named, self._is_enough = dict[str, Collection[str]](), True
        for folder, names in changed.items():
            for name in names:
                self._forget(f"{folder}{name}/")
        for folder in changed.keys() & self.listings.keys():
            for way in ("", *(f"{above}/" for above in folders_above(folder))):
                if way not in self._named:
                    self._named[way], self.known[way] = changed.get(way, ()), self.listings.pop(way)
        if self._named:
            self.run(above, self.listings)
        return self._is_enough and not self._named and not watch.watcher.failed

    def _forget(self, folder: str) -> None:
        """A folder that is named may have been moved or replaced, so all in it is walked."""
        if (listing := self.listings.pop(folder, None)) is not None:
            self.known[folder] = listing
            self._watch.watcher.remove(folder)
            for name, *_ in listing.subfolders:
                self._forget(folder + name)

    def _listing(self, fd: int, scope: Scope, old: Listing, flag: str, keeps: bool, group: str) -> Listing:
        if (names := self._named.pop(scope.folder, None)) is None:
            new = super()._listing(fd, scope, old, flag, keeps, group)
        else:
            new = self._patched(fd, scope, old, names, keeps, group) if names else old
        if new.polled:
            self._watch.polled.add(scope.folder)
            # Where a new hard link's other names are, only a walk can tell.
            self._is_enough &= all(name.endswith(MAPPED) for name in {*new.polled} - {*old.polled})
        return new

    def _patched(self, fd: int, scope: Scope, old: Listing, named: Collection[str], keeps: bool, group: str) -> Listing:
        self.spend(len(named) + len(old.names) // 8)
        found = self._judged(fd, scope, sorted(_present(fd, named)), keeps)
        spots = {name: (bisect_left(old.names, name), bisect_right(old.names, name)) for name in sorted(named)}
        earlier = {name: (old.flags[at], None, old.entries[at]) for name, (at, end) in spots.items() if at < end}
        marks, entries, polled = self._files(fd, found, earlier, group)
        polled += [name for name in old.polled if name not in named]
        columns = (old.names, found.names), (old.flags, found.flags), (old.marks, marks), (old.entries, entries)
        names, flags, marks, entries = (
            _spliced(was, spots, dict(zip(found.names, now, strict=True))) for was, now in columns
        )
        subfolders = sorted([each for each in old.subfolders if each[0][:-1] not in named] + found.subfolders)
        places = {name: entry for name, entry in old.places.items() if name not in named} | found.places
        return Listing(None, names, flags, subfolders, places, marks, entries, polled, UNKNOWN.subtrees, old.trees)


def _spliced(column: Sequence[Any], spots: Mapping[str, tuple[int, int]], new: Mapping[str, Any]) -> list[Any]:
    """A column of a listing, with the slice at each name's spot replaced by its new value, or else left out."""
    spliced, done = list[Any](), 0
    for name, (start, end) in spots.items():
        spliced += column[done:start]
        spliced += [new[name]] if name in new else []
        done = end
    return [*spliced, *column[done:]]


def _present(fd: int, names: Collection[str]) -> Iterator[str]:
    """A folder's name gets a slash."""
    for name in names:
        with suppress(*VANISHED, PermissionError):
            yield name + "/" if stat.S_ISDIR(os.lstat(name, dir_fd=fd).st_mode) else name
