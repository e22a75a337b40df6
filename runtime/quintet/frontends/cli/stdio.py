"""Standard output and error, unbuffered: a reader sees each line at once, and a failure shows where it happens."""

import os
import select
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TextIO, TypeVar

import trio

import quintet

if TYPE_CHECKING:
    from rich.console import RenderableType

T = TypeVar("T")
# A table that is piped is folded only past this, so that programs can read it.
PIPE_COLUMNS = 1000


class OutputError(quintet.QuintetError):
    """Output could not be written. With `reader_left`, as after a pipe into `head`, no message is due."""

    def __init__(self, message: str, *, reader_left: bool = False) -> None:
        super().__init__(message)
        self.reader_left = reader_left


async def off_loop(call: Callable[[], T]) -> T:
    """Do something that may wait on a pipe for ever, in a way that can still be interrupted."""
    return await trio.to_thread.run_sync(call, abandon_on_cancel=True)


class OutputStream:
    """Standard output or error, with as much of a text file as rich needs. Its plain methods block."""

    def __init__(self, stream: TextIO | None) -> None:
        if stream is None:
            raise OutputError("Standard output is closed. Send it to /dev/null instead.")
        self._fd, self.encoding = stream.fileno(), stream.encoding
        self._terminal = os.isatty(self._fd)  # rich asks eight times for each write

    async def send(self, data: bytes) -> None:
        await off_loop(partial(self.write_bytes, data))

    async def show(self, *parts: "RenderableType") -> None:
        await off_loop(partial(self.put, *parts))

    def put(self, *parts: "RenderableType") -> None:
        from ..terminal.render import Renderer

        self.write(Renderer(self).text(parts, None if self.isatty() else PIPE_COLUMNS))

    def write_bytes(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._fd, rest) :]
            except BlockingIOError:  # a parent may hand over a pipe in non-blocking mode
                select.select([], [self._fd], [])
            except OSError as error:
                message = f"Cannot write the output: {error.strerror}."
                raise OutputError(message, reader_left=isinstance(error, BrokenPipeError)) from None

    def write(self, text: str) -> None:
        self.write_bytes(text.encode(self.encoding, "replace"))

    def flush(self) -> None:
        """Nothing is ever held back."""

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return self._terminal
