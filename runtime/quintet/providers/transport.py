"""One kept-alive HTTP connection."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import httpcore2
import trio

from quintet_actors.errors import describe, first_error

from .chunk_joiner import ChunkJoiner
from .faults import Fault, FaultKind
from .response_body import MAX_FETCH_BYTES, read_body
from .route import Route

# With the retries of a first contact, an address that drops packets is reported within ten seconds.
CONNECT_SECONDS = 7.0
# Routers forget an idle connection without a word, and a request sent on it would wait out the whole silence limit.
KEEP_ALIVE_SECONDS = 55.0
READ_BYTES = 64 << 10
# For what a server tells of its models. A run waits for that, and can do without it.
FETCH_SECONDS = 2.0

Headers = Sequence[tuple[bytes, bytes]]

CONNECTION_ERRORS = (
    trio.BrokenResourceError,
    trio.ClosedResourceError,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
)


class Transport(httpcore2.AsyncNetworkBackend):
    """One connection for one request at a time. It calls `before_read` ahead of each read from the socket.

    It is its own network backend: httpcore2's, which parses chunk by chunk, takes a quarter more CPU a turn.
    """

    def __init__(self, route: Route) -> None:
        self.before_read: Callable[[], Awaitable[bool]] | None = None  # says whether it has let time pass
        self.last_read = 0  # in bytes
        self._route = route
        self._http: httpcore2.AsyncConnectionInterface | None = None
        self._socket: socket.socket | None = None

    async def send(
        self, url: httpcore2.URL, body: list[bytes] | None = None, login: Headers = ()
    ) -> httpcore2.Response:
        """POST the joined body, or GET without one. Then either read and close the response, or call `drop`."""
        if self._http and self._http.is_available() and not self._http.has_expired():
            try:
                return await self._http.handle_async_request(self._request(url, body, login))
            except (*CONNECTION_ERRORS, httpcore2.ConnectionNotAvailable):
                pass  # The server had closed the idle connection, which is no fault.
        self.drop()
        self._http = await self._connect(url.origin)
        try:
            return await self._http.handle_async_request(self._request(url, body, login))
        except httpcore2.ProxyError as error:
            raise Fault(FaultKind.UNREACHABLE, f"the proxy said {error}") from None

    async def _connect(self, origin: httpcore2.Origin) -> httpcore2.AsyncConnectionInterface:
        """A new connection. httpcore2's pool is used only for a proxy, since it adds a lock to every request."""
        route = self._route
        if route.proxy:
            return httpcore2.AsyncConnectionPool(
                ssl_context=route.tls, proxy=route.proxy, keepalive_expiry=KEEP_ALIVE_SECONDS, network_backend=self
            ).create_connection(origin)
        stream = await self.connect_tcp(host := origin.host.decode(), origin.port)
        stream = await stream.start_tls(route.tls, host) if route.tls else stream
        return httpcore2.AsyncHTTP11Connection(origin, stream, KEEP_ALIVE_SECONDS)

    def drop(self) -> None:
        """Close the connection at once. The next request opens another."""
        if self._socket:
            _close(self._socket)
        self._socket = self._http = None

    def _request(self, url: httpcore2.URL, body: list[bytes] | None, login: Headers) -> httpcore2.Request:
        headers = self._route.endpoint.headers
        if body is None:
            return httpcore2.Request(b"GET", url, headers=headers)
        length = (b"content-length", b"%d" % sum(map(len, body)))
        return httpcore2.Request(b"POST", url, headers=(*headers, *login, length), content=_JoinedBody(body))

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore2.AsyncNetworkStream:
        through = "its proxy cannot be reached: " if self._route.proxy else ""
        try:
            with trio.fail_after(CONNECT_SECONDS):
                stream = await trio.open_tcp_stream(host, port)
        except trio.TooSlowError:
            raise Fault(FaultKind.UNREACHABLE, f"{through}no answer in {CONNECT_SECONDS:g} seconds") from None
        except OSError as error:
            raise Fault(FaultKind.UNREACHABLE, through + cause_of(error)) from None
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)
        return _HttpStream(_SocketStream(self._socket, self))


