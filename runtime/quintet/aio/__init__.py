"""The same API for asyncio: `async with quintet.aio.open_host() as host`.

The host lives on one Trio thread. What the caller holds are stand-ins that forward every method, and that are
`quintet.Host`, `Session` and `Run` to a type checker and to `isinstance`.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import wraps
from typing import ParamSpec, cast

from ..host import host as on_trio
from ..host.host import Host
from ..host.run import Run
from ..host.session import Session
from ..tools.define import caller
from .bridge import Bridge
from .handles import handle_for
from .plugins import Adapter

__all__ = ["Host", "Run", "Session", "open_host"]

P = ParamSpec("P")


def _bridged(opener: Callable[P, AbstractAsyncContextManager[Host]]) -> Callable[P, AbstractAsyncContextManager[Host]]:
    @asynccontextmanager
    @wraps(opener)
    async def open_host(*arguments: P.args, **options: P.kwargs) -> AsyncIterator[Host]:
        bridge = Bridge()
        async with bridge.hosting(_calling_back(bridge, opener(*arguments, **options))) as host:
            yield cast(Host, handle_for(bridge, host))

    return open_host


open_host = _bridged(on_trio.open_host)


@asynccontextmanager
async def _calling_back(bridge: Bridge, opening: AbstractAsyncContextManager[Host]) -> AsyncIterator[Host]:
    """Open the host, on Trio, with the caller's async functions sent to their loop."""
    caller.set(Adapter(bridge, handle_for).call)
    async with opening as host:
        yield host
