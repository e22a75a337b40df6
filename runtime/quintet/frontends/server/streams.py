"""Server-sent events. A stream pulls from its subscription only as fast as its client reads."""

import math
import signal
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

import anyio
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

import quintet

from ..shared.batches import next_batch
from .errors import Refusal
from .service import Service

# Proxies commonly drop a connection after 30 or 60 quiet seconds.
KEEP_ALIVE_SECONDS = 15
EXIT_POLL_SECONDS = 0.5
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


class EventStream(StreamingResponse):
    """A response of server-sent events. It counts as an open stream, and ends when its client or server leaves."""

    media_type = "text/event-stream"

    def __init__(self, service: Service, frames: AsyncGenerator[bytes]) -> None:
        self._service, self._frames = service, _until_store_fails(frames)
        self._sending, self._ended = anyio.Lock(fast_acquire=True), False
        super().__init__(self._frames, headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def end_after(wait: Callable[[], Awaitable[None]]) -> None:
            await wait()
            tasks.cancel_scope.cancel()

        self._service.streams += 1
        try:
            async with anyio.create_task_group() as tasks, aclosing(self._frames):
                tasks.start_soon(end_after, partial(self.listen_for_disconnect, receive))
                tasks.start_soon(end_after, partial(self._end_on_exit, send))
                tasks.start_soon(self._keep_alive, send)
                await self.stream_response(partial(self._send_in_turn, send))
                tasks.cancel_scope.cancel()
        finally:
            self._service.streams -= 1

    async def _end_on_exit(self, send: Send) -> None:
        await _wait_for_uvicorn_exit()
        with anyio.move_on_after(EXIT_POLL_SECONDS):  # a client that has stopped reading gets no proper end
            await self._send_in_turn(send, {"type": "http.response.body", "body": b"", "more_body": False})

    async def _send_in_turn(self, send: Send, message: Message) -> None:
        async with self._sending:
            if not self._ended:
                self._ended = message.get("more_body") is False
                await send(message)

    async def _keep_alive(self, send: Send) -> None:
        while True:
            await anyio.sleep(KEEP_ALIVE_SECONDS)
            comment = {"type": "http.response.body", "body": b": keep-alive\n\n", "more_body": True}
            await self._send_in_turn(send, comment)


async def _wait_for_uvicorn_exit() -> None:
    """Wait until uvicorn, if it is the server, is told to exit. It waits for open responses, and ASGI does not say."""
    server = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    while not getattr(server, "should_exit", False):  # noqa: ASYNC110 (it offers nothing to wait on)
        await anyio.sleep(EXIT_POLL_SECONDS if hasattr(server, "should_exit") else math.inf)


async def _until_store_fails(frames: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    """The frames, ending quietly on a store error, since the status has gone out. A reconnect is told the cause."""
    async with aclosing(frames):
        with suppress(quintet.StoreError):
            async for each in frames:
                yield each
