"""OpenAI Chat Completions, as OpenAI and the servers that imitate it really speak it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec
from attrs import asdict

from quintet_actors.ports.model import Ending, Prompt
from quintet_actors.state.ledger import Tokens
from quintet_actors.state.transcript import Assistant, Image, Message, ToolCall, ToolResult, User

from ..errors import from_error
from .reply import ITEM_SIZE, PartialCall, ReplyReader, arguments_text, openai_tokens
from .request import (
    CACHE_MARK,
    NO_REPLY,
    Format,
    Json,
    RequestOptions,
    data_url,
    is_object,
    wire_arguments,
    wire_id,
    wire_name,
)

# Google documents this value for calls that Gemini did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_ENDINGS = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "eos_token"), Ending.COMPLETE),
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), Ending.COMPLETE),  # through a gateway
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), Ending.CUT),
    **dict.fromkeys(("content_filter", "safety", "recitation", "prohibited_content", "sensitive"), Ending.FILTERED),
    "refusal": Ending.REFUSED,
    "repetition": Ending.REPEATING,
}
_NATIVE_FAILURES = ("malformed_function_call", "unexpected_tool_call", "malformed_response")


def _fields(prompt: Prompt, options: RequestOptions) -> Json:
    tools = [{"type": "function", "function": asdict(tool, recurse=False)} for tool in prompt.tools]
    caches = options.caches(prompt) and options.model.startswith(options.dialect.cache_on_request)
    return {
        "model": options.model,
        "stream": True,
        "stream_options": {"include_usage": True} if options.dialect.usage_option else None,
        options.dialect.limit_field: options.limit(prompt),
        "reasoning_effort": options.effort,
        "prompt_cache_key": options.cache_key(prompt),
        **(CACHE_MARK if caches else {}),
        "tools": tools or None,
    }


def _opening(prompt: Prompt) -> list[Json]:
    return [{"role": "system", "content": prompt.system}] if prompt.system else []


def _messages(messages: Sequence[Message], options: RequestOptions) -> Iterator[Json]:
    for message in _with_images_moved(messages, options):
        if isinstance(message, ToolResult):
            yield {"role": "tool", "tool_call_id": wire_id(message.call_id, options), "content": message.text}
        elif isinstance(message, Assistant):
            yield _assistant(message, options)
        else:
            yield {"role": "user", "content": _content(message)}


def _with_images_moved(messages: Sequence[Message], options: RequestOptions) -> Iterator[Message]:
    """The messages, with the images of tool results moved to a user message, since a result holds only text."""
    for _, group in groupby(messages, type):
        images: list[Image] = []
        for message in group:
            images += message.images if isinstance(message, ToolResult) else ()
            yield message
        if images and not options.dialect.user_after_tool:
            yield Assistant()
        if images:
            yield User(text="The images from the tool results above:", images=tuple(images))


def _content(message: User) -> str | list[Json]:
    if not message.images:
        return message.text
    images: list[Json] = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
    return _text_parts(message.text) + images


def _assistant(message: Assistant, options: RequestOptions) -> Json:
    opaque = message.opaque.data if message.opaque else {}
    text = message.text if message.calls or message.text.strip() else NO_REPLY
    wire = {"role": "assistant", "content": text or None, **opaque.get("fields", {})}
    if thinking := opaque.get("thinking"):
        wire["content"] = [{"type": "thinking", "thinking": _text_parts(thinking)}, *_text_parts(text)]
    if options.dialect.needs_reasoning:
        wire.setdefault("reasoning_content", " ")  # An empty one may count as missing.
    if message.calls:
        extras = iter(opaque.get("calls") or [_UNSIGNED if options.dialect.needs_signature else None])
        wire["tool_calls"] = [_call(call, next(extras, None), options) for call in message.calls]
    return wire


def _text_parts(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []


def _call(call: ToolCall, extra: Any, options: RequestOptions) -> Json:
    function = {"name": wire_name(call), "arguments": wire_arguments(call)}
    wire = {"id": wire_id(call.id, options), "type": "function", "function": function}
    return wire | {"extra_content": extra} if extra else wire


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: Any = None


class _CallFragment(msgspec.Struct, gc=False):
    index: int | str | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None


class _ContentBlock(msgspec.Struct, gc=False):
    """A piece of content, as Mistral's reasoning models send it."""

    text: str | None = None
    thinking: "list[_ContentBlock] | str | None" = None


class _ChoiceDelta(msgspec.Struct, gc=False):
    content: str | list[_ContentBlock] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallFragment] | None = None
    extra_content: Any = None


class _Choice(msgspec.Struct, gc=False):
    delta: _ChoiceDelta | None = None
    message: _ChoiceDelta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    native_finish_reason: str | None = None
    usage: Any = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Any = None
    x_groq: dict[str, Any] | None = None
    error: Any = None
    object: str | None = None
    message: Any = None


