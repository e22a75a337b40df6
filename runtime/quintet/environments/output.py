"""A command's output as it comes: freed of keys, shown live, and saved whole once it is too long to show."""

import codecs
import math
import os
import secrets
from collections.abc import Callable, Sequence
from functools import partial

import trio

from quintet_actors.ports.commands import ShowOutput
from quintet_actors.text import REDACTED

from ..util.processes import OutputBuffer, Processes

LIVE_SECONDS = 0.1  # between two pieces; a command that is done sooner sends none
LIVE_BYTES = 8192  # of one piece: more than a screen
MAX_SAVED = 256 << 20  # bytes of one command's output, so that `yes` cannot fill the disk
WRITE_BYTES = 1 << 18  # gathered for one write

# Gives a new file's path on disk, and as commands see it. It blocks.
ScratchPath = Callable[[str], tuple[str, str]]


class Redactor:
    """Takes keys out of a stream. An end that may be the start of one is held back until more has come."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._keys, self._held = [key.encode(errors="replace") for key in keys if key], b""

    def feed(self, chunk: bytes | bytearray) -> bytes:
        data = self._held + chunk
        for key in self._keys:
            data = data.replace(key, REDACTED.encode())
        cut = min((_open_start(data, key) for key in self._keys), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _open_start(data: bytes, key: bytes) -> int:
    """Where a start of the key begins that runs to the end of the data; else that end."""
    index = max(len(data) - len(key), -1)
    while (index := data.find(key[0], index + 1)) >= 0:
        if key.startswith(data[index:]):
            return index
    return len(data)


class CommandOutput(OutputBuffer):
    """The `Output` port. It is saved to a file once it passes `save_from` bytes."""

    def __init__(self, processes: Processes, keys: Sequence[str], scratch_path: ScratchPath, save_from: int) -> None:
        super().__init__()
        self.size = self.lines = self.saved = 0
        self.path = ""
        self.show: ShowOutput | None = None
        self._processes, self._redactor = processes, Redactor(keys)
        self._scratch_path, self._save_from = scratch_path, float(save_from)
        self._unsaved, self._fd, self._room = bytearray(), -1, MAX_SAVED
        self._unshown, self._skipped, self._due = bytearray(), 0, math.inf

    def read(self) -> str:
        return self.take().decode(errors="replace")

    def stop_saving(self) -> None:
        self.path, self._unsaved, self._room = "", bytearray(), 0
        self._save_from = math.inf

    async def read_from(self, stream: trio.abc.ReceiveStream) -> None:
        try:
            while True:
                with trio.move_on_at(self._due) as pause:
                    if not (chunk := await stream.receive_some()):
                        return
                    self.add(self._redactor.feed(chunk))
                if pause.cancelled_caught:
                    self._show()
                if pause.cancelled_caught or len(self._unsaved) >= WRITE_BYTES:
                    await self._save()
        finally:
            self.add(self._redactor.rest())
            await self._save()
            if self._fd >= 0:
                os.close(self._fd)

    def add(self, chunk: bytes | bytearray) -> None:
        super().add(chunk)
        self.size, self.lines = self.size + len(chunk), self.lines + chunk.count(b"\n")
        self._unsaved += chunk[: max(self._room - len(self._unsaved), 0)]
        self._unshown += chunk
        self._skipped += max(len(self._unshown) - LIVE_BYTES, 0)
        del self._unshown[:-LIVE_BYTES]
        self._due = min(self._due, trio.current_time() + LIVE_SECONDS)

    def _show(self) -> None:
        text, used = codecs.utf_8_decode(self._unshown, "replace")  # a character that has half come waits
        if text and self.show:
            self.show(text, self._skipped)
        del self._unshown[:used]
        self._skipped, self._due = 0, math.inf

    async def _save(self) -> None:
        if self._unsaved and self.size > self._save_from:
            data, self._unsaved = self._unsaved, bytearray()
            self._room -= len(data)
            try:
                with trio.CancelScope(shield=True):
                    self.saved += await self._processes.in_thread(partial(self._write, data))
            except OSError:  # on a full disk, what is saved so far stays
                self._room = 0

    def _write(self, data: bytearray) -> int:
        if self._fd < 0:
            on_disk, shown = self._scratch_path(f"output-{secrets.token_hex(4)}.log")
            self._fd, self.path = os.open(on_disk, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), shown
        return os.write(self._fd, data)
