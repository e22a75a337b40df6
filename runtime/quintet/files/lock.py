"""One writer at a time in a folder, across sessions, stores and processes.

The lock is `flock` on the folder itself, so it leaves no file and dies with its process. Shared locks on the folders
above make a workspace and one inside it exclude each other too.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

import trio

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.environment import Notify

from ..util.threads import in_thread

# The kernel cannot tell a task that a lock has come free, so waiters ask again at this pace.
RETRY_SECONDS = 0.1


class WorkspaceLock:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._fds: list[int] = []
        self._turn = trio.Lock()

    @property
    def held(self) -> bool:
        return bool(self._fds)

    async def acquire(self, notify: Notify | None, seconds: float) -> None:
        if self.held or await self._attempt():
            return
        if notify:
            await notify(f"Waiting for another run to finish with {self._root}")
        with trio.move_on_after(seconds):
            while not await self._attempt():  # noqa: ASYNC110
                await trio.sleep(RETRY_SECONDS)
        if not self.held:
            raise WorkspaceError(f"Another run is still writing in {self._root} after {seconds:g} s. Let it end first.")

    def release(self) -> None:
        fds, self._fds = self._fds, []
        _unlock(fds)

    async def _attempt(self) -> bool:
        async with self._turn:
            self._fds = self._fds or await in_thread(self._take)
        return self.held

    def _take(self) -> list[int]:
        fds: list[int] = []
        try:
            for folder in (self._root, *self._root.parents[:-1]):
                if not fds or os.access(folder, os.R_OK):
                    fds.append(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                    fcntl.flock(fds[-1], fcntl.LOCK_NB | (fcntl.LOCK_EX if folder == self._root else fcntl.LOCK_SH))
        except OSError as error:
            _unlock(fds)
            if isinstance(error, BlockingIOError):
                return []
            raise WorkspaceError(f"Cannot lock {self._root}: {error.strerror}.") from None
        return fds


def _unlock(fds: list[int]) -> None:
    for fd in fds:
        with suppress(OSError):
            fcntl.flock(fd, fcntl.LOCK_UN)  # closing is not enough while a forked child shares it
        os.close(fd)
