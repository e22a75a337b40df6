"""A model's capabilities, read from its endpoint's own model list."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from quintet_actors.state.ledger import Confidence, Price

from ..formats.reply import count
from ..route import Route
from ..transport import fetch
from .facts import ModelFacts, price_of

_WINDOW = (
    ("max_model_len",),  # vLLM
    ("meta", "n_ctx"),  # llama.cpp
    ("context_length",),  # OpenRouter, Together
    ("context_window",),  # Groq
    ("max_context_length",),  # Mistral
    ("max_input_tokens",),  # Anthropic
)
_OUTPUT = (
    ("top_provider", "max_completion_tokens"),
    ("max_completion_tokens",),
    ("max_output_tokens",),
    ("max_tokens",),
)


async def fetch_list(route: Route) -> bytes:
    """The body of the model list, or nothing if it cannot be had in time."""
    query = "limit=1000" if route.endpoint.format == "anthropic" else ""
    return await fetch(route, route.endpoint.target("/models", query))


def read_list(body: bytes, name: str) -> ModelFacts:
    entry = _find(body, name)
    window, output, prices = _size(entry, _WINDOW), _size(entry, _OUTPUT), _prices(entry)
    return ModelFacts(source="discovery", confidence=Confidence.HIGH, window=window, max_output=output, prices=prices)


def _size(entry: dict[str, Any], paths: Iterable[tuple[str, ...]]) -> int | None:
    sizes = (count(entry, *path) for path in paths)
    return next((size for size in sizes if size and size > 0), None)


def _find(body: bytes, name: str) -> dict[str, Any]:
    try:
        listed = msgspec.json.decode(body)
        entries = msgspec.convert(listed.get("data") if isinstance(listed, dict) else listed, list[dict[str, Any]])
    except (ValueError, RecursionError):
        return {}
    named = (entry for entry in entries if entry.get("id") in (name, f"models/{name}"))
    # llama.cpp serves its one model under any name.
    return next(named, entries[0] if len(entries) == 1 and entries[0].get("owned_by") == "llamacpp" else {})


def _prices(entry: dict[str, Any]) -> tuple[Price, ...] | None:
    """OpenRouter's form: dollars per token, as strings, and negative where the price varies."""
    names = {
        "prompt": "input",
        "completion": "output",
        "input_cache_read": "cache_read",
        "input_cache_write": "cache_write",
    }
    with suppress(KeyError, TypeError, ValueError):
        pricing = entry["pricing"]
        rates: dict[str, Any] = {
            ours: float(pricing[theirs]) * 1e6 for theirs, ours in names.items() if theirs in pricing
        }
        if all(0 <= rate < float("inf") for rate in rates.values()):
            return (price_of(**rates),)
    return None
