"""Anthropic Messages: thinking blocks and their signatures, and prompt-cache breakpoints."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec
from attrs import Factory, define

from quintet_actors.ports.model import Ending, Prompt
from quintet_actors.state.ledger import Tokens
from quintet_actors.state.transcript import Assistant, Message, ToolResult, User

from ...util.codec import to_json
from ..errors import from_error
from .reply import ITEM_SIZE, PartialCall, ReplyReader, arguments_text, count
from .request import CACHE_MARK, Format, Json, RequestOptions, ordered_parts, wire_arguments, wire_id, wire_name

# For models that take a budget of thinking tokens rather than an effort. The API's least is 1,024.
_BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16384}
_MESSAGE_END = b"}]}"  # of the last block, the content and the message
_MARKED_END = b"," + to_json(CACHE_MARK)[1:-1] + _MESSAGE_END
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_ENDINGS = {
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), Ending.COMPLETE),
    "max_tokens": Ending.CUT,
    "model_context_window_exceeded": Ending.CUT,
    "pause_turn": Ending.CUT,
    "schema_enforcement_failed": Ending.FILTERED,
    "refusal": Ending.REFUSED,
}
# These think unasked, and write their notes between calls as thinking, which is hidden unless `display` is set.
_THINKS_UNASKED = re.compile(r"claude-(?:mythos|fable|[a-z]+-[5-9](?!\d))")


def _fields(prompt: Prompt, options: RequestOptions) -> Json:
    system = {"type": "text", "text": prompt.system} | (CACHE_MARK if options.caches(prompt) else {})
    tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in prompt.tools]
    return {
        "model": options.model,
        "stream": True,
        "max_tokens": options.limit(prompt),
        **_thinking(options, options.limit(prompt)),
        "tools": tools or None,
        "system": [system] if prompt.system.strip() else None,
    }


def _thinking(options: RequestOptions, limit: int) -> Json:
    effort, dialect = options.effort, options.dialect
    if effort == "none" and dialect.thinking_off:
        return {"thinking": {"type": dialect.thinking_off}}
    adaptive = {"thinking": {"type": "adaptive"} | ({"display": "summarized"} if dialect.thinking_display else {})}
    if effort is None:
        return adaptive if dialect.adaptive_thinking and _THINKS_UNASKED.search(options.model) else {}
    if dialect.adaptive_thinking:
        return adaptive | {"output_config": {"effort": "low" if effort in ("none", "minimal") else effort}}
    budget = min(_BUDGETS.get(effort, limit), limit * 3 // 4)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _BUDGETS["minimal"] else {}


def _mark(history: list[bytes], prompt: Prompt, options: RequestOptions) -> list[bytes]:
    """Put breakpoints where this request ends and where the last one did, since the API looks back only 20 blocks."""
    if not options.caches(prompt):
        return history
    return history[:-2] + [batch[: -len(_MESSAGE_END)] + _MARKED_END for batch in history[-2:]]


def _messages(messages: Sequence[Message], options: RequestOptions) -> Iterator[Json]:
    for from_model, group in groupby(messages, lambda message: isinstance(message, Assistant)):
        content = [block for message in group for block in _blocks(message, options)]
        yield {"role": "assistant" if from_model else "user", "content": content}


def _blocks(message: Message, options: RequestOptions) -> Iterator[Json]:
    if isinstance(message, User):
        yield from _content(message)
    elif isinstance(message, ToolResult):
        id = wire_id(message.call_id, options)
        error = message.error and not message.images  # The API refuses an image in a result that is marked so.
        yield {"type": "tool_result", "tool_use_id": id, "content": _content(message), "is_error": error}
    else:
        for part, item in ordered_parts(message):
            if part is None:
                yield item
            elif isinstance(part, str):
                yield {"type": "text", "text": part}
            else:
                arguments = msgspec.Raw(wire_arguments(part))
                yield {"type": "tool_use", "id": wire_id(part.id, options), "name": wire_name(part), "input": arguments}


def _content(message: User | ToolResult) -> list[Json]:
    images: list[Json] = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.data}}
        for image in message.images
    ]
    return [{"type": "text", "text": message.text}, *images] if message.text.strip() else images


class _BlockDelta(msgspec.Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    stop_reason: str | None = None
    stop_details: Any = None


class _Message(msgspec.Struct, gc=False):
    usage: Any = None


class _MessageEvent(msgspec.Struct, gc=False):
    type: str = ""
    index: int | None = None
    delta: _BlockDelta | None = None
    content_block: dict[str, Any] | None = None
    message: _Message | str | None = None
    usage: Any = None
    error: Any = None
    content: list[dict[str, Any]] | None = None  # from a server that does not stream
    stop_reason: str | None = None
    stop_details: Any = None


class _BlockStart(_BlockDelta, gc=False):
    """The fields of a content block that are read here. The rest is carried as it is."""

    type: str = ""
    id: str | None = None
    name: str | None = None


@define
class _PartialBlock:
    start: Json
    call: PartialCall | None = None
    words: list[str] = Factory(list)
    signature: list[str] = Factory(list)
    input: list[str] = Factory(list)


class AnthropicReader(ReplyReader):
    decoder = msgspec.json.Decoder(_MessageEvent)

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[_PartialBlock] = []
        self._open: dict[int | None, _PartialBlock] = {}

    def take(self, event: _MessageEvent) -> None:
        if event.error or event.type == "error":
            raise from_error(event.error or str(event.message))
        if event.content_block is not None:
            self._begin(event.index, event.content_block)
        for block in event.content or ():
            self._begin(None, block)
        if event.delta and event.type == "content_block_delta":
            self._extend(self._open.get(event.index) or self._begin(event.index, {"type": "text"}), event.delta)
        usage = event.message.usage if isinstance(event.message, _Message) else event.usage
        if isinstance(usage, dict):  # The last report may hold zeros for what the first one counted.
            self.usage = {name: usage.get(name) or self.usage.get(name, usage.get(name)) for name in _USAGE}
        if reason := (stop := event.delta or event).stop_reason:
            self.why = _explained(stop.stop_details)
            self.end_as(reason, _ENDINGS)
            self._end()
        if event.type == "message_stop":
            self._end()
            self.close()

    def _begin(self, index: int | None, content: Json) -> _PartialBlock:
        start, block = msgspec.convert(content, _BlockStart), _PartialBlock(content)
        if start.type == "tool_use":
            block.call = self.new_call(start.id, start.name)
            block.input = block.call.arguments
        self._blocks.append(block)
        self._open[index] = self._open[None] = block
        self.size += ITEM_SIZE + len(str(content))
        self._extend(block, start)
        return block

    def _extend(self, block: _PartialBlock, delta: _BlockDelta) -> None:
        self.write(self.text, delta.text)
        self.write(self.reasoning, delta.thinking)
        if words := delta.text or delta.thinking:
            block.words.append(words)
        self.write(block.signature, delta.signature)
        self.write(block.input, delta.partial_json)

    def _end(self) -> None:
        self.ending = self.ending or Ending.COMPLETE
        for block in self._blocks:
            if block.call and not block.input and block.start.get("input"):
                block.input.append(arguments_text(block.start["input"]))

    def opaque(self) -> list[Json] | None:
        layout = [item for block in self._blocks if (item := _item(block, self.ending is Ending.COMPLETE))]
        return layout if any("slot" not in item for item in layout) else None

    def bound(self) -> bool:
        return True

    def tokens(self) -> Tokens | None:
        fresh, output, read, written = (count(self.usage, name) for name in _USAGE)
        if fresh is None or output is None:
            return None
        read, written = read or 0, written or 0
        return Tokens(input=fresh + read + written, output=output, cache_read=read, cache_write=written)


def _explained(details: Any) -> str:
    if not isinstance(details, dict):
        return ""
    category = details.get("category") and f"(category: {details['category']})"
    return " ".join(str(part) for part in (details.get("explanation"), category) if part)


def _item(block: _PartialBlock, whole: bool) -> Json | None:
    words, kind = "".join(block.words), block.start.get("type")
    if block.call:
        return {"slot": "call"}
    if kind == "text":
        return {"slot": "text", "size": len(words)}
    if kind == "thinking":  # One that was cut before its signature would be refused.
        thinking = {"type": kind, "thinking": words, "signature": "".join(block.signature)}
        return thinking if block.signature or whole else None
    if block.input:  # a call of one of the vendor's own tools
        with suppress(ValueError, RecursionError):
            return block.start | {"input": msgspec.json.decode("".join(block.input))}
        return None
    return {key: value for key, value in block.start.items() if key != "slot"}


ANTHROPIC = Format(history_field="messages", fields=_fields, messages=_messages, mark=_mark, reply=AnthropicReader)
