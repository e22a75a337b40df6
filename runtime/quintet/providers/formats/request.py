"""A request's body: the part of writing that is the same for every wire format."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from attrs import evolve, frozen

from quintet_actors.ports.model import Prompt
from quintet_actors.state.transcript import Assistant, Image, Message, ToolCall, ToolResult, User

from ...util.codec import to_json
from ...util.interning import interned
from ..faults import DroppablePart
from ..presets import Dialect
from .reply import ReplyReader

Json = dict[str, Any]

# Several providers refuse a message with no content.
NO_REPLY, NO_TEXT = "(no reply)", "(empty)"
IMAGE_LEFT_OUT = "\n[An image is left out here, since this model cannot be shown it.]"
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}

_object = msgspec.json.Decoder(dict[str, msgspec.Raw])
_TOOL_NAME = re.compile(r"[^a-zA-Z0-9_-]")


@frozen(kw_only=True)
class RequestOptions:
    """All that shapes a request besides the prompt."""

    model: str
    origin: str  # marks the opaque fields that this model made
    dialect: Dialect
    effort: str | None = None
    extra_body: Mapping[str, Any] | None = None

    def limit(self, prompt: Prompt) -> int:
        return min(prompt.max_output, self.dialect.output_limit or prompt.max_output)

    def cache_key(self, prompt: Prompt) -> str | None:
        """One key for a session's requests. It is a digest, since the session's id may name a person."""
        wanted = self.dialect.cache_key and prompt.session_id
        return sha256(prompt.session_id.encode()).hexdigest()[:32] if wanted else None

    def caches(self, prompt: Prompt) -> bool:
        """Whether to ask for caching. It costs extra, and a summary request, which has no tools, is never extended."""
        return self.dialect.cache_marks and bool(prompt.tools)


@frozen(kw_only=True)
class Format:
    history_field: str
    fields: Callable[[Prompt, RequestOptions], Json]  # all but the history
    # The wire form of new messages. The results of one reply always come in one batch.
    messages: Callable[[Sequence[Message], RequestOptions], Iterator[Json]]
    opening: Callable[[Prompt], list[Json]] = lambda _: []  # what the history starts with
    mark: Callable[[list[bytes], Prompt, RequestOptions], list[bytes]] = lambda history, _, __: history
    reply: type[ReplyReader]


class BodyEncoder:
    """The encoder of one connection's requests. It encodes each message once."""

    __slots__ = ("_count", "_format", "_head", "_history", "_key", "_stripped")

    def __init__(self, format: Format) -> None:
        self._format = format
        self._key: object = None
        self._head: list[bytes] = []
        self._history: list[bytes] = []
        self._count = 0
        self._stripped: Mapping[DroppablePart, tuple[int, int]] = {}  # an epoch, and how many messages go without

    def pieces(self, prompt: Prompt, options: RequestOptions) -> list[bytes]:
        if (key := (prompt.epoch, prompt.max_output, options)) != self._key or len(prompt.messages) < self._count:
            self._key, self._head, self._history, self._count = key, self._encode_head(prompt, options), [], 0
        if batch := to_json(list(self._format.messages(self._new_messages(prompt, options), options)))[1:-1]:
            self._history.append(b"," + batch if self._history or self._head[-1] else batch)
        self._count = len(prompt.messages)
        return [*self._head, *self._format.mark(self._history, prompt, options), b"]}"]

    def strip(self, prompt: Prompt, part: DroppablePart) -> bool:
        """Send these messages without that part from now on. False if that is so already."""
        before, self._key = self._stripped, None
        self._stripped = {**before, part: (prompt.epoch, len(prompt.messages))}
        return before != self._stripped

    def lacks(self, prompt: Prompt, part: DroppablePart) -> bool:
        """Whether the part was first left out of this very prompt."""
        return self._stripped.get(part) == (prompt.epoch, len(prompt.messages))

    def _new_messages(self, prompt: Prompt, options: RequestOptions) -> list[Message]:
        messages, added = prompt.messages, list[Message]()
        stripped = {part: count for part, (epoch, count) in self._stripped.items() if epoch == prompt.epoch}
        for index, message in enumerate(messages[self._count :], self._count):
            after_tool = index and isinstance(messages[index - 1], ToolResult)
            if after_tool and isinstance(message, User) and not options.dialect.user_after_tool:
                added.append(Assistant())
            part = DroppablePart.OPAQUE if isinstance(message, Assistant) else DroppablePart.IMAGES
            added.append(_sendable(message, options, strip=bool(stripped) and index < stripped.get(part, 0)))
        return added

    def _encode_head(self, prompt: Prompt, options: RequestOptions) -> list[bytes]:
        format, extra = self._format, options.extra_body or {}
        fields = _merged(format.fields(prompt, options), extra)
        fields.pop(format.history_field, None)
        head = b'%b,"%b":[' % (to_json(fields)[:-1], format.history_field.encode())
        return [interned(head), interned(to_json(format.opening(prompt))[1:-1])]