class ChatReader(ReplyReader):
    decoder = msgspec.json.Decoder(_Chunk)

    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int | str | None, PartialCall] = {}  # by index, and by id where there is no index
        self._details: list[tuple[Json, list[str]]] = []
        self._reasoning_field = ""
        self._extra: Any = None
        self._refused = self._began = False

    def take(self, event: _Chunk) -> None:
        groq = event.x_groq or {}
        if (error := event.error or groq.get("error")) or event.object == "error":
            raise from_error(error or event.message)
        if event.choices:
            self._take_choice(event.choices[0])
        if isinstance(usage := event.usage or groq.get("usage"), dict):
            self.usage = usage

    def close(self) -> None:
        self.done = True
        if self._began:  # Some servers send no finish reason.
            self.ending = self.ending or Ending.COMPLETE
            self._note_refusal()

    def _take_choice(self, choice: _Choice) -> None:
        if choice.error:
            raise from_error(choice.error)
        if delta := choice.delta or (None if self._began else choice.message):
            self._take_delta(delta)
        self._began = True
        if isinstance(choice.usage, dict):
            self.usage = choice.usage
        if (reason := choice.finish_reason) and reason != "null":  # as Qwen may write it while the reply goes on
            # A router gives "stop" for some of its providers' failures, and the real reason beside it.
            native = choice.native_finish_reason or ""
            failed = native.lower() in _NATIVE_FAILURES or _ENDINGS.get(native.lower()) is Ending.REFUSED
            self.end_as(native if failed else reason, _ENDINGS)
            self._note_refusal()

    def _note_refusal(self) -> None:
        if self._refused:
            self.ending, self.why = Ending.REFUSED, "".join(self.text)

    def _take_delta(self, delta: _ChoiceDelta) -> None:
        if delta.content:
            self._take_content(delta.content, self.text)
        if delta.refusal:
            self._refused = True
            self.write(self.text, delta.refusal)
        if delta.reasoning_content is not None or delta.reasoning or delta.reasoning_details:
            self._take_reasoning(delta)
        for part in delta.tool_calls or ():
            self._take_part(part)
        self._extra = delta.extra_content or self._extra

    def _take_content(self, content: str | list[_ContentBlock], to: list[str]) -> None:
        if isinstance(content, str):
            self.write(to, content)
            return
        for block in content:
            if block.thinking:
                self._reasoning_field = "content"
                self._take_content(block.thinking, self.reasoning)
            self.write(to, block.text)

    def _take_reasoning(self, delta: _ChoiceDelta) -> None:
        """Take the reasoning once, though routers send it under several names."""
        detailed = "".join([self._take_detail(detail) for detail in delta.reasoning_details or ()])
        plain = delta.reasoning if isinstance(delta.reasoning, str) else None
        if delta.reasoning_content or plain:
            self._reasoning_field = "reasoning_content" if delta.reasoning_content else "reasoning"
        self.write(self.reasoning, delta.reasoning_content or plain or detailed)

    def _take_detail(self, detail: Json) -> str:
        """Join the fragments of one detail, whose signature comes last. Returns the words in this fragment."""
        words = detail.get(_words_field(detail))
        words = words if isinstance(words, str) else ""
        last = self._details[-1][0] if self._details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not same or last.get("signature") or "data" in detail:
            self._details.append(({}, []))
            self.size += ITEM_SIZE + len(str(detail))
        fields, pieces = self._details[-1]
        fields.update({key: value for key, value in detail.items() if value or key not in fields})
        self.write(pieces, words)
        return words

    def _take_part(self, part: _CallFragment) -> None:
        id, function = str(part.id or ""), part.function or _Function()
        name, arguments = function.name or "", arguments_text(function.arguments)
        key = part.index if part.index is not None else id or None
        call = self._open.get(key) or (None if name or part.index is not None else self._open.get(None))
        if call is None or _begins_another(call, part.index is not None, id, name, arguments):
            call = self.new_call()
        self._open[key] = self._open[None] = call
        call.id = call.id or id
        if name != call.name and not (call.name and call.arguments):
            call.name += name
            self.size += len(name)
        call.extra = part.extra_content or call.extra
        self.write(call.arguments, arguments)

    def opaque(self) -> Json | None:
        extras = [call.extra for call in self.calls]
        parts = {
            "fields": self._own_fields(),
            "calls": extras if any(extras) else None,
            "thinking": "".join(self.reasoning) if self._reasoning_field == "content" else None,
        }
        return {name: part for name, part in parts.items() if part} or None

    def bound(self) -> bool:
        return any(str(detail.get("format")).startswith("anthropic") for detail, _ in self._details)

    def _own_fields(self) -> Json:
        """The fields that go back beside the message's content, under the names that it came with."""
        fields: Json = {"extra_content": self._extra} if self._extra else {}
        if self._details:
            fields["reasoning_details"] = [
                detail | {_words_field(detail): "".join(pieces)} if pieces else detail
                for detail, pieces in self._details
            ]
        if self._reasoning_field == "reasoning_content" or (self._reasoning_field == "reasoning" and not self._details):
            fields[self._reasoning_field] = "".join(self.reasoning)
        return fields

    def tokens(self) -> Tokens | None:
        return openai_tokens(self.usage, "prompt_tokens", "completion_tokens")


def _words_field(detail: Json) -> str:
    return "summary" if "summary" in detail else "text"


def _begins_another(call: PartialCall, indexed: bool, id: str, name: str, arguments: str) -> bool:
    """Whether a fragment begins a new call. Servers omit or reuse the index, and some repeat the name."""
    if not name or not call.name:
        return False
    if id and call.id and id != call.id:
        return True
    if not call.arguments:
        return not indexed and name != call.name
    opens = name != call.name or arguments.startswith("{")
    return opens and call.arguments[-1].rstrip().endswith("}") and is_object("".join(call.arguments))


CHAT = Format(history_field="messages", fields=_fields, opening=_opening, messages=_messages, reply=ChatReader)
