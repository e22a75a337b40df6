"""The paths of a tree that matter to a command: secrets, ruled paths, repositories and bytecode.

It blocks. It looks again only at the names that the kernel reports or, failing that, at the folders that changed.
"""

import os
import stat
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from attrs import define

from ..files.watcher import Watcher

# A folder's time of change moves in ticks, so a listing this close to it may have missed a change within the tick.
_TICK_NS = 20_000_000
_BYTECODE = "__pycache__"
# What others wrote, in great numbers of files that are neither the user's secrets nor the model's to edit.
DEPENDENCIES = frozenset({"node_modules", "site-packages", "dist-packages"})


class PathKind(Enum):
    SECRET = auto()  # by its name alone
    HIDDEN = auto()
    READ_ONLY = auto()
    REPOSITORY = auto()


class Kinds(Protocol):
    def kind(self, folder: str, name: str, is_dir: bool) -> PathKind | None:
        """`folder` is "" or ends with a slash."""

    def suspects(self, files: Iterable[str]) -> Iterable[str]:
        """Those of some files' names that may have a kind in any folder."""


@define
class _Listing:
    stamp: tuple[int, int] | None
    names: dict[str, bool]  # the finds, subfolders and bytecode in it, and whether each is a folder to look into


class Inventory:
    """Links are passed over. Close it, to give up its watches. Without `writes`, it misses stale bytecode."""

    def __init__(self, top: Path, kinds: Kinds | None, *, writes: bool = True) -> None:
        self._top, self._kinds = f"{top}/", kinds
        self._watcher, self._lock = Watcher(writes=writes), threading.Lock()
        self._top_stamp: object = None
        self._listings: dict[str, _Listing] = {}
        self._finds: dict[str, PathKind] = {}
        self._compiled: set[str] = set()  # the folders with bytecode that may have become stale

    def update(self, *, thorough: bool = False) -> None:
        """With `thorough`, the kernel's word is not taken."""
        with self._lock:
            changed, top = self._watcher.changed(), None
            with suppress(OSError):
                top = os.stat(self._top)[:3]  # its mode, inode and device
            if changed is None or thorough or top != self._top_stamp or "" not in self._listings:
                self._top_stamp = top
                self._walk("")
                return
            for folder, names in changed.items():
                for name in names:
                    self._look_again(folder, name)

    def finds(self) -> list[tuple[PathKind, str]]:
        """Each find as of the last update, with its whole path."""
        with self._lock:
            return [(kind, self._top + path) for path, kind in sorted(self._finds.items())]

    def drop_stale_bytecode(self, *, for_check: bool) -> None:
        with self._lock:
            while self._compiled:
                _drop_bytecode(f"{self._top}{self._compiled.pop()}{_BYTECODE}", for_check=for_check)

    def close(self) -> None:
        self._watcher.close()

    def _walk(self, start: str) -> None:
        pending = [start]
        while pending:
            folder = pending.pop()
            self._finds.pop(folder, None)
            try:
                names = self._listing(folder).names
            except OSError as error:
                self._forget_below(folder)
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    self._finds[folder] = PathKind.HIDDEN  # a command could open it again with chmod, and read it
                continue
            pending += [f"{folder}{name}/" for name, look_into in names.items() if look_into]
            if _BYTECODE in names:
                self._compiled.add(folder)

    def _listing(self, folder: str) -> _Listing:
        status = os.stat(f"{self._top}{folder}.")
        stamp, known = (status.st_ino, status.st_ctime_ns), self._listings.get(folder)
        if known and known.stamp == stamp:
            return known
        whole_seconds = status.st_ctime_ns % 10**9 == 0
        settled = time.time_ns() - status.st_ctime_ns > (2 * 10**9 if whole_seconds else _TICK_NS)
        fd = os.open(self._top + folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._watcher.add(folder, fd, status.st_dev)
            with os.scandir(fd) as found:  # to mask a link's target would let the model blank any file for the checks
                entries = {each.name: each.is_dir(follow_symlinks=False) for each in found if not each.is_symlink()}
        finally:
            os.close(fd)
        older = known.names if known else {}
        for name in older:
            self._finds.pop(folder + name, None)
        listing = self._listings[folder] = _Listing(stamp if settled else None, {})
        notable = [name for name, is_dir in entries.items() if is_dir or name == ".git"]
        for name in (*notable, *(self._kinds.suspects(entries) if self._kinds else ())):
            self._note(folder, name, entries[name])
        for name in older:
            if not listing.names.get(name):
                self._forget_below(f"{folder}{name}/")
        return listing

    def _look_again(self, folder: str, name: str) -> None:
        if not (listing := self._listings.get(folder)):
            return
        listing.stamp = None
        listing.names.pop(name, None)
        self._finds.pop(folder + name, None)
        with suppress(OSError):  # gone, or in a folder that is now closed, which is reported too
            if not stat.S_ISLNK(mode := os.lstat(f"{self._top}{folder}{name}").st_mode):
                self._note(folder, name, stat.S_ISDIR(mode))
        if _BYTECODE in listing.names and name.endswith((".py", _BYTECODE)):
            self._compiled.add(folder)
        (self._walk if listing.names.get(name) else self._forget_below)(f"{folder}{name}/")

    def _note(self, folder: str, name: str, is_dir: bool) -> None:
        bytecode = is_dir and name == _BYTECODE
        kind = PathKind.REPOSITORY if name == ".git" else None
        if self._kinds and not kind and not bytecode:
            kind = self._kinds.kind(folder, name, is_dir)
        if kind:
            self._finds[folder + name] = kind
        if kind or is_dir:
            plain = is_dir and not bytecode and name not in DEPENDENCIES
            self._listings[folder].names[name] = plain and kind in (None, PathKind.READ_ONLY)

    def _forget_below(self, start: str) -> None:
        pending = [start]
        while pending:
            self._finds.pop(folder := pending.pop(), None)
            if listing := self._listings.pop(folder, None):
                self._watcher.remove(folder)
                for name in listing.names:
                    self._finds.pop(folder + name, None)
                    pending.append(f"{folder}{name}/")


def find_once(top: Path, kinds: Kinds) -> list[tuple[PathKind, str]]:
    inventory = Inventory(top, kinds)
    inventory._watcher.failed = True  # nothing will ask it
    inventory._walk("")
    return inventory.finds()


def _drop_bytecode(cache: str, *, for_check: bool) -> None:
    """Delete what was compiled before its source last changed, and for a check all that was compiled.

    Python goes by size and whole seconds, and so runs the old code after a quick edit that keeps the size.
    No snapshot sees bytecode, so a check could not tell one that was made from other code.
    """
    with suppress(OSError), os.scandir(cache) as entries:
        for entry in entries:
            source = f"{cache.removesuffix(_BYTECODE)}{entry.name.partition('.')[0]}.py"
            with suppress(OSError):
                stale = os.stat(source).st_ctime_ns >= entry.stat().st_mtime_ns
                if entry.name.endswith(".pyc") and (stale or for_check):
                    os.unlink(entry.path)