def cause_of(error: BaseException) -> str:
    """The words of the error's root cause."""
    while (error := first_error(error)).__cause__:
        error = error.__cause__
    words = getattr(error, "strerror", None) or str(error) or describe(error)
    return words.rpartition(": ")[2] if isinstance(error, ConnectionError) else words


class _JoinedBody:
    """A request body that is joined only as it is sent, so that a waiting run holds no second copy of its history."""

    def __init__(self, pieces: list[bytes]) -> None:
        self._pieces = pieces

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._pieces:
            raise StopAsyncIteration
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


class _SocketStream(trio.abc.Stream):
    """The socket, beneath any TLS: one read from it may hold many records, and each record many events.

    Unlike Trio's own stream it yields only to wait, which saves a trip through the scheduler on most calls.
    """

    def __init__(self, connected: socket.socket, transport: Transport) -> None:
        self._socket, self._transport = connected, transport

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        waited = bool(self._transport.before_read and await self._transport.before_read())
        while True:
            try:
                if not waited:
                    await trio.lowlevel.wait_readable(self._socket)
                data = self._socket.recv(max_bytes or READ_BYTES)
            except BlockingIOError:
                waited = False
            except (OSError, ValueError) as error:
                raise trio.BrokenResourceError from error
            else:
                self._transport.last_read = len(data)
                return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                await self.wait_send_all_might_not_block()
            except OSError as error:
                raise trio.BrokenResourceError from error

    async def wait_send_all_might_not_block(self) -> None:
        await trio.lowlevel.wait_writable(self._socket)

    async def aclose(self) -> None:
        _close(self._socket)


def _close(connected: socket.socket) -> None:
    if connected.fileno() != -1:
        trio.lowlevel.notify_closing(connected)
        connected.close()


class _HttpStream(httpcore2.AsyncNetworkStream):
    """A Trio stream for httpcore2. Writes wait for the next read, so that headers and body leave in one send."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream, self._chunks = stream, ChunkJoiner()
        self._unsent: list[bytes] = []

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            await self._flush()
        return self._chunks.join(bytes(await self._stream.receive_some(max_bytes)))

    async def _flush(self) -> None:
        data, self._unsent, self._chunks = b"".join(self._unsent), [], ChunkJoiner()
        # A server may refuse a large request and close before it has all of it. Its answer is still worth reading.
        with suppress(trio.BrokenResourceError):
            await self._stream.send_all(data)

    async def aclose(self) -> None:
        stream = self._stream
        while isinstance(stream, trio.SSLStream):
            stream = stream.transport_stream
        await stream.aclose()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.AsyncNetworkStream:
        stream = trio.SSLStream(self._stream, ssl_context, server_hostname=server_hostname, https_compatible=True)
        try:
            with trio.fail_after(CONNECT_SECONDS):
                await stream.do_handshake()
        except (trio.BrokenResourceError, trio.TooSlowError) as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                advice = "To trust a private CA, set SSL_CERT_FILE"
                raise Fault(FaultKind.REFUSED, f"bad certificate: {error.__cause__.verify_message}. {advice}") from None
            raise Fault(FaultKind.UNREACHABLE, f"the TLS handshake failed: {cause_of(error)}") from None
        return _HttpStream(stream)


async def fetch(route: Route, target: str) -> bytes:
    """The body of a GET, or nothing if it cannot be had in time."""
    transport = Transport(route)
    try:
        with trio.move_on_after(FETCH_SECONDS), suppress(Fault, *CONNECTION_ERRORS):
            response = await transport.send(route.url(target))
            if response.status == 200:
                return await read_body(response, MAX_FETCH_BYTES)
    finally:
        transport.drop()
    return b""
