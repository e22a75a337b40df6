"""OpenAI Responses, used without state: nothing is stored at the vendor, and reasoning returns encrypted."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from quintet_actors.ports.model import Ending, Prompt
from quintet_actors.state.ledger import Tokens
from quintet_actors.state.transcript import Assistant, Message, ToolResult, User

from ..errors import from_error
from ..faults import Fault, FaultKind
from .reply import ITEM_SIZE, ReplyReader, arguments_text, openai_tokens
from .request import Format, Json, RequestOptions, data_url, ordered_parts, wire_arguments, wire_id, wire_name

MIN_OUTPUT = 16  # the API refuses less
_TEXT = ("response.output_text.delta", "response.refusal.delta")
_REASONING = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")


def _fields(prompt: Prompt, options: RequestOptions) -> Json:
    # Strict mode is the default here, and it would make every optional argument required.
    tools = [
        {"type": "function", "name": t.name, "description": t.description, "parameters": t.parameters, "strict": False}
        for t in prompt.tools
    ]
    reasoning = {"effort": options.effort} | ({"summary": "auto"} if options.dialect.reasoning_summary else {})
    return {
        "model": options.model,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"] if options.dialect.encrypted_reasoning else None,
        "max_output_tokens": max(options.limit(prompt), MIN_OUTPUT),
        "reasoning": reasoning if options.effort else None,
        "prompt_cache_key": options.cache_key(prompt),
        "tools": tools or None,
        "instructions": prompt.system or None,
    }


def _messages(messages: Sequence[Message], options: RequestOptions) -> Iterator[Json]:
    for message in messages:
        if isinstance(message, Assistant):
            yield from _assistant(message, options)
        elif isinstance(message, User):
            yield {"type": "message", "role": "user", "content": _content(message)}
        else:
            output = _content(message) if message.images else message.text
            yield {"type": "function_call_output", "call_id": wire_id(message.call_id, options), "output": output}


def _content(message: User | ToolResult) -> list[Json]:
    images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *images] if message.text else images


def _assistant(message: Assistant, options: RequestOptions) -> list[Json]:
    items = []
    for part, fields in ordered_parts(message):
        if part is None:
            items.append(fields)
        elif isinstance(part, str):
            # The other shape, with `output_text` parts, needs the id of a stored item.
            items.append({"type": "message", "role": "assistant", "content": part, **fields})
        else:
            call = {"call_id": wire_id(part.id, options), "name": wire_name(part), "arguments": wire_arguments(part)}
            items.append({"type": "function_call", **call})
    while items and items[-1].get("type") == "reasoning":  # The API refuses reasoning that leads to nothing.
        items.pop()
    return items


class _TextPart(msgspec.Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class _Item(msgspec.Struct, gc=False):
    """The fields of an output item that are read here."""

    type: str = ""
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    phase: str | None = None
    content: list[_TextPart] | None = None
    summary: list[_TextPart] | None = None
    encrypted_content: str | None = None


class _Response(msgspec.Struct, gc=False):
    status: str | int | None = None
    output: list[dict[str, Any]] | None = None
    usage: Any = None
    error: Any = None
    incomplete_details: dict[str, Any] | None = None


class _ResponseEvent(_Response, gc=False):
    """From a server that does not stream, the one event is the response itself, and has no type."""

    type: str = ""
    output: Any = None  # some events of the vendor's own tools have one too
    delta: Any = None
    item: dict[str, Any] | None = None
    output_index: int | None = None
    response: _Response | None = None
    code: Any = None
    message: Any = None


class ResponsesReader(ReplyReader):
    """A reader that only shows deltas, and builds the reply from the whole items that follow them."""

    decoder = msgspec.json.Decoder(_ResponseEvent)

    def __init__(self) -> None:
        super().__init__()
        self._items: list[tuple[int, Json]] = []
        self._layout: list[Json] = []

    def take(self, event: _ResponseEvent) -> None:
        if isinstance(event.delta, str):
            self._show(event.type, event.delta)
        elif event.error or event.type == "error":
            raise from_error(event.error or {"code": event.code, "message": event.message})
        elif event.type == "response.output_item.done" and event.item:
            self._items.append((len(self._items) if event.output_index is None else event.output_index, event.item))
            self.size += ITEM_SIZE + len(str(event.item))
        elif event.type == "response.reasoning_summary_part.added" and self.reasoning:
            self.write(self.reasoning, "\n\n")
        elif event.type in _ENDS or (event.type in ("", "response") and event.output is not None):
            self._end(event.response or event, event.type.removeprefix("response."))

    def _show(self, kind: str, delta: str) -> None:
        if kind in _TEXT:
            self.write(self.text, delta)
        elif kind in _REASONING:
            self.write(self.reasoning, delta)
        else:  # Arguments, which count toward the reply's limit.
            self.size += len(delta)

    def _end(self, response: _Response, status: str) -> None:
        statuses = (status, response.status)
        if response.error or "failed" in statuses or "cancelled" in statuses:
            raise from_error(response.error or "the server failed to finish the reply")
        streamed = [item for _, item in sorted(self._items, key=lambda pair: pair[0])]
        self.ending = Ending.COMPLETE
        if "incomplete" in statuses:
            self.why = str((response.incomplete_details or {}).get("reason") or "")
            self.ending = Ending.FILTERED if self.why == "content_filter" else Ending.CUT
        elif response.status not in (None, "completed"):
            raise Fault(FaultKind.TRANSIENT, f"the server ended the reply with the status {response.status!r}")
        self._build(max(response.output or [], streamed, key=len))
        self.usage = response.usage if isinstance(response.usage, dict) else {}
        self.close()

    def _build(self, items: list[Json]) -> None:
        text, reasoning = [], []
        for raw in items:
            item = msgspec.convert(raw, _Item)
            if item.type == "function_call":
                self.new_call(item.call_id, item.name).arguments.append(arguments_text(item.arguments))
                self._layout.append({"slot": "call"})
            elif item.type == "message":
                text.append(self._message(item))
            elif item.encrypted_content or (item.type == "reasoning" and item.content):
                self._layout.append({key: value for key, value in raw.items() if key not in ("status", "slot")})
            if item.type == "reasoning":
                reasoning += [part.text for part in item.summary or item.content or () if part.text]
        self._reconcile(self.text, "".join(text))
        self._reconcile(self.reasoning, "\n\n".join(reasoning))

    def _reconcile(self, pieces: list[str], whole: str) -> None:
        """Add what the deltas left out, or replace them if the items say otherwise."""
        if whole.startswith(shown := "".join(pieces)):
            self.write(pieces, whole[len(shown) :])
        elif whole:
            pieces[:] = [whole]

    def _message(self, item: _Item) -> str:
        words = "".join(part.text or part.refusal or "" for part in item.content or ())
        if any(part.refusal for part in item.content or ()):
            self.ending, self.why = Ending.REFUSED, words
        self._layout.append(
            {"slot": "text", "size": len(words)} | ({"fields": {"phase": item.phase}} if item.phase else {})
        )
        return words

    def opaque(self) -> list[Json] | None:
        return self._layout if any("slot" not in item or "fields" in item for item in self._layout) else None

    def tokens(self) -> Tokens | None:
        return openai_tokens(self.usage, "input_tokens", "output_tokens")


RESPONSES = Format(history_field="input", fields=_fields, messages=_messages, reply=ResponsesReader)
