"""A reply as it streams in: the part of reading that is the same for every wire format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import msgspec
from attrs import Factory, define

from quintet_actors.events import Delta, ReasoningDelta, TextDelta
from quintet_actors.ports.model import Completion, Ending
from quintet_actors.state.ledger import Tokens
from quintet_actors.state.transcript import Assistant, Opaque, ToolCall
from quintet_actors.text import clip

from ..faults import Fault, FaultKind

# Prose is cut once its last characters, this many, are one passage over and over. That is looked at every so often.
REPEATED, LONGEST_PASSAGE, REPEAT_STEP = 16_000, 4000, 2000
# In characters. No model may write this much at once.
MAX_PROSE = 2_000_000
MAX_REPLY = 16_000_000
# What one more call or block counts for, so that an endless run of empty ones meets the limit too.
ITEM_SIZE = 4000
# What is kept of an endless reply.
ENDLESS_KEPT = 4000
MAX_WHY = 600
# Larger integers do not survive the store's JSON.
MAX_COUNT = 2**53


@define
class PartialCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = Factory(list)
    extra: Any = None


class ReplyReader(ABC):
    """A reader of one streamed reply. It takes events until `done`, then gives a Completion or raises Fault."""

    decoder: ClassVar["msgspec.json.Decoder[Any]"]

    def __init__(self) -> None:
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[PartialCall] = []
        self.usage: dict[str, Any] = {}
        self.ending: Ending | None = None  # set once the reply is whole, though its usage may still come
        self.why = ""  # the provider's words for a refusal or a filter
        self.done = False
        self.size = 0
        self._prose = self._text_sent = self._reasoning_sent = 0
        self._ill_formed = self._repeating = self._calls_promised = False
        self._next_look = REPEATED

    @abstractmethod
    def take(self, event: Any) -> None: ...

    @abstractmethod
    def opaque(self) -> Any:
        """The JSON that must go back with this reply, if any."""

    def bound(self) -> bool:
        """Whether the opaque JSON is valid only after an unchanged conversation."""
        return False

    @abstractmethod
    def tokens(self) -> Tokens | None: ...

    def feed(self, data: bytes) -> None:
        if self.done or not data:
            return
        if data.startswith(b"[DONE]"):
            self.close()
            return
        try:
            self.take(self._decode(data))
        except (ValueError, RecursionError) as error:
            raise Fault(FaultKind.TRANSIENT, f"an event of the reply is malformed ({error})") from None
        if self._endless:
            self.done, self.ending = True, Ending.REPEATING if self._repeating else Ending.CUT

    def close(self) -> None:
        self.done = True

    def _decode(self, data: bytes) -> Any:
        try:
            return self.decoder.decode(data)
        except ValueError:  # Lone surrogates, broken UTF-8 and NaN do occur, and only the standard parser takes them.
            self._ill_formed = True
            return msgspec.convert(json.loads(data.decode(errors="replace"), strict=False), self.decoder.type)

    def write(self, to: list[str], piece: str | None) -> None:
        if piece:
            to.append(piece)
            self.size += len(piece)
            if to is self.text or to is self.reasoning:
                self._prose += len(piece)
                if self._prose >= self._next_look:
                    self._next_look = self._prose + REPEAT_STEP
                    self._repeating = self._repeating or _repeats(to)

    def new_call(self, id: str | None = None, name: str | None = None) -> PartialCall:
        self.calls.append(PartialCall(id or "", name or ""))
        self.size += ITEM_SIZE
        return self.calls[-1]

    @property
    def _endless(self) -> bool:
        return self._repeating or self._prose > MAX_PROSE or self.size > MAX_REPLY

    def deltas(self) -> list[Delta]:
        """The reasoning and the text that have come since the last call, each as one delta."""
        deltas: list[Delta] = []
        if reasoning := self.reasoning[self._reasoning_sent :]:
            deltas.append(ReasoningDelta(text=self._well_formed("".join(reasoning))))
        if text := self.text[self._text_sent :]:
            deltas.append(TextDelta(text=self._well_formed("".join(text))))
        self._reasoning_sent, self._text_sent = len(self.reasoning), len(self.text)
        return deltas

    def completion(self, origin: str, *, priced: bool = False) -> Completion:
        if self.ending is None:
            raise Fault(FaultKind.TRANSIENT, "the reply broke off before its end")
        text, reasoning = self._well_formed("".join(self.text)), self._well_formed("".join(self.reasoning))
        if self._endless:
            message = Assistant(text=clip(text, ENDLESS_KEPT))
            return Completion(message=message, reasoning=clip(reasoning, ENDLESS_KEPT), ending=self.ending)
        if self._calls_promised and not self.calls:
            raise Fault(FaultKind.TRANSIENT, "the server ended the reply for a tool call, but sent none")
        if (data := self.opaque()) and self._ill_formed:
            data = json.loads(self._well_formed(json.dumps(data, ensure_ascii=False)))
        calls = tuple(self._finished(call) for call in self.calls)
        opaque = Opaque(provider=origin, data=data, bound=self.bound()) if data else None
        return Completion(
            message=Assistant(text=text, calls=calls, opaque=opaque),
            reasoning=reasoning,
            ending=self.ending,
            tokens=self.tokens(),
            why=self.why and clip(self._well_formed(self.why), MAX_WHY),
            cost=_cost(self.usage) if priced else None,
        )

    def so_far(self) -> Completion:
        """What has come of a reply that will not be used, for the ledger."""
        message = Assistant(text=self._well_formed("".join(self.text)), calls=tuple(map(self._finished, self.calls)))
        return Completion(message=message, reasoning=self._well_formed("".join(self.reasoning)), tokens=self.tokens())

    def end_as(self, reason: str, endings: Mapping[str, Ending]) -> None:
        """Take a finish reason. One that is not known may stand for a lost call, so the request is tried again."""
        if (ending := endings.get(reason.partition(":")[0].strip().lower())) is None:
            raise Fault(FaultKind.TRANSIENT, f"the server ended the reply with {reason!r}")
        if self.ending in (None, Ending.COMPLETE):
            self.ending = ending
        if ending in (Ending.FILTERED, Ending.REFUSED):
            self.why = self.why or reason
        self._calls_promised = reason in ("tool_calls", "function_call", "tool_use")

    def _finished(self, call: PartialCall) -> ToolCall:
        arguments = "".join(call.arguments)
        if self.ending is Ending.COMPLETE and not arguments.strip():
            arguments = "{}"
        return ToolCall(
            id=self._well_formed(call.id), name=self._well_formed(call.name), arguments=self._well_formed(arguments)
        )

    def _well_formed(self, text: str) -> str:
        """Join the surrogate pairs that were split between events, and replace those that stay alone."""
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if self._ill_formed else text


def _repeats(pieces: list[str]) -> bool:
    """Whether the text ends with one passage over and over. Each piece holds a character at least."""
    tail = "".join(pieces[-REPEATED:])[-REPEATED:]
    earlier = tail.rfind(tail[-LONGEST_PASSAGE:], -2 * LONGEST_PASSAGE, -1)
    period = REPEATED - LONGEST_PASSAGE - earlier
    return len(tail) == REPEATED and earlier >= 0 and tail[period:] == tail[:-period]


def _cost(usage: dict[str, Any]) -> float | None:
    """What OpenRouter charged. With the user's own key at the upstream provider, that bill comes on top."""
    parts, details = [usage.get("cost")], usage.get("cost_details")
    if usage.get("is_byok") and isinstance(details, dict):
        parts.append(details.get("upstream_inference_cost") or 0)
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < MAX_COUNT]
    return float(sum(amounts)) if len(amounts) == len(parts) else None


def arguments_text(arguments: Any) -> str:
    """A call's arguments as JSON text, though some servers send them as an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False)


def count(usage: Any, *path: str) -> int | None:
    """The number at a path in a usage report, which may hold anything."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and abs(usage) < MAX_COUNT else None


def openai_tokens(usage: dict[str, Any], prompt: str, completion: str) -> Tokens | None:
    """Usage as both of OpenAI's formats give it, under their own names for input and output."""
    sent, received, details = count(usage, prompt), count(usage, completion), f"{prompt}_details"
    if sent is None or received is None:
        return None
    return Tokens(
        input=sent,
        # Gemini and xAI count reasoning in the total alone.
        output=max(received, (count(usage, "total_tokens") or 0) - sent),
        cache_read=count(usage, details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens") or 0,
        cache_write=count(usage, details, "cache_write_tokens") or 0,
    )
