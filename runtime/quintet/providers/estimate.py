"""Token estimates without a tokenizer."""

from collections.abc import Iterable

import msgspec

from quintet_actors.provider.port import ToolSpec
from quintet_actors.state.transcript import Assistant, Message

MESSAGE_TOKENS, CALL_TOKENS, TOOL_TOKENS, IMAGE_TOKENS = 4, 12, 8, 1600


def count_text(text: str) -> int:
    return (len(text.encode(errors="replace")) * 2 + 6) // 7


def count_message(message: Message) -> int:
    tokens = MESSAGE_TOKENS + count_text(message.text)
    if isinstance(message, Assistant):
        return tokens + sum(CALL_TOKENS + count_text(call.arguments) for call in message.calls)
    return tokens + IMAGE_TOKENS * len(message.images)


def count_tools(specs: Iterable[ToolSpec]) -> int:
    return sum(TOOL_TOKENS + count_text(msgspec.json.encode(spec, enc_hook=dict).decode()) for spec in specs)
