"""The walk that turns a folder into a tree. What has not changed since the last walk costs one `lstat`."""

import os
import stat
import time
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import NamedTuple

from quintet_actors.errors import WorkspaceError

from ..disk import FOLDER_FLAGS
from ..ignore_rules import Scope
from ..watcher import Watcher
from .borrowed import Clean, key_of
from .entries import entry_of, outline, plain
from .keeping import Allowance, Keep, keep_of
from .object_store import IGNORED, UNCHECKED, ObjectStore

# Far beyond real projects, and within the interpreter's stack and the usual limit on open files.
MAX_DEPTH = 200
# A second write within one tick of the file system's clock would leave the same times, so newer ones prove nothing.
FINE_TICK_NS, COARSE_TICK_NS = 25_000_000, 2_100_000_000
# Files that programs often keep open and write through a memory map.
MAPPED = (".db", ".sqlite", ".sqlite3", "-shm", ".mdb", ".mmap")
# The cost of work is counted in entries looked at. Reading this many bytes costs about as much as one.
BYTES_PER_STEP = 1024
STEPS_PER_REPOSITORY = 1000  # for asking git

Spend = Callable[[int], None]
# Unlike the modification time, the change time cannot be set.
_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
VANISHED = (FileNotFoundError, NotADirectoryError)


class Listing(NamedTuple):
    """What the last walk found in one folder. A mark sums up an `lstat`, and is None where that was too recent."""

    stamp: tuple[str, str, bool, int] | None
    names: list[str]
    flags: list[str]  # of their entries
    subfolders: list[tuple[str, str, bool]]  # each with its flag, and whether its ignored files are recorded
    places: dict[str, str]  # the entries of what is not looked into: "" for what is only passed by
    marks: list[int | None]
    entries: list[str]
    polled: list[str]  # the names of the files that may change without a report from the kernel
    subtrees: list[tuple[str, str]]
    trees: tuple[str, str]  # that which checks see, and the whole: with the files that are recorded for undo alone


File = tuple[str | None, int | None, str]  # its flag, mark and entry
_NO_FILE: File = None, None, ""
_USUAL = "", Keep.ALL
UNKNOWN = Listing(None, [], [], [], {}, [], [], [], [], ("", ""))


def size_of(listings: dict[str, Listing]) -> int:
    """What a walk costs, in entries. A folder costs as much as ten files."""
    return sum(len(listing.names) + 10 for listing in listings.values())


def mark_of(status: os.stat_result) -> int:
    return hash(_identity(status))


