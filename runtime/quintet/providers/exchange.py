"""One attempt at a model call: send the request, and read the reply within its limits."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

import httpcore2
import trio

from quintet_actors.ports.model import OnDelta

from .errors import from_response
from .faults import Fault, FaultKind
from .formats.reply import ReplyReader
from .response_body import chunks_of, read_body
from .sse import EventSource
from .transport import CONNECTION_ERRORS, Headers, Transport, cause_of

# A model may think, or a local server read its prompt, for minutes without sending a byte.
SILENCE_SECONDS = 300
# Moving a deadline is dear, so it is set a little further off than it must be, and moved seldom.
SLACK = 1.01
# This bounds a stream that trickles, or sends only keep-alives, for ever.
MAX_REPLY_SECONDS = 3600
# How long a whole reply waits for its usage, and then for the end of the body, which keeps the connection usable.
USAGE_SECONDS, DRAIN_SECONDS = 5.0, 0.25
MAX_ERROR_BYTES = 64 << 10

# When many replies stream at once, the slow ones are polled together: waking for each token takes a quarter more CPU.
# A reply is slow if it goes on for a while after its first output, in reads that are far from full.
POLL_SECONDS = 0.05
POLL_FROM_CALLS = 8
SLOW_SECONDS, SLOW_BYTES = 0.005, 8192
_pollers = trio.lowlevel.RunVar[trio.lowlevel.ParkingLot | None]("pollers", None)


class Exchange:
    _active: ClassVar[set["Exchange"]] = set()  # in the whole process, since that is what shares the CPU

    def __init__(
        self, transport: Transport, events: EventSource, reply: ReplyReader, on_delta: OnDelta, silence: float
    ) -> None:
        self._transport, self._reply, self._on_delta, self._silence = transport, reply, on_delta, silence
        now = trio.current_time()
        self._limit = now + max(MAX_REPLY_SECONDS, silence)
        self._scope = trio.CancelScope(deadline=now + silence * SLACK)
        self._events = events
        self._unparsed: list[bytes] = []
        self._first_output: float | None = None
        self._ended_at: int | None = None  # the reply's size when it seemed whole

    async def run(
        self, url: httpcore2.URL, body: list[bytes], login: Headers, on_status: Callable[[int], None]
    ) -> None:
        """Fill the reply or raise Fault. Unless the body was read to its end, the connection is closed."""
        drained = False
        self._active.add(self)
        try:
            with self._scope:
                response = await self._transport.send(url, body, login)
                on_status(response.status)
                drained = await self._read(response)
        except CONNECTION_ERRORS as error:
            if self._reply.ending is None:
                raise Fault(FaultKind.TRANSIENT, f"the connection broke: {cause_of(error)}") from None
        finally:
            self._active.discard(self)
            self._transport.before_read = None
            if not drained:
                self._transport.drop()
        if self._scope.cancelled_caught and self._reply.ending is None:
            endless = self._scope.deadline == self._limit
            raise Fault(
                FaultKind.SILENT, "the reply never ended" if endless else f"silence for {self._silence:g} seconds"
            )
        await self._send_deltas()

    async def _read(self, response: httpcore2.Response) -> bool:
        if response.status != 200:
            headers = {name.lower(): value for name, value in response.headers}
            raise from_response(response.status, headers, await _error_body(response))
        self._transport.before_read = self._before_read
        try:
            async with chunks_of(response) as chunks:
                async for chunk in chunks:
                    self._unparsed.append(chunk)
        finally:
            self._parse()
        await response.aclose()
        for data in self._events.close():
            self._reply.feed(data)
        if self._events.non_event_body:
            _feed_whole(self._reply, self._events.non_event_body)
        return True

    def _parse(self) -> None:
        """Parse all the chunks of one socket read at once."""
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
            if reply.size and self._is_slow(now) and len(self._active) >= POLL_FROM_CALLS:
                await _wait_for_poll(now)
                return True
        elif reply.size != self._ended_at:  # Some servers go on after they have given a finish reason.
            self._scope.deadline, self._ended_at = min(self._limit, now + USAGE_SECONDS), reply.size
        return False

    def _is_slow(self, now: float) -> bool:
        if self._first_output is None:
            self._first_output = now
        return now - self._first_output > SLOW_SECONDS and self._transport.last_read < SLOW_BYTES

    async def _send_deltas(self) -> None:
        for delta in self._reply.deltas():
            await self._on_delta(delta)


async def _wait_for_poll(now: float) -> None:
    """Wait for the next poll. The first caller sleeps and wakes the rest, a little early if it is cancelled."""
    if (others := _pollers.get()) is not None:
        return await others.park()
    _pollers.set(others := trio.lowlevel.ParkingLot())
    try:
        return await trio.sleep_until((now // POLL_SECONDS + 1) * POLL_SECONDS)
    finally:
        _pollers.set(None)
        others.unpark_all()


async def _error_body(response: httpcore2.Response) -> bytes:
    """The body of an error, or nothing if it does not come in time."""
    with trio.move_on_after(USAGE_SECONDS), suppress(Fault, *CONNECTION_ERRORS):
        return await read_body(response, MAX_ERROR_BYTES)
    return b""


def _feed_whole(reply: ReplyReader, body: bytes) -> None:
    """Feed a body that is no event stream: some servers answer with one JSON document, or with a web page."""
    if body.lstrip().startswith(b"{"):
        reply.feed(body)
        reply.close()
    if reply.ending is None:
        raise Fault(FaultKind.MISSING, "the answer is not from a model API")
