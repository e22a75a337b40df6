"""A model's window, output limit and prices, with the source and confidence of each."""

from typing import Any, Generic, TypeVar

from attrs import evolve, frozen

from quintet_actors.state.ledger import USUAL_OUTPUT, Capabilities, Confidence, Price, reply_limit

from ..model import Model

T = TypeVar("T")

FALLBACK_WINDOW = 32_000
# At the highest efforts a model may think for this long before it writes.
DEEP_OUTPUT, DEEP_EFFORTS = 64_000, ("xhigh", "max")


@frozen(kw_only=True)
class ModelFacts:
    """The values that one source gives. `source` is override, cache, table, discovery, preset and fallback."""

    source: str
    confidence: Confidence
    window: int | None = None
    max_output: int | None = None
    prices: tuple[Price, ...] | None = None


@frozen(kw_only=True)
class Sourced(Generic[T]):
    """A value, with the sources that were asked for it in order. The last one gave it."""

    value: T
    chain: tuple[str, ...]
    confidence: Confidence


@frozen(kw_only=True)
class Description:
    name: str
    window: Sourced[int]
    max_output: Sourced[int]
    prices: Sourced[tuple[Price, ...]]
    wanted_output: int  # before the window limits it, since a run may be given another window
    estimation_error: float | None = None  # the mean of the stored window; None before any call
    samples: int = 0

    @property
    def capabilities(self) -> Capabilities:
        window, guessed = self.window.value, self.window.confidence is Confidence.LOW
        return Capabilities(window=window, max_output=self.wanted_output, guessed=guessed, prices=self.prices.value)


FALLBACK = ModelFacts(
    source="fallback", confidence=Confidence.LOW, window=FALLBACK_WINDOW, max_output=DEEP_OUTPUT, prices=()
)


def price_of(
    input: float, output: float, cache_read: float | None = None, cache_write: float | None = None, above: int = 0
) -> Price:
    """Cached tokens cost as much as any input, where nothing says otherwise."""
    read, write = (input if part is None else part for part in (cache_read, cache_write))
    return Price(input=input, output=output, cache_read=read, cache_write=write, above=above)


def overrides(model: Model) -> ModelFacts:
    price = model.price
    prices = price and (price_of(price["input"], price["output"], price.get("cache_read"), price.get("cache_write")),)
    return ModelFacts(
        source="override",
        confidence=Confidence.HIGH,
        window=model.context_window,
        max_output=model.max_output,
        prices=prices or None,
    )


def combine(name: str, sources: list[ModelFacts], effort: str | None = None) -> Description:
    """Take each value from the first source that has it, and from the fallback if none has."""
    sources = [*sources, FALLBACK]
    window, output = _first(sources, "window"), _first(sources, "max_output")
    usual = DEEP_OUTPUT if (effort or "").strip().lower() in DEEP_EFFORTS else USUAL_OUTPUT
    wanted = output.value if output.chain[-1] == "override" else min(output.value, usual)
    output = evolve(output, value=reply_limit(wanted, window.value))
    return Description(
        name=name, window=window, max_output=output, prices=_first(sources, "prices"), wanted_output=wanted
    )


def _first(sources: list[ModelFacts], name: str) -> Sourced[Any]:
    end = next(index for index, facts in enumerate(sources) if getattr(facts, name) is not None)
    chain = tuple(facts.source for facts in sources[: end + 1])
    return Sourced(value=getattr(sources[end], name), chain=chain, confidence=sources[end].confidence)
