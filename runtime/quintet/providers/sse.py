"""Server-sent events, from bytes that may be split anywhere."""

from codecs import BOM_UTF8
from typing import Protocol

from .faults import Fault, FaultKind

# The last event of a Responses stream repeats the whole reply, escaped.
MAX_EVENT_BYTES = 64 << 20


class EventSource(Protocol):
    """A parser of one reply's framing, which gives the data of each event."""

    def feed(self, chunk: bytes) -> list[bytes]: ...

    def close(self) -> list[bytes]: ...

    @property
    def non_event_body(self) -> bytes: ...


class EventParser:
    """A parser that gives each event's data. It skips names, since every format repeats them inside the data."""

    __slots__ = ("_after_cr", "_data", "_held", "_line", "_non_events")

    def __init__(self) -> None:
        self._line = bytearray()  # unfinished
        self._data: list[bytes] = []
        self._non_events: bytearray | None = bytearray()  # what came instead of events; None once one has come
        self._held = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        self._held += len(chunk)
        if self._held > MAX_EVENT_BYTES:
            raise Fault(FaultKind.REFUSED, f"one event of the reply is larger than {MAX_EVENT_BYTES >> 20} MB")
        events = []
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif line:
                self._other(line)
            elif self._data:
                events.append(b"\n".join(self._data))
                self._data, self._held, self._non_events = [], 0, None
        return events

    def close(self) -> list[bytes]:
        """The last event, if the server left out the blank line after it."""
        return self.feed(b"\n\n\n")

    @property
    def non_event_body(self) -> bytes:
        """The body, if it was not an event stream."""
        return bytes(self._non_events or b"")

    def _lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = b"" if not lines or chunk.endswith((b"\n", b"\r")) else lines.pop()
        if self._line and lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        self._line += rest
        return lines

    def _other(self, line: bytes) -> None:
        line = line.removeprefix(BOM_UTF8)
        if line.startswith(b"data:"):
            self._data.append(line[5:].removeprefix(b" "))
        elif line.startswith(b"error:"):  # older llama.cpp
            self._data.append(b'{"type":"error","error":%b}' % line[6:])
        elif self._non_events is not None and not line.startswith((b":", b"event:", b"id:", b"retry:")):
            self._non_events += line
