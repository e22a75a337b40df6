"""A command's output, as the model is shown it."""

from quintet_actors.ports.commands import Output

from ..util.terminal_text import as_displayed

MAX_SHOWN = 30_000  # characters: about 8,000 tokens
SCANNED = 4  # times what is shown, at each end: colours and redrawn lines take room that is won back


def shown(text: str, whole: Output, notes: list[str], limit: int) -> str:
    """The start and the end of `text`, and then each note in brackets, in `limit` characters."""
    after = [f"[{note}]" for note in notes if note]
    room = limit - sum(len(note) + 1 for note in after)
    if len(text) <= SCANNED * room and len(plain := as_displayed(text)) <= room:
        return "\n".join(filter(None, [plain, *after]))
    mark = f"[... The middle is cut. It printed {whole.size:,} bytes in {whole.lines:,} lines{_saved(whole)} ...]"
    half = max((room - len(mark)) // 2 - 1, 1)
    return "\n".join(
        [as_displayed(text[: SCANNED * half])[:half], mark, as_displayed(text[-SCANNED * half :])[-half:], *after]
    )


def _saved(whole: Output) -> str:
    if not whole.path:
        return ""
    return f"; {'all' if whole.saved == whole.size else f'the first {whole.saved:,} bytes'} saved in {whole.path}"