def _merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> Json:
    """The user's fields over ours, table by table. None removes a field, and their tools join ours."""
    merged = dict(ours)
    for key, value in theirs.items():
        if isinstance(value, Mapping) and isinstance(ours.get(key), Mapping):
            merged[key] = _merged(ours[key], value)
        elif key == "tools" and isinstance(value, list):
            merged[key] = [*ours[key], *value] if key in ours else None
        else:
            merged[key] = value
    return {key: value for key, value in merged.items() if value is not None}


def _sendable(message: Message, options: RequestOptions, *, strip: bool) -> Message:
    """The message without what this model must not be sent."""
    if isinstance(message, Assistant):
        foreign = message.opaque and (strip or message.opaque.provider != options.origin)
        return evolve(message, opaque=None) if foreign else message
    if message.images and (strip or not options.dialect.images):
        return evolve(message, text=message.text + IMAGE_LEFT_OUT, images=())
    return message if message.images or message.text.strip() else evolve(message, text=NO_TEXT)


def wire_id(id: str, options: RequestOptions) -> str:
    """The id itself, unless another provider made it and this one would refuse it."""
    if re.fullmatch(options.dialect.call_id, id):
        return id
    return sha256(id.encode(errors="replace")).hexdigest()[:9]


def wire_name(call: ToolCall) -> str:
    """The call's name in a form that providers accept, since a model can make up one that they refuse."""
    return _TOOL_NAME.sub("_", call.name)[:64] or "_"


def wire_arguments(call: ToolCall) -> str:
    """The call's arguments, or none if they are broken, since providers refuse those."""
    return call.arguments if is_object(call.arguments) else "{}"


def is_object(text: str) -> bool:
    try:
        _object.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def ordered_parts(message: Assistant) -> Iterator[tuple[str | ToolCall | None, Json]]:
    """A reply's text, calls and opaque items, in the order in which they came.

    The opaque data is a list. In it {"slot": "call"} stands for the next call, and {"slot": "text", "size": N} for
    the next N characters; either may have "fields" of its own. Anything else is an item, and is paired with None.
    """
    layout: list[Json] = message.opaque.data if message.opaque else []
    text, calls = message.text, iter(message.calls)
    slots_left = sum(item.get("slot") == "text" for item in layout)
    for item in layout:
        if item.get("slot") == "text":
            slots_left -= 1
            size = item["size"] if slots_left else len(text)
            piece, text = text[:size], text[size:]
            if piece.strip():
                yield piece, item.get("fields", {})
        elif item.get("slot") != "call":
            yield None, item
        elif call := next(calls, None):
            yield call, item.get("fields", {})
    if text.strip():
        yield text, {}
    yield from ((call, {}) for call in calls)
    if not message.calls and not message.text.strip():
        yield NO_REPLY, {}
