"""The registry of a host's models: their ports, capabilities and estimation errors, each found once and shared."""

from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import msgspec
import trio
from attrs import evolve

from quintet_actors.errors import StoreError
from quintet_actors.state.ledger import Capabilities

from .caching import KeyValueStore, Memo, compute_in_thread
from .calibration import ErrorWindow
from .catalog import Catalog
from .catalog.facts import Description, combine
from .endpoint import Endpoint, endpoint_of, key_of
from .model import Model
from .retry import RateLimiter

if TYPE_CHECKING:
    from ssl import SSLContext

    from .client import HttpModel

_IN_PROCESS = combine("", []).capabilities


class Providers:
    """A host's models. Each must have been through `resolve`. A fault of the store only loses cached values."""

    def __init__(self, store: KeyValueStore, nursery: trio.Nursery) -> None:
        self._store = store
        self._catalog = Catalog(store, nursery, self.open)
        self._ports: Memo[HttpModel] = Memo()
        self._windows = Memo[ErrorWindow]()
        self._limiters: WeakValueDictionary[object, RateLimiter] = WeakValueDictionary()
        self._certificates = cache(_load_certificates)

    async def open(self, model: Model) -> "HttpModel":
        """A model's port. Raises ConfigError for a missing key, or a bad URL, header, proxy or certificate file."""
        return await self._ports.get((model, key_of(model)), partial(self._open, model))

    async def capabilities(self, model: Model | None) -> Capabilities:
        """A model's window and prices. None stands for an in-process port, of which nothing is known."""
        return (await self._catalog.describe(model)).capabilities if model else _IN_PROCESS

    async def describe(self, model: Model, refresh: bool = False) -> Description:
        description, window = await self._catalog.describe(model, refresh=refresh), await self.calibration(model.name)
        samples = len(window.errors)
        return evolve(description, estimation_error=window.mean_error if samples else None, samples=samples)

    async def calibration(self, name: str) -> ErrorWindow:
        return await self._windows.get(name, partial(self._load_window, name))

    async def save(self) -> None:
        """Store the windows that changed. One that cannot be stored is tried again next time."""
        for name, window in list(self._windows.values.items()):
            if window.changed:
                errors = list(window.errors)
                with suppress(StoreError):
                    await self._store.put(f"calibration:{name}", msgspec.json.encode(errors))
                    window.changed = errors != list(window.errors)

    async def _load_window(self, name: str) -> ErrorWindow:
        with suppress(StoreError, ValueError):
            return ErrorWindow(
                msgspec.json.decode(await self._store.get(f"calibration:{name}") or b"[]", type=list[float])
            )
        return ErrorWindow()

    async def _open(self, model: Model) -> "HttpModel":
        endpoint = await compute_in_thread(partial(endpoint_of, model))
        limiter = self._limiters.setdefault(
            (endpoint.host, endpoint.port, key_of(model), endpoint.secrets), RateLimiter()
        )
        return await compute_in_thread(partial(self._build, model, endpoint, limiter))

    def _build(self, model: Model, endpoint: Endpoint, limiter: RateLimiter) -> "HttpModel":
        from .client import HttpModel  # At the top, the HTTP stack would add a quarter to the start-up time.
        from .route import find_route

        return HttpModel(model, find_route(endpoint, self._certificates), limiter)


def _load_certificates() -> "SSLContext":
    from .route import load_certificates

    return load_certificates()
