"""The built-in table of windows and prices, from genai-prices. It is slow to import, so use it in a thread."""

from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from quintet_actors.state.ledger import Confidence, Price

from .facts import ModelFacts, price_of

_PARTS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


def look_up(name: str, url: str) -> ModelFacts:
    """Find a model by its endpoint. Behind an unknown one, such as a gateway, its name alone gives a guess."""
    snapshot = get_snapshot()
    for address, confidence in (url, Confidence.HIGH), (None, Confidence.LOW):
        with suppress(LookupError):
            _, info = snapshot.find_provider_model(name.removeprefix("models/"), None, None, address)
            return ModelFacts(source="table", confidence=confidence, window=info.context_window, prices=_prices(info))
    return ModelFacts(source="table", confidence=Confidence.LOW)


def _prices(info: ModelInfo) -> tuple[Price, ...] | None:
    """Where the price depends on the hour, the dearest, so that a cost limit holds."""
    now = datetime.now(UTC)
    hours = [info.get_prices(now.replace(hour=hour)) for hour in range(24)] if info.prices else []
    options = [_tiers([getattr(price, part, None) for part in _PARTS]) for price in hours]
    return max(filter(None, options), key=lambda tiers: tiers[0].input, default=None)


def _tiers(parts: list[Decimal | TieredPrices | None]) -> tuple[Price, ...]:
    if parts[0] is None:
        return ()
    starts = {0} | {tier.start for part in parts if isinstance(part, TieredPrices) for tier in part.tiers}
    rates = {start: [_rate(part, start) for part in parts] for start in sorted(starts)}
    return tuple(price_of(rate[0] or 0, rate[1] or 0, rate[2], rate[3], start) for start, rate in rates.items())


def _rate(part: Decimal | TieredPrices | None, start: int) -> float | None:
    if isinstance(part, TieredPrices):
        part = next((tier.price for tier in reversed(part.tiers) if tier.start <= start), part.base)
    return None if part is None else float(part)
