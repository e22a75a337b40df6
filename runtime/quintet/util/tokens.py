"""Token estimates without a tokenizer: each byte of UTF-8 has a weight, and a text costs the sum of them."""

import string
from collections.abc import Iterable
from zlib import adler32

import msgspec

from quintet_actors.ports.model import ToolSpec
from quintet_actors.state.transcript import Assistant, Message

# What the framing of a message, a call and a tool's schema adds.
MESSAGE_TOKENS, CALL_TOKENS, TOOL_TOKENS = 4, 12, 8
# Providers scale a large image down until it costs about this much.
IMAGE_TOKENS = 1600
# Reasoning that goes back to the model takes about this many bytes a token, whether plain or encrypted.
OPAQUE_BYTES = 5

# In sixteenths of a token, fitted to real tokenizers and rounded up: too low an estimate overflows the window.
# A character outside ASCII is weighed at its first byte.
_UNIT = 16
_WEIGHTS = (
    (b" \t\r\n", 2),
    (string.ascii_lowercase.encode(), 4),
    (b"-=_*#", 4),  # these come in runs
    (string.ascii_uppercase.encode(), 10),
    (string.digits.encode(), 15),
    (range(0x80, 0xC0), 0),
    (range(0xC0, 0xD0), 20),  # an accent splits its word
    (range(0xD0, 0xE0), 7),  # Cyrillic, Hebrew, Arabic
    (range(0xE0, 0xF0), 15),  # Chinese, Japanese, Korean
    (range(0xF0, 0x100), 32),  # emoji
)
_PUNCTUATION = 7
_TABLE = bytes(next((weight for group, weight in _WEIGHTS if byte in group), _PUNCTUATION) for byte in range(256))
# The low half of an Adler checksum is the sum of the bytes, as long as that stays below 65,521. With `sum` in its
# place, a turn with a large tool result takes a sixth more CPU.
_SPAN = 65_520 // max(_TABLE)


def count_text(text: str) -> int:
    weights, total = text.encode(errors="replace").translate(_TABLE), _UNIT - 1
    for start in range(0, len(weights), _SPAN):
        total += adler32(weights[start : start + _SPAN], 0) & 0xFFFF
    return total // _UNIT


def count_message(message: Message) -> int:
    tokens = MESSAGE_TOKENS + count_text(message.text)
    if isinstance(message, Assistant):
        tokens += len(msgspec.json.encode(message.opaque.data)) // OPAQUE_BYTES if message.opaque else 0
        return tokens + sum(CALL_TOKENS + count_text(call.arguments) for call in message.calls)
    return tokens + IMAGE_TOKENS * len(message.images)


def count_tools(specs: Iterable[ToolSpec]) -> int:
    schemas = (msgspec.json.encode(spec, enc_hook=dict).decode() for spec in specs)
    return sum(TOOL_TOKENS + count_text(schema) for schema in schemas)
