"""The built-in table of windows and prices, from genai-prices. It is slow to import, so use it in a thread."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

from quintet_actors.state.ledger import Confidence, Price

from .facts import ModelFacts, price_of

_PARTS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
_ON_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(?:anthropic|openai)\.")
_VERSION = re.compile(r"(?:-v\d+(?::\w+)*|@\w+)$")


def look_up(name: str, url: str) -> ModelFacts:
    """Find a model by its endpoint. Behind an unknown one, such as a gateway, its name alone gives a guess."""
    name = name.removeprefix("models/")
    own = _find(name, url=url)
    short = name.rpartition("/")[2]  # less a gateway's prefix, or the rest of an ARN
    guesses = [
        _find(short, provider="aws") if _ON_BEDROCK.match(short) else None,
        _find(name),
        _find(_VERSION.sub("", _ON_BEDROCK.sub("", short, 1))),
    ]
    found = [info for info in (own, *guesses) if info]
    return ModelFacts(
        source="table",
        confidence=Confidence.HIGH if own else Confidence.LOW,
        window=own.context_window if own else next(filter(None, (info.context_window for info in found)), None),
        prices=_prices(found[0]) if found else None,
    )


def _find(name: str, *, provider: str | None = None, url: str | None = None) -> ModelInfo | None:
    with suppress(LookupError):
        return get_snapshot().find_provider_model(name, None, provider, url)[1]
    return None


def _prices(info: ModelInfo) -> tuple[Price, ...] | None:
    """The model's prices. Where they depend on the hour, the highest, so that a cost limit holds."""
    now = datetime.now(UTC)
    hours = [info.get_prices(now.replace(hour=hour)) for hour in range(24)] if info.prices else []
    return max(filter(None, map(_tiers, hours)), key=lambda tiers: tiers[0].input, default=None)


def _tiers(price: ModelPrice) -> tuple[Price, ...]:
    parts = [getattr(price, name, None) for name in _PARTS]
    if parts[0] is None:
        return ()
    starts = {0}
    for part in parts:
        if isinstance(part, TieredPrices):
            starts.update(tier.start for tier in part.tiers)
    return tuple(_price_from(start, parts) for start in sorted(starts))


def _price_from(start: int, parts: list[Decimal | TieredPrices | None]) -> Price:
    input, output, cache_read, cache_write = (_rate(part, start) for part in parts)
    return price_of(input or 0, output or 0, cache_read, cache_write, start)


def _rate(part: Decimal | TieredPrices | None, start: int) -> float | None:
    if isinstance(part, TieredPrices):
        part = next((tier.price for tier in reversed(part.tiers) if tier.start <= start), part.base)
    return None if part is None else float(part)