class Scan:
    """One walk. With `gather`, it fills the scope's rules from the disk as it goes."""

    def __init__(
        self,
        root: str,
        objects: ObjectStore,
        known: dict[str, Listing],
        spend: Spend,
        watcher: Watcher | None,
        *,
        gather: bool = False,
    ) -> None:
        self.watcher = watcher
        self.clean: Clean = {}  # the files whose contents git knows
        self.verified: Container[str] = ()  # the folders whose files have just been found to be as they are `known`
        self.root, self.objects, self.known, self.spend, self.gather = root, objects, known, spend, gather
        self.listings: dict[str, Listing] = {}
        self.modes: dict[str, int] = {}  # of the folders
        self.allowance = Allowance()
        self.began = time.time_ns()

    def run(self, above: Scope, unchanged: dict[str, Listing]) -> str:
        """The tree that checks see. The `unchanged` folders are taken as they are listed."""
        self.listings = unchanged
        fd = os.open(self.root, FOLDER_FLAGS)
        try:
            self.identity = (status := os.fstat(fd)).st_dev, status.st_ino
            return self._folder(fd, above, "", "", True, "")[0]
        finally:
            os.close(fd)

    def _folder(self, fd: int, outer: Scope, folder: str, flag: str, keeps: bool, group: str) -> tuple[str, str]:
        """`group` is the topmost ignored folder on the way here."""
        if self.gather and not flag:
            outer.rules.gather(self.root, folder, fd)
            if folder in outer.rules.repositories:
                self.spend(STEPS_PER_REPOSITORY)
        scope, old = outer.enter(folder, bool(flag)), self.known.get(folder, UNKNOWN)
        new = self._listing(fd, scope, old, flag, keeps, group := group or (folder if flag else ""))
        subtrees = [self._subfolder(fd, scope, *subfolder, group) for subfolder in new.subfolders]
        same = new[1:5] == old[1:5] and new.entries == old.entries and subtrees == old.subtrees
        trees = old.trees if same else self._put_trees(new, subtrees)
        self.listings[folder] = Listing._make((*new[:-2], subtrees, trees))
        return trees

    def _listing(self, fd: int, scope: Scope, old: Listing, flag: str, keeps: bool, group: str) -> Listing:
        """All of a folder's listing but its trees."""
        folder, watcher, status = scope.folder, self.watcher, os.fstat(fd)
        if watcher and not (old.stamp and old.stamp[-1] == mark_of(status) and folder in watcher):
            watcher.add(folder, fd, status.st_dev)
            status = os.fstat(fd) if old.stamp else status  # a name may have come before the watch did
        self.modes[folder] = status.st_mode
        stamp = None if (mark := self._mark(status)) is None else (scope.key, flag, keeps, mark)
        found = old if stamp and stamp == old.stamp else self._judged(fd, scope, _names(fd, self.spend), keeps)
        self.spend(len(found.names) + 1)
        same_files = found.names == old.names and found.flags == old.flags
        if same_files and (folder in self.verified or _marks(fd, old.names) == old.marks):
            return Listing._make((stamp, *found[1:5], *old[5:]))
        known = (
            dict(zip(old.names, zip(old.flags, old.marks, old.entries, strict=True), strict=True)) if old.names else {}
        )
        return Listing(stamp, *found[1:5], *self._files(fd, found, known, group), [], old.trees)

    def _judged(self, fd: int, scope: Scope, names: list[str], keeps: bool) -> Listing:
        """Which of these are files, subfolders and places."""
        found = Listing(None, [], [], [], {}, [], [], [], [], ("", ""))
        unusual = scope.unusual(names)
        for name in names:
            flag, keep = _judge(fd, scope, name, keeps) if name in unusual else _USUAL
            if flag is None and keep is Keep.PLACE:
                with suppress(*VANISHED, PermissionError):
                    found.places[name[:-1]] = outline(name[:-1], os.lstat(name[:-1], dir_fd=fd)) + UNCHECKED
            elif flag is None:
                if name != "__pycache__/" and scope.folder + name.removesuffix("/") not in scope.rules.skip:
                    found.places[name.removesuffix("/")] = ""
            elif name.endswith("/"):
                found.subfolders.append((name, flag, keep is Keep.ALL))
            else:
                found.names.append(name)
                found.flags.append(flag)
        return found

    def _put_trees(self, listing: Listing, subtrees: list[tuple[str, str]]) -> tuple[str, str]:
        whole = dict(zip(listing.names, listing.entries, strict=True)) | listing.places
        seen = whole.copy()
        if listing.places or UNCHECKED in listing.flags:
            seen = {name: entry for name, entry in whole.items() if not entry.endswith(UNCHECKED)}
        for (name, *_), trees in zip(listing.subfolders, subtrees, strict=True):
            seen[name], whole[name] = trees
        tree = self.objects.put_tree(seen)
        return tree, tree if whole == seen else self.objects.put_tree(whole)

    def _subfolder(self, parent: int, scope: Scope, name: str, flag: str, keeps: bool, group: str) -> tuple[str, str]:
        folder = scope.folder + name
        if folder in self.listings:
            return self.listings[folder].trees
        self.listings[folder] = UNKNOWN  # if it cannot be opened, the next walk must try again
        if flag == UNCHECKED and folder.count("/") > MAX_DEPTH:
            return UNKNOWN.trees
        with open_subfolder(parent, scope, name) as fd:
            return UNKNOWN.trees if fd is None else self._folder(fd, scope, folder, flag, keeps, group)

    def _files(
        self, fd: int, found: Listing, known: Mapping[str, File], group: str
    ) -> tuple[list[int | None], list[str], list[str]]:
        """The marks and entries of a listing's files, and the names of those to poll."""
        marks: list[int | None] = []
        entries, polled = [], []
        for name, flag in zip(found.names, found.flags, strict=True):
            try:
                if (status := os.lstat(name, dir_fd=fd)).st_nlink > 1 or name.endswith(MAPPED):
                    polled.append(name)
                if not flag and (blob := self.clean.get(key_of(status))) and stat.S_ISREG(status.st_mode):
                    entry = f"{status.st_mode:o}-{blob}"
                else:
                    entry = self._entry(fd, name, flag, status, known.get(name, _NO_FILE), group)
                mark = self._mark(status)
            except (*VANISHED, PermissionError):
                mark, entry = None, ""
            marks.append(mark)
            entries.append(entry)
        return marks, entries, polled

    def _entry(self, fd: int, name: str, flag: str, status: os.stat_result, known: File, group: str) -> str:
        old_flag, mark, entry = known
        # The outline is of a file that was not kept, and is the same.
        if old_flag == flag and (mark == mark_of(status) or plain(entry) == outline(name, status)):
            return entry
        self.spend(4 + status.st_size // BYTES_PER_STEP)
        entry = entry_of(fd, name, status, self.objects, self.allowance, group if flag == UNCHECKED else None)
        return entry and entry + flag

    def _mark(self, status: os.stat_result) -> int | None:
        age = self.began - status.st_ctime_ns
        settled = age > COARSE_TICK_NS or (age > FINE_TICK_NS and status.st_ctime_ns % 10_000_000)
        return hash(_identity(status)) if settled else None


def _judge(fd: int, scope: Scope, name: str, keeps: bool) -> tuple[str | None, Keep]:
    """An entry's flag, or None if a walk passes it by, and what is recorded of it for undo.

    Where `keeps` is false, as in node_modules, only protected files are recorded.
    """
    if (ignored := scope.judge(name)) is False:
        return _USUAL
    keep = keep_of(fd, scope, name) if keeps else Keep.NOTHING
    if ignored:
        return IGNORED, keep
    return UNCHECKED if keep is Keep.ALL else None, keep


def is_as_listed(fd: int, listing: Listing) -> bool:
    same_names = listing.stamp is not None and listing.stamp[-1] == hash(_identity(os.fstat(fd)))
    return same_names and _marks(fd, listing.names) == listing.marks


def _marks(fd: int, names: list[str]) -> list[int] | None:
    lstat, identity = os.lstat, _identity  # nearly all of a large walk is spent on the next line
    try:
        return [hash(identity(lstat(name, dir_fd=fd))) for name in names]
    except OSError:
        return None


def _names(fd: int, spend: Spend) -> list[str]:
    with os.scandir(fd) as found:
        names = [item.name + "/" if item.is_dir(follow_symlinks=False) else item.name for item in found]
    spend(len(names))
    return sorted(names)


def list_folder(fd: int, scope: Scope, spend: Spend) -> tuple[list[str], list[str]]:
    """The files and the subfolders that the scope sees."""
    seen = [name for name in _names(fd, spend) if scope.judge(name) is not None]
    return [name for name in seen if not name.endswith("/")], [name for name in seen if name.endswith("/")]


@contextmanager
def open_subfolder(parent: int, scope: Scope, name: str) -> Iterator[int | None]:
    """None for one that has gone or cannot be read."""
    if scope.folder.count("/") >= MAX_DEPTH:
        raise WorkspaceError(f"Folders nest more than {MAX_DEPTH} deep under {scope.folder[:60]!a}. Remove them.")
    try:
        fd = os.open(name[:-1], FOLDER_FLAGS, dir_fd=parent)
    except (*VANISHED, PermissionError):
        fd = None
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)
