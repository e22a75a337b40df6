"""The walk that turns a folder into a tree. What has not changed since the last walk costs one `lstat`."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import NamedTuple

from quintet_actors.errors import WorkspaceError

from ..disk import FOLDER_FLAGS, open_in
from ..ignore_rules import Scope
from .object_store import IGNORED, ObjectStore, digest_of, digest_of_file

# Larger files are data rather than source. They are only hashed, so undo cannot bring them back.
MAX_KEPT_BYTES = 32 << 20
# A folder of media must not be copied whole: once one walk has read this much, it keeps only files of a source's size.
GENEROUS_BYTES, SOURCE_BYTES = 1 << 30, 64 << 10
# Hashing a larger file would take many seconds, so its times and size stand for it.
MAX_HASHED_BYTES = 1 << 30
# Far beyond real projects, and within the interpreter's stack and the usual limit on open files.
MAX_DEPTH = 200
# A second write within one tick of the file system's clock would leave the same times, so newer ones prove nothing.
FINE_TICK_NS, COARSE_TICK_NS = 25_000_000, 2_100_000_000
# The cost of work is counted in entries looked at. Reading this many bytes costs about as much as one.
BYTES_PER_STEP = 1024
STEPS_PER_REPOSITORY = 1000  # for asking git

Spend = Callable[[int], None]
# Unlike the modification time, the change time cannot be set.
_identity = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_VANISHED = (FileNotFoundError, NotADirectoryError)


class Listing(NamedTuple):
    """What the last walk found in one folder. A mark sums up an `lstat`, and is None where that was too recent."""

    stamp: tuple[str, bool, int] | None
    names: list[str]
    pulled: list[str]  # those of the names that are ignored
    subfolders: list[tuple[str, bool]]
    marks: list[int | None]
    entries: list[str]
    subtrees: list[str]
    tree: str


_UNKNOWN = Listing(None, [], [], [], [], [], [], "")


class Scan:
    """One walk. With `gather`, it fills the scope's rules from the disk as it goes."""

    def __init__(
        self, root: str, objects: ObjectStore, known: dict[str, Listing], spend: Spend, *, gather: bool
    ) -> None:
        self.root, self.objects, self.known, self.spend, self.gather = root, objects, known, spend, gather
        self.listings: dict[str, Listing] = {}
        self.modes: dict[str, int] = {}  # of the folders
        self.read = 0  # bytes
        self.began = time.time_ns()

    def run(self, above: Scope, unchanged: dict[str, Listing]) -> str:
        """The workspace's tree. The `unchanged` folders are taken as they are listed."""
        self.listings = unchanged
        fd = os.open(self.root, FOLDER_FLAGS)
        try:
            return self._folder(fd, above, "", False)
        finally:
            os.close(fd)

    def _folder(self, fd: int, outer: Scope, folder: str, ignored: bool) -> str:
        if self.gather and not ignored:
            outer.rules.gather(self.root, folder, fd)
            if folder in outer.rules.repositories:
                self.spend(STEPS_PER_REPOSITORY)
        scope, status, old = outer.enter(folder, ignored), os.fstat(fd), self.known.get(folder, _UNKNOWN)
        self.modes[folder] = status.st_mode
        stamp = None if (mark := self._mark(status)) is None else (scope.key, ignored, mark)
        names, pulled, subfolders = old[1:4] if stamp and stamp == old.stamp else list_folder(fd, scope, self.spend)
        self.spend(len(names) + 1)
        marks, entries = self._files(fd, names, pulled, old)
        subtrees = [self._subfolder(fd, scope, name, hidden) for name, hidden in subfolders]
        tree = old.tree
        if (names, entries, subfolders, subtrees) != (old.names, old.entries, old.subfolders, old.subtrees):
            every = [*names, *(name for name, _ in subfolders)]
            tree = self.objects.put_tree(dict(zip(every, entries + subtrees, strict=True)))
        self.listings[folder] = Listing(stamp, names, pulled, subfolders, marks, entries, subtrees, tree)
        return tree

    def _subfolder(self, parent: int, scope: Scope, name: str, ignored: bool) -> str:
        folder = scope.folder + name
        if folder in self.listings:
            return self.listings[folder].tree
        self.listings[folder] = _UNKNOWN  # if it cannot be opened, the next walk must try again
        with open_subfolder(parent, scope, name) as fd:
            return "" if fd is None else self._folder(fd, scope, folder, ignored)

    def _files(self, fd: int, names: list[str], pulled: list[str], old: Listing) -> tuple[list[int | None], list[str]]:
        if (names, pulled) == (old.names, old.pulled) and _marks(fd, names) == old.marks:
            return old.marks, old.entries
        known = dict(zip(old.names, zip(old.marks, old.entries, strict=True), strict=True))
        found = [self._file(fd, name, known.get(name, (None, ""))) for name in names]
        flags = dict.fromkeys(pulled, IGNORED)
        entries = [entry and entry + flags.get(name, "") for name, (_, entry) in zip(names, found, strict=True)]
        return [mark for mark, _ in found], entries

    def _file(self, fd: int, name: str, known: tuple[int | None, str]) -> tuple[int | None, str]:
        try:
            status = os.lstat(name, dir_fd=fd)
            if hash(_identity(status)) == known[0]:
                return known[0], known[1].removesuffix(IGNORED)
            self.spend(4 + status.st_size // BYTES_PER_STEP)
            kept = MAX_KEPT_BYTES if self.read < GENEROUS_BYTES else SOURCE_BYTES
            if status.st_size <= kept:
                self.read += status.st_size
            return self._mark(status), entry_of(fd, name, status, self.objects, kept)
        except (*_VANISHED, PermissionError):
            return None, ""

    def _mark(self, status: os.stat_result) -> int | None:
        tick = FINE_TICK_NS if status.st_ctime_ns % 10_000_000 else COARSE_TICK_NS
        return hash(_identity(status)) if status.st_ctime_ns < self.began - tick else None


def is_as_listed(fd: int, listing: Listing) -> bool:
    same_names = listing.stamp is not None and listing.stamp[2] == hash(_identity(os.fstat(fd)))
    return same_names and _marks(fd, listing.names) == listing.marks


def _marks(fd: int, names: list[str]) -> list[int] | None:
    lstat, identity = os.lstat, _identity  # nearly all of a large walk is spent on the next line
    try:
        return [hash(identity(lstat(name, dir_fd=fd))) for name in names]
    except OSError:
        return None


def list_folder(fd: int, scope: Scope, spend: Spend) -> tuple[list[str], list[str], list[tuple[str, bool]]]:
    """The files that the scope sees, those of them that are ignored, and the subfolders to enter."""
    with os.scandir(fd) as found:
        names = [item.name + "/" if item.is_dir(follow_symlinks=False) else item.name for item in found]
    spend(len(names))
    seen = [(name, ignored) for name in sorted(names) if (ignored := scope.judge(name)) is not None]
    files = [pair for pair in seen if not pair[0].endswith("/")]
    subfolders = [pair for pair in seen if pair[0].endswith("/")]
    return [name for name, _ in files], [name for name, ignored in files if ignored], subfolders


@contextmanager
def open_subfolder(parent: int, scope: Scope, name: str) -> Iterator[int | None]:
    """None for one that has gone or cannot be read."""
    if scope.folder.count("/") >= MAX_DEPTH:
        raise WorkspaceError(f"Folders nest more than {MAX_DEPTH} deep under {scope.folder[:60]!a}. Remove them.")
    try:
        fd = os.open(name[:-1], FOLDER_FLAGS, dir_fd=parent)
    except (*_VANISHED, PermissionError):
        fd = None
    try:
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def entry_of(folder: int, name: str, status: os.stat_result, objects: ObjectStore, kept: int = MAX_KEPT_BYTES) -> str:
    """Store a link, or a file of up to `kept` bytes. Pipes, sockets and devices have no entry."""
    if stat.S_ISLNK(status.st_mode):
        return f"{stat.S_IFLNK:o}-{objects.put(os.fsencode(os.readlink(name, dir_fd=folder)))}"
    if not stat.S_ISREG(status.st_mode):
        return ""
    if status.st_size <= MAX_HASHED_BYTES:
        with suppress(PermissionError), open_in(folder, name) as file:
            return f"{status.st_mode:o}-{objects.put(file.read()) if status.st_size <= kept else digest_of_file(file)}"
    return f"{status.st_mode:o}-{digest_of(repr(_identity(status)).encode())}"
