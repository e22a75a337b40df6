"""The places for active runs, bounded by `max_runs` and by the file descriptors that the process may open."""

import os
import resource
import sys
from contextlib import AsyncExitStack

import trio

from quintet_actors.ports.files import Notify

from ..options.session import SessionSpec

# Descriptors held by a run in a workspace (its lock, snapshots, sandbox and views), an MCP server, and a child.
WORKSPACE, MCP_SERVER, PROCESS = 12, 6, 8
MIN_SPARE = 64  # for the store, threads at work on files, and the program around the host


def descriptor_limit() -> int:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def processes_within_limit(wanted: int) -> int:
    """The wanted number of child processes, or as many as a quarter of the descriptors allows."""
    return max(min(wanted, descriptor_limit() // 4 // PROCESS), 1)


def descriptors_for(session: SessionSpec) -> int:
    """The descriptors that one of a session's runs holds. A provider's model, wrapped or not, keeps a connection."""
    connections = session.settings.model is not None or hasattr(session.model, "secrets")
    return connections + (WORKSPACE if session.root else 0) + MCP_SERVER * len(session.mcp)


class Places:
    """The host's places for runs, which get them in the order in which they ask."""

    def __init__(self, max_runs: int, max_processes: int) -> None:
        self.active: set[str] = set()  # session ids
        self.queued: set[str] = set()
        self.max_runs, self._descriptors = max_runs, 0
        self._spoken_for = max_processes * PROCESS + (len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0)
        self._queue, self._freed = trio.StrictFIFOLock(), trio.Event()
        self._idle = trio.lowlevel.ParkingLot()

    async def wanted(self) -> None:
        """Return when some run waits for a place."""
        if not self.queued:
            await self._idle.park()

    async def take(self, session_id: str, descriptors: int, stack: AsyncExitStack, notify: Notify) -> None:
        """Take a place, which `stack` gives back."""
        if self.queued or not self._has_room(descriptors):
            self.queued.add(session_id)
            self._idle.unpark_all()
            why = " (`ulimit -n` allows no more runs)" if not self._has_descriptors(descriptors) else ""
            try:
                await notify(f"The host is full{why}. This run waits for a place.")
                async with self._queue:
                    while not self._has_room(descriptors):
                        await self._freed.wait()
            finally:
                self.queued.remove(session_id)
        self.active.add(session_id)
        self._descriptors += descriptors
        stack.callback(self._give_back, session_id, descriptors)

    def _give_back(self, session_id: str, descriptors: int) -> None:
        self.active.remove(session_id)
        self._descriptors -= descriptors
        self._freed.set()
        self._freed = trio.Event()

    def _has_room(self, descriptors: int) -> bool:
        return len(self.active) < self.max_runs and self._has_descriptors(descriptors)

    def _has_descriptors(self, wanted: int) -> bool:
        limit = descriptor_limit()
        left = limit - max(limit // 8, MIN_SPARE) - self._spoken_for - self._descriptors
        return wanted <= max(left, 0) or not self._descriptors
