"""Work that thousands of runs ask for at once and that should be done once."""

from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, Protocol, TypeVar

import trio

from ..util.threads import Threads

T = TypeVar("T")

# A host whose tenants each bring a key meets ever more models. Those not asked for longest are forgotten.
MAX_REMEMBERED = 4096
# Imports and certificates are bound by the CPU, so more threads would gain nothing.
_threads = Threads(2)


class KeyValues(Protocol):
    """The store's corner for small values. Both methods raise StoreError."""

    async def get(self, key: str) -> bytes | None: ...

    async def put(self, key: str, value: bytes) -> None: ...


class Memo(Generic[T]):
    """Values by key. Callers that miss together share one making; if its caller is cancelled, the next takes over."""

    def __init__(self) -> None:
        self.values: dict[Hashable, T] = {}
        self._making: dict[Hashable, trio.Event] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        while key not in self.values:
            await (self._making[key].wait() if key in self._making else self._make(key, make))
        self.values[key] = value = self.values.pop(key)
        return value

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> None:
        self._making[key] = trio.Event()
        try:
            self.put(key, await make())
        finally:
            self._making.pop(key).set()

    def put(self, key: Hashable, value: T) -> None:
        self.values[key] = value
        if len(self.values) > MAX_REMEMBERED:
            del self.values[next(iter(self.values))]


async def in_thread(call: Callable[[], T]) -> T:
    """Run work that has no effect but its result, so that cancelling need not wait for it."""
    return await _threads.run(call, abandon=True)
