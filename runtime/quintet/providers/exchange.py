"""One attempt at a model call: send the request, and read the reply within its limits."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import httpcore2
import trio

from quintet_actors.ports.model import OnDelta

from .faults import Fault, Kind
from .formats.reply import Reply
from .refusals import from_response
from .sse import Events
from .transport import BROKEN, Link, cause_of, chunks_of, read_body

# A model may think, or a local server read its prompt, for minutes without sending a byte.
SILENCE_SECONDS = 300
# Moving a deadline is dear, so it is set a little further off than it must be, and moved seldom.
SLACK = 1.01
# This bounds a stream that trickles, or sends only keep-alives, for ever.
MAX_REPLY_SECONDS = 3600
# How long a whole reply waits for its usage, and then for the end of the body, which keeps the connection usable.
USAGE_SECONDS, DRAIN_SECONDS = 5.0, 0.25
MAX_ERROR_BYTES = 64 << 10

# Waking for each token costs more than parsing it. So when many replies stream at once, the slow ones are read on one
# shared beat. A reply is slow if it goes on for a while after its first output, in reads that are far from full.
BEAT_SECONDS = 0.05
CROWD = 8
SLOW_SECONDS, SLOW_BYTES = 0.005, 8192
_beat = trio.lowlevel.RunVar[trio.lowlevel.ParkingLot | None]("beat", None)


class Exchange:
    _active: ClassVar[set["Exchange"]] = set()  # in the whole process, since that is what shares the CPU

    def __init__(self, link: Link, reply: Reply, on_delta: OnDelta, silence: float) -> None:
        self._link, self._reply, self._on_delta, self._silence = link, reply, on_delta, silence
        now = trio.current_time()
        self._limit = now + max(MAX_REPLY_SECONDS, silence)
        self._scope = trio.CancelScope(deadline=now + silence * SLACK)
        self._events = Events()
        self._unparsed: list[bytes] = []
        self._first_output: float | None = None
        self._ended_at: int | None = None  # the reply's size when it seemed whole

    async def run(self, url: httpcore2.URL, body: list[bytes], on_status: Callable[[int], None]) -> None:
        """Fill the reply or raise Fault. Unless the body was read to its end, the connection is closed."""
        drained = False
        self._active.add(self)
        try:
            with self._scope:
                response = await self._link.send(url, body)
                on_status(response.status)
                drained = await self._read(response)
        except BROKEN as error:
            if self._reply.ending is None:
                raise Fault(Kind.PASSING, f"the connection broke: {cause_of(error)}") from None
        finally:
            self._active.discard(self)
            self._link.before_read = None
            if not drained:
                self._link.drop()
        if self._scope.cancelled_caught and self._reply.ending is None:
            endless = self._scope.deadline == self._limit
            raise Fault(Kind.SILENT, "the reply never ended" if endless else f"silence for {self._silence:g} seconds")
        await self._send_deltas()

    async def _read(self, response: httpcore2.Response) -> bool:
        if response.status != 200:
            headers = {name.lower(): value for name, value in response.headers}
            raise from_response(response.status, headers, await _error_body(response))
        self._link.before_read = self._before_read
        try:
            async with chunks_of(response) as chunks:
                async for chunk in chunks:
                    self._unparsed.append(chunk)
        finally:
            self._parse()
        await response.aclose()
        for data in self._events.close():
            self._reply.feed(data)
        if self._events.stray:
            _feed_whole(self._reply, self._events.stray)
        return True

    def _parse(self) -> None:
        """All the chunks of one socket read at once."""
        if self._unparsed:
            chunks, self._unparsed = self._unparsed, []
            for data in self._events.feed(b"".join(chunks)):
                self._reply.feed(data)

    async def _before_read(self) -> bool:
        """Take in what the last read held, since the next may wait. True if this has waited already."""
        self._parse()
        await self._send_deltas()
        reply, now = self._reply, trio.current_time()
        if reply.done:
            self._scope.deadline = min(self._scope.deadline, now + DRAIN_SECONDS)
        elif reply.ending is None:
            if self._scope.deadline < now + self._silence:
                self._scope.deadline = min(self._limit, now + self._silence * SLACK)
            if reply.size and self._is_slow(now) and len(self._active) >= CROWD:
                await _next_beat(now)
                return True
        elif reply.size != self._ended_at:  # Some servers go on after they have given a finish reason.
            self._scope.deadline, self._ended_at = min(self._limit, now + USAGE_SECONDS), reply.size
        return False

    def _is_slow(self, now: float) -> bool:
        if self._first_output is None:
            self._first_output = now
        return now - self._first_output > SLOW_SECONDS and self._link.last_read < SLOW_BYTES

    async def _send_deltas(self) -> None:
        for delta in self._reply.deltas():
            await self._on_delta(delta)


async def _next_beat(now: float) -> None:
    """The first to come keeps the time for the rest. If it is cancelled, they only read a little early."""
    if (others := _beat.get()) is not None:
        return await others.park()
    _beat.set(others := trio.lowlevel.ParkingLot())
    try:
        return await trio.sleep_until((now // BEAT_SECONDS + 1) * BEAT_SECONDS)
    finally:
        _beat.set(None)
        others.unpark_all()


async def _error_body(response: httpcore2.Response) -> bytes:
    """The status says enough if the body never comes."""
    with trio.move_on_after(USAGE_SECONDS), suppress(*BROKEN):
        return await read_body(response, MAX_ERROR_BYTES)
    return b""


def _feed_whole(reply: Reply, body: bytes) -> None:
    """Some servers and proxies answer with one JSON document, or with a web page, though asked to stream."""
    if body.lstrip().startswith(b"{"):
        reply.feed(body)
        reply.close()
    if reply.ending is None:
        raise Fault(Kind.MISSING, "the answer is not from a model API")
