"""One writer at a time in a folder, across sessions, stores and processes.

The lock is `flock` on the folder itself, so it leaves no file and dies with its process. Shared locks on the folders
above make a workspace and one inside it exclude each other too.
"""

import fcntl
import os
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import trio

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.files import Notify

from ..util.threads import in_thread

# The kernel cannot tell a task that a lock has come free, so waiters ask again at this pace.
RETRY_SECONDS = 0.1
_Identity = tuple[int, int]  # a folder's device and inode


class WorkspaceLock:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._locks: ExitStack | None = None
        self._turn = trio.Lock()

    @property
    def held(self) -> bool:
        return self._locks is not None

    async def acquire(self, notify: Notify | None, seconds: float) -> None:
        if self.held or await self.attempt():
            return
        if notify:
            await notify(f"Waiting for another run to finish with {self._root}")
        with trio.move_on_after(seconds):
            while not await self.attempt():  # noqa: ASYNC110
                await trio.sleep(RETRY_SECONDS)
        if not self.held:
            raise WorkspaceError(f"Another run is still writing in {self._root} after {seconds:g} s. Let it end first.")

    def release(self) -> None:
        locks, self._locks = self._locks, None
        if locks:
            locks.close()

    async def attempt(self) -> bool:
        """Take it if it is free."""
        async with self._turn:
            self._locks = self._locks or await in_thread(self._take)
        return self.held

    def _take(self) -> ExitStack | None:
        try:
            with ExitStack() as locks:
                locks.callback(_unlock, _lock(self._root, fcntl.LOCK_EX))
                for folder in self._root.parents[:-1]:
                    if os.access(folder, os.R_OK):
                        locks.callback(_above.release, _above.acquire(folder))
                return locks.pop_all()
        except BlockingIOError:
            return None
        except OSError as error:
            raise WorkspaceError(f"Cannot lock {self._root}: {error.strerror}.") from None


class _SharedLocks:
    """This process's shared locks. All the workspaces below a folder hold it through one descriptor."""

    def __init__(self) -> None:
        self._fds: dict[_Identity, int] = {}
        self._holders = Counter[_Identity]()
        self._mutex = threading.Lock()

    def acquire(self, folder: Path) -> _Identity:
        found = folder.stat()
        fd, key = _lock(folder, fcntl.LOCK_SH), (found.st_dev, found.st_ino)
        with self._mutex:
            kept = self._fds.setdefault(key, fd)
            self._holders[key] += 1
        if kept != fd:
            _unlock(fd)
        return key

    def release(self, key: _Identity) -> None:
        with self._mutex:
            self._holders[key] -= 1
            if not self._holders[key]:
                del self._holders[key]
                _unlock(self._fds.pop(key))


_above = _SharedLocks()


def _lock(folder: Path, kind: int) -> int:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, kind | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        raise
    return fd


def _unlock(fd: int) -> None:
    with suppress(OSError):
        fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough while a forked child shares it
    os.close(fd)
