"""Text that is safe to store and small enough to send."""

from collections.abc import Sequence
from hashlib import sha256

REDACTED = "[redacted]"
# A shorter key is a placeholder such as "none", and taking it out would garble ordinary text.
MIN_SECRET = 8


def clip(text: str, limit: int, whole: tuple[str, ...] = ()) -> str:
    """Keep about `limit` characters from the start and the end, and mark the cut, which splits none of `whole`."""
    if len(text) <= limit:
        return text
    start, end = limit // 2, len(text) - limit // 2
    for word in whole:
        if (found := text.find(word, max(start - len(word) + 1, 0), start + len(word) - 1)) >= 0:
            start = found
        if (found := text.find(word, max(end - len(word) + 1, 0), end + len(word) - 1)) >= 0:
            end = found + len(word)
    return f"{text[:start]}\n[... {end - start:,} characters cut ...]\n{text[end:]}"


def well_formed(text: str) -> str:
    """Replace the lone surrogates that models and file names produce, since UTF-8 cannot hold them."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def redacted(text: str, secrets: tuple[str, ...]) -> str:
    """Output as it may be stored and shown: well formed, and without the given keys."""
    for secret in secrets:
        text = text.replace(secret, REDACTED)
    return well_formed(text)


def listed(names: Sequence[str], most: int = 20) -> str:
    """The first names, and a count of the rest: "a, b and 3 more"."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def fingerprint(*parts: str) -> str:
    """A short digest, which is equal for equal parts."""
    return sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]
