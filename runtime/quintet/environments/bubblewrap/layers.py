"""Mounting a view's layers, once, in a namespace that its commands enter and that this process reaches by /proc."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from ...files import disk
from ...files.placement import Placement
from ...util.processes import Processes
from ...util.variables import find_program
from ..namespaces import held
from .layout import OUTER


@asynccontextmanager
async def mounted(processes: Processes, placement: Placement, scratch: Path) -> AsyncIterator[Placement | None]:
    """The placement with the way into its namespace. None if these folders cannot be layered."""
    async with AsyncExitStack() as stack:
        holder = None
        with suppress(OSError), ExitStack() as opened:
            nsenter, argv, fds = await processes.in_thread(partial(_prepare, placement, scratch, opened))
            holder = await stack.enter_async_context(held(processes, argv, fds))
        if holder is None:
            yield None
            return
        reached = evolve(placement, namespace=f"/proc/{holder.pid}/root")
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
