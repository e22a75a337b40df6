"""Keeping Linux namespaces alive for other programs to enter."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio
from attrs import frozen

from ..util.processes import Processes

START_SECONDS = 20  # it takes milliseconds, but the machine may be very busy


@frozen
class Holder:
    """An idle process."""

    pid: int
    _output: int

    async def wait(self) -> None:
        """Until it is gone."""
        await trio.lowlevel.wait_readable(self._output)


@asynccontextmanager
async def held(processes: Processes, bwrap: Sequence[str], fds: Sequence[int] = ()) -> AsyncIterator[Holder | None]:
    """The holder of the namespaces that a bubblewrap command makes. None if it did not start."""
    argv = [*bwrap, "/bin/sh", "-c", "echo $$; read _"]
    async with processes.open_tree(argv, "/", {}, stdin=True, split=False, fds=fds) as tree:
        child = tree.child
        assert child.stdout
        said = b""
        with trio.move_on_after(START_SECONDS):
            await trio.lowlevel.wait_readable(child.stdout.fileno())
            said = child.stdout.read(32)
        yield Holder(int(said), child.stdout.fileno()) if said.strip().isdigit() else None
