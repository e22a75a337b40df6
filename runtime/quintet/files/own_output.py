"""The files that this process's output ends up in. They grow while a check runs, and must not count as changes."""

import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def output_files() -> Iterator[Path]:
    for fd in (1, 2):
        with suppress(OSError):
            mode = os.fstat(fd).st_mode
            if stat.S_ISREG(mode):
                yield Path(_target(fd))
            elif stat.S_ISFIFO(mode):
                yield from _downstream(_target(fd))


def _target(fd: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(fd, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{fd}")


@cache
def _downstream(pipe: str) -> list[Path]:
    """What the later commands of a pipeline, such as `tee`, have open for writing. Only Linux tells."""
    inputs = {
        fds: _link(fds / "0") for fds in (Path("/proc", pid, "fd") for pid in os.listdir("/proc") if pid.isdigit())
    }
    written = [pipe]
    for target in written:
        for fds in (fds for fds, source in inputs.items() if source == target and source.startswith("pipe:")):
            with suppress(OSError):  # a link's mode shows how its file was opened
                written += {_link(fd) for fd in fds.iterdir() if fd.lstat().st_mode & stat.S_IWUSR} - {*written}
    return [path for path in map(Path, written) if path.is_absolute()]


def _link(path: Path) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
