"""A sandbox that is kept for one shell line after another, for as long as it is as good as a new one.

Its first process is a bash that runs each line and reports its status. A line cannot signal that process, since it is
the first, nor open its pipes or its memory, since its program cannot be read. Whatever else a line can change for the
next one is compared with how it was at the start.
"""

import fcntl
import json
import os
import re
import select
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

import trio

from ...util.process_tree import GRACE_SECONDS
from ...util.processes import Finished, OutputBuffer, Processes, status_of
from ..backend import LINGER_SECONDS
from .layout import Layout, Mount
from .probe import PROBE_SECONDS
from .stamps import Stamps
from .supervisor import OUTPUT, serving

_PASSED_ON = ("limits", "oom_score_adj", "coredump_filter", "autogroup")  # under /proc/PID, and open to its user
_CLOSED_CONNECTIONS = re.compile(rb" tw (\d+)")  # their ports stay taken for a minute


class Resident:
    """Only `run` does not block. OSError from making one: it cannot be had here."""

    def __init__(
        self,
        processes: Processes,
        layout: Layout,
        bwrap: Sequence[str],
        fds: Sequence[int],
        report: IO[bytes],
        bash: str,
    ) -> None:
        """`bwrap` is bubblewrap's command as far as the mounts of `layout`. It inherits `fds`, and writes `report`."""
        if layout.mounts[Path("/dev")] is not Mount.KERNEL:
            raise OSError("the sandbox has no /dev of its own")
        self.layout, self.ended, self._processes = layout, False, processes
        self._output = layout.scratch / "pipes" / OUTPUT.name
        self._output.parent.mkdir(exist_ok=True)
        program = _unreadable_copy(bash)
        argv = [*bwrap, "--ro-bind", str(self._output.parent), str(OUTPUT.parent), *serving(program, bash)]
        self._tree = processes.start(argv, [*fds, program])
        assert self._tree.child.stdin
        assert self._tree.child.stdout
        self._lines, self._statuses = self._tree.child.stdin, self._tree.child.stdout
        try:
            (poll := select.poll()).register(self._statuses, select.POLLIN)
            if not poll.poll(PROBE_SECONDS * 1000) or self._statuses.read(64) != b"ready\n":
                raise OSError("its first process did not start, or is not safe from the others")
            self._pid = int(json.loads(os.pread(report.fileno(), 4096, 0).splitlines()[0])["child-pid"])
            self._files, self._state = Stamps(), self._read_state()
            self._files.add_details(self._temporary_files())
        except BaseException:
            self.close()
            raise

    def is_as_new(self) -> bool:
        """The mount table also tells when a mounted file has been replaced, moved or deleted outside."""
        with suppress(OSError):
            return self._tree.child.poll() is None and self._read_state() == self._state and self._files.hold()
        return False

    def renew_pipe(self) -> None:
        """Call it before each line, so that nobody who was handed an earlier line's output can write to this one's."""
        self._output.unlink(missing_ok=True)
        os.mkfifo(self._output, 0o600)

    async def run(self, line: str, timeout: float, output: OutputBuffer) -> Finished:
        """However this is left, the line's processes have ended. If that took the sandbox along, it has `ended`."""
        if b"\0" in (text := os.fsencode(line)):
            raise ValueError("the line holds a NUL character")
        status, served = None, False
        try:
            with (
                open(self._output, "r+b", buffering=0) as holder,  # noqa: ASYNC230  (with no writer, it reads as ended)
                trio.move_on_after(timeout),
            ):
                stream = trio.lowlevel.FdStream(os.open(self._output, os.O_RDONLY))
                async with stream, trio.open_nursery() as nursery:
                    nursery.start_soon(output.read_from, stream)
                    served = bool(reply := await self._ask(b"%d\n%b" % (len(text), text)))
                    wait = self._tree.child.wait
                    status = int(reply) if served else status_of(await self._processes.in_thread(wait, abandon=True))
                    holder.close()
                    nursery.cancel_scope.relative_deadline = LINGER_SECONDS
        finally:
            if not served:
                with trio.CancelScope(shield=True):
                    await self._processes.in_thread(self._end)
        return Finished(status=status, cut=bool(output.cut), output=output.take(), errors=b"")

    def close(self) -> None:
        """End it between two lines."""
        self._lines.close()
        with suppress(subprocess.TimeoutExpired):
            self._tree.child.wait(GRACE_SECONDS)
        self._end()

    def _end(self) -> None:
        """Bubblewrap exits by itself only when all inside have ended, so then none need be looked for."""
        if not self.ended:
            self.ended, code = True, self._tree.child.poll()
            self._processes.end(self._tree, search=code is None or code < 0)

    async def _ask(self, request: bytes) -> bytes:
        """The reply, or nothing if the sandbox ends first."""
        os.set_blocking(self._lines.fileno(), False)
        with suppress(BrokenPipeError):
            while request := request[self._lines.write(request) or 0 :]:
                await trio.lowlevel.wait_writable(self._lines)
        await trio.lowlevel.wait_readable(self._statuses)
        return self._statuses.read(64)

    def _read_state(self) -> list[object]:
        pid = self._pid
        scheduling = os.getpriority(os.PRIO_PROCESS, pid), os.sched_getscheduler(pid), os.sched_getaffinity(pid)
        closed = _CLOSED_CONNECTIONS.findall(_read(pid, "net/sockstat")) if self.layout.own_network else []
        return [_read(pid, "mountinfo"), *(_read(pid, name) for name in _passed_on()), scheduling, closed]

    def _temporary_files(self) -> Iterator[str]:
        """All that is in the folders which each line must find as they were made."""
        tops = ["/dev", *(path for path, mode in self.layout.mounts.items() if mode is Mount.EMPTY)]
        for top in (f"/proc/{self._pid}/root{top}" for top in tops):
            device, pending = os.stat(top).st_dev, [top]
            while pending:
                if os.lstat(path := pending.pop()).st_dev == device:
                    yield path
                    if os.path.isdir(path) and not os.path.islink(path):
                        pending += (f"{path}/{name}" for name in os.listdir(path))


def _read(pid: int, name: str) -> bytes:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return file.read()


@cache
def _passed_on() -> list[str]:
    return [name for name in _PASSED_ON if os.path.exists(f"/proc/self/{name}")]


@cache
def _unreadable_copy(program: str) -> int:
    """A descriptor of a copy that can only be run. All sandboxes share its pages. See PR_SET_DUMPABLE in prctl(2)."""
    with open(os.memfd_create("quintet-supervisor", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING), "wb") as copy:
        copy.write(Path(program).read_bytes())
        copy.flush()
        os.fchmod(copy.fileno(), 0o111)
        fcntl.fcntl(copy, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SHRINK)
        return fcntl.fcntl(copy, fcntl.F_DUPFD_CLOEXEC, 3)
