"""Asking the kernel which names in some folders have changed, so that they need not all be looked at.

It uses Linux's inotify. That reports neither a write through a hard link in another folder, nor one through a memory
map that stays open. A change to a folder's names is always reported.
"""

import ctypes
import errno
import os
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

Changed = dict[str, set[str]]  # by folder, the names of its files and subfolders

_WRITES = 0x2 | 0x8  # IN_MODIFY, and IN_CLOSE_WRITE, which also ends a memory map
_NAMES = 0x4 | 0x40 | 0x80 | 0x100 | 0x200  # IN_ATTRIB, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE
_LOST = 0x2000 | 0x4000  # IN_UNMOUNT, IN_Q_OVERFLOW
_ONLY_FOLDERS = 0x1000000
_EVENT = struct.Struct("iIII")
# The file systems that only this kernel writes to: ext2 to ext4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlayfs.
_LOCAL = frozenset({0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0xCA451A4E, 0x01021994, 0x794C7630})
# A watcher that is not asked for a long time holds no more names than this. It then reports that it has lost track.
MAX_NAMES = 50_000


class Watcher:
    """Watches folders, each under a label of the caller's. It holds no thread and no descriptor of its own.

    With `writes` false it reports only names that come, go, or change their mode, owner or times.
    """

    def __init__(self, *, writes: bool = True) -> None:
        self.failed = sys.platform != "linux"  # for good: `changed` gives None from now on
        self._events = _NAMES | _WRITES if writes else _NAMES
        self._watches: dict[str, int] = {}
        self._devices: set[int] = set()
        self._changed: Changed | None = None
        self._names = 0
        self._queue = _queue

    def __contains__(self, folder: str) -> bool:
        return folder in self._watches

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._watches))

    def add(self, folder: str, fd: int, device: int) -> None:
        """Watch the folder that `fd` has open, in place of any with this label. Do it before listing the folder."""
        if self.failed:
            return
        try:
            if device not in self._devices:
                _require_local(fd)
                self._devices.add(device)
            with self._queue.lock:
                if (watch := self._queue.watch(fd)) != self._watches.get(folder):
                    self._remove(folder)
                    self._watches[folder] = watch
                    self._queue.owners[watch] = (*self._queue.owners.get(watch, ()), (self, folder))
        except OSError:
            self.close()
            self.failed = True

    def remove(self, folder: str) -> None:
        with self._queue.lock:
            self._remove(folder)

    def changed(self) -> Changed | None:
        """What has changed since the last call. None if that is not known, as at first: then look at everything.

        A subfolder that is named may be another one now, so look at all below it, and `add` those folders again.
        """
        if self.failed or self._queue is not _queue:
            return None
        with self._queue.lock:
            self._queue.read()
            changed, self._changed, self._names = self._changed, {}, 0
        return changed

    def close(self) -> None:
        """Give up all watches. The watcher is then as new."""
        with self._queue.lock:
            for folder in self:
                self._remove(folder)
            self._changed = None

    def _remove(self, folder: str) -> None:
        if (watch := self._watches.pop(folder, None)) is not None:
            self._queue.unwatch(watch, (self, folder))

    def _note(self, folder: str, events: int, name: str) -> None:
        if self._changed is not None and events & self._events and name not in self._changed.get(folder, ()):
            self._changed.setdefault(folder, set()).add(name)
            self._names += 1
            if self._names > MAX_NAMES:
                self._changed = None


class _Queue:
    """The process's one inotify queue, since a user may have as few as 128. Whoever asks reads it for all."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.owners: dict[int, tuple[tuple[Watcher, str], ...]] = {}
        self.fd: int | None = None

    def watch(self, folder: int) -> int:
        if len(self.owners) >= max_watches():
            raise OSError(errno.ENOSPC, "Too many watches")
        if self.fd is None:
            self.fd = _checked(_libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        return _checked(
            _libc().inotify_add_watch(self.fd, b"/proc/self/fd/%d" % folder, _NAMES | _WRITES | _ONLY_FOLDERS)
        )

    def unwatch(self, watch: int, owner: tuple[Watcher, str]) -> None:
        if others := tuple(each for each in self.owners.pop(watch, ()) if each != owner):
            self.owners[watch] = others
        elif self.fd is not None:
            _libc().inotify_rm_watch(self.fd, watch)
            if watch % 1024 == 0:  # each removal is an event, and thousands would overflow the queue
                self.read()

    def read(self) -> None:
        with suppress(BlockingIOError):
            while self.fd is not None and len(data := os.read(self.fd, 1 << 16)):
                self._deliver(data)
                if len(data) < 1 << 15:  # that was all. Whoever keeps writing must not keep the reader here
                    return

    def _deliver(self, data: bytes) -> None:
        at = 0
        while at < len(data):
            watch, events, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            if events & _LOST:
                for owners in self.owners.values() if watch < 0 else [self.owners.get(watch, ())]:
                    for watcher, _ in owners:
                        watcher._changed = None
            elif length:
                name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                for watcher, folder in self.owners.get(watch, ()):
                    watcher._note(folder, events, name)


@cache
def max_watches() -> int:
    """Half of what the user may have. Editors and development servers need the rest."""
    return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _require_local(fd: int) -> None:
    status = (ctypes.c_ulong * 32)()  # a `struct statfs`, which starts with the type
    _checked(_libc().fstatfs(fd, status))
    if status[0] & 0xFFFFFFFF not in _LOCAL:
        raise OSError(errno.EREMOTE, "Others may write to this file system")


def _leave_queue() -> None:
    """A forked child must not read its parent's events, nor remove its watches."""
    global _queue
    parents, _queue = _queue, _Queue()
    if parents.fd is not None:
        os.close(parents.fd)
    parents.fd, parents.lock = None, threading.Lock()


_queue = _Queue()
os.register_at_fork(after_in_child=_leave_queue)
