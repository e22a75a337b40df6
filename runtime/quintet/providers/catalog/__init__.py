"""The catalog of model capabilities, and their only cache."""

import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

import msgspec
import trio
from attrs import evolve, frozen

from quintet_actors.errors import ConfigError, StoreError
from quintet_actors.state.ledger import Confidence

from ..caching import KeyValueStore, Memo, compute_in_thread
from ..endpoint import ANTHROPIC_VERSION, base_url_of, is_vendors_own
from ..model import Model, preset_of, public_url
from .facts import Description, ModelFacts, combine, overrides

if TYPE_CHECKING:
    from ..client import HttpModel

# The table's prices change by date. What a server says, or fails to say, changes whenever it is restarted.
TABLE_TTL, DISCOVERY_TTL = 24 * 3600, 300
# Raise this when names are matched differently.
LOOK_UP_VERSION = 2

_CACHE = ModelFacts(source="cache", confidence=Confidence.HIGH)  # a link in the chain, with no values of its own
_UNDISCOVERED = ModelFacts(source="discovery", confidence=Confidence.LOW)


@frozen(kw_only=True)
class _Record:
    version: str
    table: ModelFacts
    table_expires: float
    discovered: ModelFacts | None  # None where the table says all
    expires: float
    stored: bool = False  # it was read from the store

    def sources(self, *, stale: bool) -> list[ModelFacts]:
        table, found = self.table, self.discovered
        if found and stale:  # The server may have been restarted with another window.
            found = evolve(found, confidence=Confidence.LOW)
        # A name that was matched behind an unknown endpoint is only a guess, and yields to that endpoint's word.
        order = (table, found) if table.confidence is Confidence.HIGH else (found, table)
        return [facts for facts in (_CACHE if self.stored else None, *order) if facts]


class Catalog:
    """Model capabilities, cached per model and endpoint."""

    def __init__(
        self, store: KeyValueStore, nursery: trio.Nursery, open: Callable[[Model], Awaitable["HttpModel"]]
    ) -> None:
        self._store, self._nursery, self._open = store, nursery, open
        self._records = Memo[_Record]()
        self._renewing: set[str] = set()

    async def describe(self, model: Model, *, refresh: bool = False) -> Description:
        """What is known of a model. An expired record is used once more, while it is renewed in the background."""
        sources = [overrides(model)]
        if not (model.context_window and model.price):
            key = f"catalog:{model.name} at {public_url(base_url_of(model))}"
            if refresh:
                self._records.put(key, await self._look_up(key, model))
            record = await self._records.get(key, partial(self._load, key, model))
            if (stale := record.expires < time.time()) and key not in self._renewing:
                self._renewing.add(key)
                self._nursery.start_soon(self._renew, key, model, record)
            sources += record.sources(stale=stale)
        if (window := preset_of(model).window) and is_vendors_own(model):
            sources.append(ModelFacts(source="preset", confidence=Confidence.LOW, window=window))
        return combine(model.name, sources, model.reasoning_effort)

    async def _load(self, key: str, model: Model) -> _Record:
        with suppress(StoreError, ValueError):  # The cache can be rebuilt, so its faults stop nothing.
            record = msgspec.json.decode(await self._store.get(key) or b"", type=_Record)
            if record.version == await compute_in_thread(_version):
                return evolve(record, stored=True)
        return await self._look_up(key, model)

    async def _look_up(self, key: str, model: Model, old: _Record | None = None) -> _Record:
        now = time.time()
        if old and old.table_expires > now:
            table, table_expires = old.table, old.table_expires
        else:
            table, table_expires = await compute_in_thread(partial(_from_table, model)), now + TABLE_TTL
        found, expires = None, table_expires
        if not (table.window and table.prices and table.confidence is Confidence.HIGH):
            # A server that is down for a moment has not lost its window.
            found = await self._discover(model) or (old.discovered if old else None) or _UNDISCOVERED
            expires = now + DISCOVERY_TTL
        version = await compute_in_thread(_version)
        record = _Record(version=version, table=table, table_expires=table_expires, discovered=found, expires=expires)
        with suppress(StoreError):
            await self._store.put(key, msgspec.json.encode(record))
        return record

    async def _discover(self, model: Model) -> ModelFacts | None:
        if preset_of(model).cloud:  # Their lists give neither windows nor prices.
            return None
        try:
            port = await self._open(model)
        except ConfigError:
            return None
        from .discovery import fetch_list, read_list  # It needs the HTTP stack, which `_open` has just imported.

        body = await fetch_list(port.route)
        return await compute_in_thread(partial(read_list, body, model.id)) if body else None

    async def _renew(self, key: str, model: Model, old: _Record) -> None:
        try:
            self._records.put(key, await self._look_up(key, model, old))
            self._renewing.discard(key)
        except Exception:  # The nursery is the host's, and the old record still serves.
            logging.getLogger("quintet").exception("The capabilities of %s could not be renewed.", model.name)


def _from_table(model: Model) -> ModelFacts:
    if not (preset := preset_of(model)).hosted:
        return ModelFacts(source="table", confidence=Confidence.LOW)
    from .table import look_up  # At the top, it would add half to the start-up time.

    return look_up(model.id, preset.base_url if preset.cloud else base_url_of(model))


@cache
def _version() -> str:
    """The versions of the table, of its look-up and of the provider's API. A record made with others is void."""
    from importlib.metadata import version  # At the top, it would add 4% to the start-up time.

    return f"{version('genai-prices')} {ANTHROPIC_VERSION} {LOOK_UP_VERSION}"
