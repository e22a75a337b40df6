"""One copy of a text that many runs hold."""

from functools import lru_cache
from typing import AnyStr, cast

# The distinct system prompts and tool lists that runs can share at one time.
MAX_SHARED = 384
_first_copy = lru_cache(MAX_SHARED)(lambda text: text)


def interned(text: AnyStr) -> AnyStr:
    return cast(AnyStr, _first_copy(text))
