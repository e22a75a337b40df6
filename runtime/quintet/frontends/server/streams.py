"""Server-sent events. A stream pulls from its subscription only as fast as its client reads."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress

import anyio
import sniffio
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

import quintet

from ..batches import next_batch
from .errors import Refusal
from .service import Service

# Proxies commonly drop a connection after 30 or 60 quiet seconds.
KEEP_ALIVE_SECONDS = 15
# Valid in JSON, but clients that split with `str.splitlines` would cut an event there.
_LINE_BREAKS = [(mark.encode(), rb"\u%04x" % ord(mark)) for mark in "\x85\u2028\u2029"]


def frame(data: bytes, head: str = "") -> bytes:
    if not data.isascii():
        for mark, escape in _LINE_BREAKS:
            data = data.replace(mark, escape)
    return b"%bdata: %b\n\n" % (head.encode(), data)


async def envelopes(session: quintet.Session, after: int, follow: bool) -> AsyncGenerator[bytes]:
    async with session.events(after, follow=follow) as events:
        while batch := await next_batch(events):
            yield b"".join(map(_envelope, batch))


def _envelope(event: quintet.Event) -> bytes:
    position = "" if event.seq is None else f"id: {event.seq}\n"
    return frame(quintet.to_json(event), f"{position}event: {event.type}\n")


def check_room(service: Service) -> None:
    if service.streams >= service.limits.streams:
        raise Refusal("too_many", f"The server has {service.limits.streams:,} event streams open. Try again soon.")


class Stream(EventSourceResponse):
    def __init__(self, service: Service, frames: AsyncGenerator[bytes]) -> None:
        super().__init__(_until_closed(frames), ping=KEEP_ALIVE_SECONDS, ping_message_factory=_keep_alive)
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._service.streams += 1
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._service.streams -= 1

    @staticmethod
    async def _listen_for_exit_signal() -> None:
        """The signal is uvicorn's, which has no Trio worker. On Trio each stream would poll for it twice a second."""
        if sniffio.current_async_library() == "trio":
            await anyio.sleep_forever()
        await EventSourceResponse._listen_for_exit_signal()


def _keep_alive() -> ServerSentEvent:
    return ServerSentEvent(comment="keep-alive", sep="\n")


async def _until_closed(frames: AsyncGenerator[bytes]) -> AsyncIterator[bytes]:
    """The status has gone out by now. A client that reconnects is told what became of the store."""
    async with aclosing(frames):
        with suppress(quintet.StoreError):
            async for each in frames:
                yield each
