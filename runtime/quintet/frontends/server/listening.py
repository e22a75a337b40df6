"""Serving an ASGI app on Trio, with Hypercorn's protocol code.

Connections are accepted here, because under `hypercorn.trio.serve` an error in one connection ends the server, a
client that has stopped reading holds up shutdown for ever, and a socket outlives its client by the whole idle time.
Each has a test. When those pass with Hypercorn's own loop, use that.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState

from quintet import ConfigError

# For open streams to deliver their last events.
GRACE_SECONDS = 2
# Longer than load balancers keep an idle connection, so that they never reuse one as it closes.
IDLE_SECONDS = 75
# Hypercorn hangs if a reply ends while this queue of body chunks is full, as it would after an early refusal.
BODY_CHUNKS = 256
log = logging.getLogger("quintet.server")


async def listen(address: str, port: int) -> list[trio.SocketListener]:
    try:
        return await trio.open_tcp_listeners(port, host=address)
    except (OSError, OverflowError, UnicodeError) as error:
        raise ConfigError(f"Cannot listen on {address} port {port}: {error}") from None


async def serve(
    app: Any,
    listeners: Sequence[trio.SocketListener],
    until: Callable[[], Awaitable[object]] = trio.sleep_forever,
) -> None:
    """Serve until `until` returns and the open requests have had a moment to end."""
    config, context = Config(), WorkerContext(None)
    config.errorlog, config.include_server_header = log, False
    config.keep_alive_timeout, config.max_app_queue_size = IDLE_SECONDS, BODY_CHUNKS
    protocol_for = partial(_HttpConnection, ASGIWrapper(app), config, context, ConnectionState({}))
    async with trio.open_nursery() as connections:
        async with trio.open_nursery() as accepting:
            handle = partial(_connection, protocol_for)
            accepting.start_soon(partial(trio.serve_listeners, handle, list(listeners), handler_nursery=connections))
            await until()
            accepting.cancel_scope.cancel()
        await context.terminated.set()
        connections.cancel_scope.relative_deadline = GRACE_SECONDS


class _HttpConnection(TCPServer):
    """Hypercorn's handler of one connection, which here stops the idle timer when the client has gone."""

    _gone = False

    async def _read_data(self) -> None:
        await super()._read_data()
        self._gone = True
        await self.idle_task.stop()

    async def _idle_timeout(self) -> None:
        if not self._gone:
            await super()._idle_timeout()


async def _connection(protocol_for: Callable[[Any], TCPServer], stream: trio.SocketStream) -> None:
    async def handle() -> None:
        try:
            await protocol_for(stream).run()
        except Exception as error:
            log.warning("A connection was dropped after %r", error)
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(handle)
        try:
            await trio.sleep_forever()
        finally:
            stream.socket.close()  # the only thing that ends a shielded write
