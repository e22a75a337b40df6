"""Tokens and money: what was estimated, what the provider reported, and what is believed."""

from enum import StrEnum

from attrs import evolve, frozen

# Tokenizers differ by a small factor. A report this many times off the estimate is a fault, not a tokenizer.
ABSURD_FACTOR = 50
# Hidden reasoning makes output hard to estimate, so only an impossible figure is distrusted.
ABSURD_OUTPUT = 2_000_000
# Room for a large file and the reasoning before it. A provider that allows less says so, and is then asked for less.
USUAL_OUTPUT = 32_000


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


@frozen(kw_only=True)
class Tokens:
    """One call's usage. `input` includes the tokens read from and written to the cache; `output` includes reasoning."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0


@frozen(kw_only=True)
class Estimate:
    """A prompt's size by segment: the conversation, the text that compaction keeps, and the tool schemas."""

    prompt: int
    injected: int
    tools: int
    confidence: Confidence = Confidence.MEDIUM

    @property
    def total(self) -> int:
        return self.prompt + self.injected + self.tools


@frozen(kw_only=True)
class Price:
    """US dollars per million tokens, for calls whose input is above `above` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = 0


@frozen(kw_only=True)
class Capabilities:
    """What a run needs to know of its model. `prices` go from the lowest tier up, and are empty when unknown."""

    window: int
    max_output: int
    guessed: bool = False
    prices: tuple[Price, ...] = ()


def reply_limit(max_output: int, window: int) -> int:
    """The most output to ask for: a quarter of the window, or a third where more than usual is wanted."""
    return max(1, min(max_output, window // (4 if max_output <= USUAL_OUTPUT else 3)))


@frozen(kw_only=True)
class Entry:
    """One model call in the ledger."""

    purpose: str  # "turn", "summary", "subagent", "hook", or "unfinished" for a request that gave no whole reply
    estimated: Tokens
    observed: Tokens | None
    reconciled: Tokens
    confidence: Confidence
    anomaly: bool
    error_ratio: float | None
    cost: float | None
    model: str = ""  # set for a fallback model


@frozen(kw_only=True)
class Usage:
    """A run's totals, from reconciled figures. `cost` is in US dollars, and None when no price is known."""

    turns: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def counting(self, turns: int, calls: int) -> "Usage":
        return evolve(self, turns=self.turns + turns, tool_calls=self.tool_calls + calls)

    def adding(self, other: "Usage", times: int = 1) -> "Usage":
        return Usage(
            turns=self.turns + times * other.turns,
            tool_calls=self.tool_calls + times * other.tool_calls,
            input_tokens=self.input_tokens + times * other.input_tokens,
            output_tokens=self.output_tokens + times * other.output_tokens,
            cached_tokens=self.cached_tokens + times * other.cached_tokens,
            cost=self.cost if other.cost is None else (self.cost or 0) + times * other.cost,
        )

    def plus(self, entry: Entry, turns: int = 0) -> "Usage":
        return Usage(
            turns=self.turns + turns,
            tool_calls=self.tool_calls,
            input_tokens=self.input_tokens + entry.reconciled.input,
            output_tokens=self.output_tokens + entry.reconciled.output,
            cached_tokens=self.cached_tokens + entry.reconciled.cache_read,
            cost=self.cost if entry.cost is None else (self.cost or 0) + entry.cost,
        )


def reconcile(
    purpose: str, estimated: Tokens, observed: Tokens | None, prices: tuple[Price, ...], charged: float | None = None
) -> Entry:
    """Believe the provider, unless its figures are missing or absurd."""
    trusted = observed if observed is not None and _plausible(estimated, observed) else None
    return Entry(
        purpose=purpose,
        estimated=estimated,
        observed=observed,
        reconciled=trusted or estimated,
        confidence=Confidence.HIGH if trusted else Confidence.LOW,
        anomaly=observed is not trusted,
        error_ratio=abs(trusted.input - estimated.input) / max(trusted.input, 1) if trusted else None,
        cost=cost_of(trusted or estimated, prices) if prices and charged is None else charged,
    )


def _plausible(estimated: Tokens, observed: Tokens) -> bool:
    return (
        estimated.input / ABSURD_FACTOR < observed.input < estimated.input * ABSURD_FACTOR
        and 0 <= observed.output < ABSURD_OUTPUT
        and min(observed.cache_read, observed.cache_write) >= 0
        and observed.cache_read + observed.cache_write <= observed.input
    )


def cost_of(tokens: Tokens, prices: tuple[Price, ...]) -> float:
    price = next((tier for tier in reversed(prices) if tokens.input > tier.above), prices[0])
    fresh = tokens.input - tokens.cache_read - tokens.cache_write
    cached = tokens.cache_read * price.cache_read + tokens.cache_write * price.cache_write
    return (fresh * price.input + cached + tokens.output * price.output) / 1e6
