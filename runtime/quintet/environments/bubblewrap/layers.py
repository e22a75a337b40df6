"""Mounting a view's layers, once, in a namespace that its commands enter and that this process reaches by /proc."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from ...files import disk
from ...files.placement import Placement
from ...files.snapshots.unreported import CLOCK_LAG_NS
from ...util.processes import Processes
from ...util.variables import find_program
from ..namespaces import held
from .layout import OUTER
from .stamps import changed_at

# Remounting makes an overlay forget the names that it has looked up. The flags are MS_REMOUNT, MS_NOSUID and MS_NODEV.
_REMOUNT = """import ctypes, os, sys
libc = ctypes.CDLL(None)
for fd in [os.open(f"/proc/{sys.argv[1]}/ns/{kind}", os.O_RDONLY) for kind in ("user", "mnt")]:
    if libc.setns(fd, 0):
        sys.exit(1)
for folder in sys.argv[2:]:
    libc.mount(None, os.fsencode(folder), None, 0x26, None)"""


@asynccontextmanager
async def mounted(processes: Processes, placement: Placement, scratch: Path) -> AsyncIterator[Placement | None]:
    """The placement with the way into its namespace. None if these folders cannot be layered."""
    async with AsyncExitStack() as stack:
        holder, began = None, time.time_ns()
        with suppress(OSError), ExitStack() as opened:
            nsenter, argv, fds = await processes.in_thread(partial(_prepare, placement, scratch, opened))
            holder = await stack.enter_async_context(held(processes, argv, fds))
        if holder is None:
            yield None
            return
        reached = evolve(placement, holder=holder.pid, mounted_at=began)
        enter = nsenter, f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"
        yield evolve(reached, enter=(*enter, f"--wd={reached.merged}"))


def _prepare(placement: Placement, scratch: Path, opened: ExitStack) -> tuple[str, list[str], list[int]]:
    """An outer bubblewrap mounts the lower folders as they were opened, since a command could swap one for a link."""
    bwrap, nsenter = find_program("bwrap", placement.root), find_program("nsenter", placement.root)
    if not (bwrap and nsenter):
        raise FileNotFoundError("nsenter")
    outer, inner, fds = [bwrap, *OUTER], [bwrap, "--unshare-user", *OUTER], []
    for folder, lowers in sorted(placement.layers.items()):
        for lower in reversed(lowers):
            fds.append(fd := disk.open_exactly(str(lower), disk.FOLDER_FLAGS))
            opened.callback(os.close, fd)
            outer += ["--ro-bind-fd", str(fd), place := tempfile.mkdtemp(dir=scratch)]
            inner += ["--overlay-src", place]
        upper = str(placement.in_source(folder))
        inner += ["--overlay", upper, tempfile.mkdtemp(dir=scratch), upper]
    return nsenter, [*outer, "--", *inner], fds


class LiveLayers:
    """The layers that are the workspace's own folders, in which the user may install packages meanwhile. It blocks."""

    def __init__(self, placement: Placement) -> None:
        self._placement, self._seen_at = placement, placement.mounted_at
        self._signs = {  # the folders whose names an installer changes
            folder: [sign for lower in lowers for sign in (lower, *lower.glob("lib/python*/site-packages"))]
            for folder, lowers in placement.layers.items()
            if folder != placement.root
        }

    def refresh(self) -> None:
        """Have those that have changed show what is there now. Each is a mount point, which no command can replace."""
        since, self._seen_at, placement = self._seen_at - CLOCK_LAG_NS, time.time_ns(), self._placement
        if stale := [folder for folder, signs in self._signs.items() if max(map(changed_at, signs)) > since]:
            argv = [sys.executable, "-I", "-S", "-c", _REMOUNT, str(placement.holder)]
            subprocess.run([*argv, *map(placement.in_source, stale)], cwd="/", env={}, capture_output=True)
