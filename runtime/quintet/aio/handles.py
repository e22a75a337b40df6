"""Stand-ins on the asyncio loop for the host, its sessions, runs and subscriptions, which live on Trio."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import copy_context
from functools import partial, wraps
from typing import Any, Self

from quintet_actors.events import Event
from quintet_actors.ports.model import OnDelta, Prompt
from quintet_actors.ports.tool import ToolContext

from ..host.host import Host
from ..host.run import Run
from ..host.session import Session
from ..host.subscription import Observer, Subscription
from ..options.run import RUN_OPTIONS
from ..options.session import SESSION_OPTIONS
from ..providers.model import Model
from ..providers.wrapper import ProviderPort
from .bridge import Bridge
from .plugins import Adapter, Plugin

_PLUGINS = {name for name, option in (SESSION_OPTIONS | RUN_OPTIONS).items() if option.plugin}
log = logging.getLogger("quintet")


def handle_for(bridge: Bridge, value: Any) -> Any:
    """What the loop gets for a value from the Trio side. Frozen values cross as they are."""
    if type(value) in (Session, Run, ToolContext):
        return _Handle(bridge, value)
    if type(value) is ProviderPort:
        return _PortHandle(bridge, value)
    if type(value) is Host:
        return _HostHandle(bridge, value)
    return _Events(bridge, value) if isinstance(value, Subscription) else value


def _adapted(bridge: Bridge, value: Any) -> Any:
    """The value of an option that takes plug-in objects. Functions need nothing here: `caller` sends them back."""
    if isinstance(value, list | tuple):
        return [_adapted(bridge, each) for each in value]
    if isinstance(value, str | Model | None) or inspect.isroutine(value):
        return value
    return Plugin(Adapter(bridge, handle_for), value)


class _Handle:
    """Async methods run on Trio. Properties and sync methods, which only read, run in the calling thread."""

    __slots__ = ("_bridge", "_target")

    def __init__(self, bridge: Bridge, target: Any) -> None:
        self._bridge, self._target = bridge, target

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_target"), name)
        if not (inspect.ismethod(value) and value.__self__ is self._target):
            live = isinstance(self._target, Run) and isinstance(value, dict)  # its asks, which Trio goes on changing
            return value.copy() if live else handle_for(self._bridge, value)
        if not inspect.iscoroutinefunction(value):
            return wraps(value)(lambda *arguments, **options: handle_for(self._bridge, value(*arguments, **options)))

        @wraps(value)
        async def forward(*arguments: Any, **options: Any) -> Any:
            options |= {name: _adapted(self._bridge, options[name]) for name in _PLUGINS & options.keys()}
            result = await self._bridge.to_trio(partial(value, *arguments, **options), _stop_unclaimed)
            if isinstance(result, list):
                return [handle_for(self._bridge, each) for each in result]
            return handle_for(self._bridge, result)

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
    """Interrupt a run whose start was cancelled just as it had begun, so that none is left behind."""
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


class _PortHandle(_Handle):
    __slots__ = ()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["_ConnectionHandle"]:
        """Hold a connection on Trio. It has no cancel scope, so one task may enter it and another leave it."""
        manager = self._target.connect()
        connection = await self._bridge.to_trio(manager.__aenter__)
        try:
            yield _ConnectionHandle(self._bridge, connection)
        finally:
            await self._bridge.to_trio(partial(manager.__aexit__, None, None, None))


class _ConnectionHandle(_Handle):
    __slots__ = ()

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Any:
        on_loop = partial(Adapter(self._bridge, handle_for).call, on_delta)
        return await self._bridge.to_trio(partial(self._target.complete, prompt, on_loop))


class _Events:
    """A subscription, read on the loop. Trio is called only to refill it, and a cancelled read leaves that going."""

    def __init__(self, bridge: Bridge, subscription: Subscription) -> None:
        self._bridge, self._subscription, self._pushed = bridge, subscription, asyncio.Event()
        self._refill: asyncio.Task[None] | None = None
        subscription.on_push = partial(bridge.post, self._pushed.set)

    async def __aenter__(self) -> Self:
        await self._bridge.to_trio(self._subscription.__aenter__, self._subscription.__aexit__)
        return self

    async def __aexit__(self, *_: object) -> None:
        if refill := self._refill:
            self._refill = None
            refill.cancel()
        await self._bridge.to_trio(self._subscription.__aexit__)

    @property
    def ready(self) -> bool:
        return self._subscription.ready and (self._refill is None or self._refill.done())

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        subscription = self._subscription
        while True:
            if (refill := self._refill) and not refill.done():
                await asyncio.wait([refill])
            elif refill:
                self._refill = None
                refill.result()
            elif event := subscription.take():
                return event
            elif subscription.ended:
                raise StopAsyncIteration
            elif subscription.live:
                self._pushed.clear()
                await self._pushed.wait()
            else:
                self._refill = asyncio.create_task(self._bridge.to_trio(subscription.refill))
