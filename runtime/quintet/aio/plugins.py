"""The one adapter for the caller's own async code (tools, callbacks, hooks, model ports), which runs on their loop."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import trio
from attrs import frozen

from .bridge import Bridge


@frozen
class Adapter:
    """Calls plug-ins from Trio. `handle_for` gives what the loop gets in place of a value from the Trio side."""

    bridge: Bridge
    handle_for: Callable[[Bridge, Any], Any]

    def call(self, function: Callable[..., Awaitable[Any]], /, *arguments: Any, **keywords: Any) -> Awaitable[Any]:
        """Await a plug-in function on the loop."""
        given = {name: self._argument(value) for name, value in keywords.items()}
        return self.bridge.to_loop(partial(function, *map(self._argument, arguments), **given))

    @asynccontextmanager
    async def enter(self, opener: Callable[[], Any]) -> AsyncIterator["Plugin"]:
        """Hold a plug-in's context manager open. One task enters and leaves it, as task groups and timeouts require."""

        async def hold(task_status: trio.TaskStatus[Any]) -> None:
            async def announce(value: Any) -> None:
                task_status.started(value)

            async def on_loop() -> None:
                async with opener() as value:
                    with suppress(asyncio.CancelledError):
                        await self.bridge.to_trio(partial(announce, value))
                        await asyncio.Future()

            await self.bridge.to_loop(on_loop)

        async with trio.open_nursery() as nursery:
            yield Plugin(self, await nursery.start(hold))
            nursery.cancel_scope.cancel()

    def _argument(self, value: Any) -> Any:
        """A function that a plug-in is handed, such as `on_delta`, is async and runs on Trio."""
        if not (inspect.isroutine(value) or isinstance(value, partial)):
            return self.handle_for(self.bridge, value)

        async def on_trio(*arguments: Any, **keywords: Any) -> Any:
            return await self.bridge.to_trio(partial(value, *arguments, **keywords))

        return on_trio


class Plugin:
    """A stand-in on Trio for a plug-in object. Its methods are awaited, or entered with `async with`, on the loop."""

    def __init__(self, adapter: Adapter, target: Any) -> None:
        self._adapter, self._target = adapter, target

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        return partial(_MethodCall, self._adapter, value) if callable(value) else value


class _MethodCall:
    def __init__(self, adapter: Adapter, method: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
        self._call = partial(adapter.call, method, *arguments, **keywords)
        self._manager = adapter.enter(partial(method, *arguments, **keywords))

    def __await__(self) -> Generator[Any, None, Any]:
        return self._call().__await__()

    async def __aenter__(self) -> Plugin:
        return await self._manager.__aenter__()

    async def __aexit__(self, *error: Any) -> bool | None:
        return await self._manager.__aexit__(*error)
