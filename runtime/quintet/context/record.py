"""The record from which old exchanges are summarised: all that was said, and the gist of what the tools did."""

from collections.abc import Iterator, Sequence

from quintet_actors.state.transcript import Assistant, Message, ToolResult
from quintet_actors.text import clip

from ..util.tokens import count_text

# Of each call and result: the first if the record then fits one request, else the second.
STEP_CHARS = (2000, 200)
# The calls of these tools and their results are a talk with the user, and so is the reason for a denial.
_TALKING_TOOLS = ("plan", "ask_user")
_DENIAL = "Permission denied for "


def answers_in(exchange: Sequence[Message]) -> set[str]:
    """The ids of the calls whose results hold the user's own words."""
    asked = {call.id for m in exchange if isinstance(m, Assistant) for call in m.calls if call.name in _TALKING_TOOLS}
    return asked | {m.call_id for m in exchange if isinstance(m, ToolResult) and m.text.startswith(_DENIAL)}


def record_of(messages: Sequence[Message], tokens: int) -> list[str]:
    """The record, in as many parts of about `tokens` as it needs."""
    for chars in STEP_CHARS:
        if len(parts := _parts("\n\n".join(_entries(messages, chars)), tokens)) == 1:
            break
    return parts


def _entries(messages: Sequence[Message], chars: int) -> Iterator[str]:
    whole = answers_in(messages)
    for message in messages:
        step = isinstance(message, ToolResult) and message.call_id not in whole
        yield f"{message.role}: {clip(message.text, chars) if step else message.text}"
        for call in message.calls if isinstance(message, Assistant) else ():
            yield f"call: {call.name} {call.arguments if call.id in whole else clip(call.arguments, chars)}"


def _parts(text: str, tokens: int) -> list[str]:
    """Halve the text until each part fits, at a line's end or a space if one is near."""
    if count_text(text) <= tokens:
        return [text]
    middle = len(text) // 2
    breaks = (text.rfind(mark, middle * 3 // 4, middle) for mark in ("\n", ". ", " "))
    at = next((found + 1 for found in breaks if found > 0), middle)
    return _parts(text[:at], tokens) + _parts(text[at:], tokens)
