"""Text that is safe to store and small enough to send."""


def clip(text: str, limit: int) -> str:
    """Keep about `limit` characters from the start and the end, and mark the cut."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[len(text) - half :]}"


def well_formed(text: str) -> str:
    """Replace the lone surrogates that models and file names produce, since UTF-8 cannot hold them."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def redacted(text: str, secrets: tuple[str, ...]) -> str:
    """Output as it may be stored and shown: well formed, and without the given keys."""
    for secret in secrets:
        text = text.replace(secret, "[redacted]")
    return well_formed(text)
