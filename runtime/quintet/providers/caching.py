"""Caching for values that many runs ask for at once."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, Protocol, TypeVar

import trio

from ..util.threads import Threads

T = TypeVar("T")

# A host whose tenants each bring a key meets ever more models. Those not asked for longest are forgotten.
MAX_REMEMBERED = 4096
# Imports and certificates are bound by the CPU, so more threads would gain nothing.
_threads = Threads(2)


class KeyValueStore(Protocol):
    """The part of a store that keeps small values by key. Both methods raise StoreError."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes) -> None: ...


class Memo(Generic[T]):
    """A cache in which concurrent misses share one computation. If its caller is cancelled, the next takes over."""

    def __init__(self) -> None:
        self.values: dict[Hashable, T] = {}
        self._pending: dict[Hashable, trio.Event] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        while key not in self.values:
            await (self._pending[key].wait() if key in self._pending else self._make(key, make))
        self.values[key] = value = self.values.pop(key)
        return value

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> None:
        self._pending[key] = trio.Event()
        try:
            self.put(key, await make())
        finally:
            self._pending.pop(key).set()

    def put(self, key: Hashable, value: T) -> None:
        self.values[key] = value
        if len(self.values) > MAX_REMEMBERED:
            del self.values[next(iter(self.values))]


async def compute_in_thread(call: Callable[[], T]) -> T:
    """Run work that has no effect but its result, so that cancelling need not wait for it."""
    return await _threads.run(call, abandon=True)
