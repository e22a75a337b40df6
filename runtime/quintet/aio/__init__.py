"""The same API for asyncio: `async with quintet.aio.open_host() as host`.

The host lives on one Trio thread. What the caller holds are stand-ins that forward every method, and that are
`quintet.Host`, `Session` and `Run` to a type checker and to `isinstance`.
"""

import asyncio
import inspect
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, Self, cast

import trio

from quintet_actors.events import Delta, Event
from quintet_actors.ports.model import Connection, ModelPort, OnDelta, Prompt
from quintet_actors.tool.context import ToolContext

from ..host import host as on_trio
from ..host.host import Host
from ..host.run import Run
from ..host.session import Session
from ..host.subscription import Observer, Subscription
from ..tools.define import caller
from .bridge import Bridge

__all__ = ["Host", "Run", "Session", "open_host"]

P = ParamSpec("P")
# Events held on the loop's side for one reader. Past this it falls behind, as a reader on Trio would.
READ_AHEAD = 64
log = logging.getLogger("quintet")


def _bridged(opener: Callable[P, AbstractAsyncContextManager[Host]]) -> Callable[P, AbstractAsyncContextManager[Host]]:
    @asynccontextmanager
    @wraps(opener)
    async def open_host(*arguments: P.args, **options: P.kwargs) -> AsyncIterator[Host]:
        bridge = Bridge()
        async with bridge.hosting(_calling_back(bridge, opener(*arguments, **options))) as host:
            yield cast(Host, _HostHandle(bridge, host))

    return open_host


open_host = _bridged(on_trio.open_host)


@asynccontextmanager
async def _calling_back(bridge: Bridge, opening: AbstractAsyncContextManager[Host]) -> AsyncIterator[Host]:
    async def call(function: Callable[..., Awaitable[Any]], /, *arguments: Any, **keywords: Any) -> Any:
        given = {name: _handle(bridge, value) for name, value in keywords.items()}
        return await bridge.to_loop(partial(function, *(_handle(bridge, value) for value in arguments), **given))

    caller.set(call)
    async with opening as host:
        yield host


def _handle(bridge: Bridge, value: Any) -> Any:
    """What the loop gets for a value from the Trio side. Frozen values cross as they are."""
    if type(value) in (Session, Run, ToolContext):
        return _Handle(bridge, value)
    if type(value) is Host:
        return _HostHandle(bridge, value)
    return _Events(bridge, value) if isinstance(value, Subscription) else value


class _Handle:
    """Async methods run on Trio. Properties and sync methods, which only read, run in the calling thread."""

    __slots__ = ("_bridge", "_target")

    def __init__(self, bridge: Bridge, target: Any) -> None:
        self._bridge, self._target = bridge, target

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_target"), name)
        if not (inspect.ismethod(value) and value.__self__ is self._target):
            live = isinstance(self._target, Run) and isinstance(value, dict)  # its asks, which Trio goes on changing
            return value.copy() if live else _handle(self._bridge, value)
        if not inspect.iscoroutinefunction(value):
            return wraps(value)(lambda *arguments, **options: _handle(self._bridge, value(*arguments, **options)))

        @wraps(value)
        async def forward(*arguments: Any, **options: Any) -> Any:
            if hasattr(options.get("model"), "connect"):
                options["model"] = _LoopModel(self._bridge, options["model"])
            result = await self._bridge.to_trio(partial(value, *arguments, **options), _stop_unclaimed)
            if isinstance(result, list):
                return [_handle(self._bridge, each) for each in result]
            return _handle(self._bridge, result)

        return forward

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Handle) and other._target is self._target

    def __hash__(self) -> int:
        return hash(self._target)


async def _stop_unclaimed(result: Any) -> None:
    """A start that is cancelled leaves no run behind, even if the run had just begun."""
    if isinstance(result, Run):
        await result.interrupt()
        await result.result()


class _HostHandle(_Handle):
    __slots__ = ()

    def observe(self, observer: Observer) -> Callable[[], None]:
        removed = False

        def deliver(event: Event) -> None:
            try:
                if not removed:
                    observer(event)
            except Exception:
                log.exception("An observer failed on %s", event.type)

        def remove() -> None:
            nonlocal removed
            removed = True
            stop()

        stop = self._target.observe(lambda event: self._bridge.post(partial(copy_context().run, deliver, event)))
        return remove


class _Events:
    """A subscription. A task on Trio reads ahead into a buffer, so a cancelled read loses nothing."""

    def __init__(self, bridge: Bridge, subscription: Subscription) -> None:
        self._bridge, self._subscription = bridge, subscription
        self._buffer, self._news = deque[Event](), asyncio.Event()
        self._reader: asyncio.Task[bool] | None = None

    async def __aenter__(self) -> Self:
        await self._bridge.to_trio(self._subscription.__aenter__, self._subscription.__aexit__)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._reader:
            self._reader.cancel()
        await self._bridge.to_trio(self._subscription.__aexit__)

    @property
    def ready(self) -> bool:
        return bool(self._buffer)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self._buffer:
            if self._reader is None or self._reader.done():
                if self._reader and not self._reader.cancelled() and self._reader.result():
                    raise StopAsyncIteration
                self._reader = asyncio.create_task(self._bridge.to_trio(self._read_ahead))
                self._reader.add_done_callback(self._on_pause)
            self._news.clear()
            await self._news.wait()
        return self._buffer.popleft()

    def _on_pause(self, reader: asyncio.Task[bool]) -> None:
        if not reader.cancelled():
            reader.exception()  # the next read raises it, if there is one
        self._news.set()

    async def _read_ahead(self) -> bool:
        """True at the end of the events, and False when the buffer is full. The loop is told once for each batch."""
        async for event in self._subscription:
            self._buffer.append(event)
            if len(self._buffer) >= READ_AHEAD:
                return False
            if not self._subscription.ready:
                self._bridge.post(self._news.set)
        return True


class _LoopModel:
    """A model port of the caller's own, whose code is for asyncio."""

    def __init__(self, bridge: Bridge, port: ModelPort) -> None:
        self._bridge, self._port = bridge, port

    def __getattr__(self, name: str) -> Any:
        return getattr(self._port, name)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["_LoopConnection"]:
        async with trio.open_nursery() as nursery:
            yield _LoopConnection(self._bridge, cast(Connection, await nursery.start(self._hold)))
            nursery.cancel_scope.cancel()

    async def _hold(self, task_status: trio.TaskStatus[Connection]) -> None:
        """One task enters and leaves the connection, as task groups and timeouts require."""

        async def announce(connection: Connection) -> None:
            task_status.started(connection)

        async def hold() -> None:
            async with self._port.connect() as connection:
                with suppress(asyncio.CancelledError):
                    await self._bridge.to_trio(partial(announce, connection))
                    await asyncio.Future()

        await self._bridge.to_loop(hold)


class _LoopConnection:
    def __init__(self, bridge: Bridge, connection: Connection) -> None:
        self._bridge, self._connection = bridge, connection

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Any:
        async def relay(delta: Delta) -> None:
            await self._bridge.to_trio(partial(on_delta, delta))

        return await self._bridge.to_loop(partial(self._connection.complete, prompt, relay))
