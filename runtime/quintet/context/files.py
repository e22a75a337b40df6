"""Reading the files that feed a prompt, from a workspace that cannot be trusted."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import trio

from quintet_actors.errors import QuintetError

T = TypeVar("T")
Readable = Callable[[str], bool]  # may this path, relative to the workspace, be read without asking?

# Threads of their own, so that a burst of starting runs cannot starve DNS. More would only fight for the interpreter.
MAX_THREADS = 8
_threads = trio.lowlevel.RunVar[trio.CapacityLimiter]("context threads")


class Unusable(QuintetError):
    """A file cannot be used. The message finishes a sentence that starts with the file's name."""


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that only reads. Cancellation abandons it."""
    if (limiter := _threads.get(None)) is None:
        _threads.set(limiter := trio.CapacityLimiter(MAX_THREADS))
    return await trio.to_thread.run_sync(function, *arguments, limiter=limiter, abandon_on_cancel=True)


def resolve_inside(folder: Path, path: Path, readable: Readable = bool) -> Path:
    """Where `path` really is, provided that this is under the resolved `folder` and may be read."""
    real = Path(os.path.realpath(path))
    if not real.is_relative_to(folder):
        raise Unusable(f"leads outside {folder}")
    if not readable(real.relative_to(folder).as_posix()):
        raise Unusable("may not be read under the permission rules")
    return real


def read_bytes(path: Path | str, limit: int) -> bytes:
    """The start of a regular file. A link is refused, and a pipe is never waited for."""
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise Unusable("is not a regular file")
            return file.read(min(limit, status.st_size))
    except OSError as error:
        raise Unusable(f"cannot be read ({error.strerror})") from None


def read_text(path: Path, limit: int) -> tuple[str, bool]:
    """The text in a file's first `limit` bytes, with LF line ends, and whether the file holds more."""
    data = read_bytes(path, limit + 1)
    if b"\0" in data:
        raise Unusable("is not UTF-8 text; save it as UTF-8")
    text = data[:limit].decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    cut = len(data) > limit
    return (text.removesuffix("\ufffd") if cut else text), cut


def encoding_warnings(name: str, text: str) -> list[str]:
    return [f"{name} has bytes that are not UTF-8, which were replaced; save it as UTF-8."] if "\ufffd" in text else []


def spellings(folder: Path, name: str) -> list[Path]:
    """The folder's entries that are called `name` in any case, the exact spelling first."""
    try:
        found = [entry for entry in os.listdir(folder) if entry.lower() == name.lower()]
    except OSError:
        return []
    return [folder / entry for entry in sorted(found, key=lambda entry: (entry != name, entry))]
