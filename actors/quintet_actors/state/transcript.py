"""The conversation, in a form that belongs to no provider."""

from collections.abc import Sequence
from typing import Any, Literal

from attrs import evolve, frozen

KEEP_TASK = "task"
KEEP_RUN = "run"


@frozen(kw_only=True)
class Image:
    media_type: str
    data: str  # base64


@frozen(kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so possibly broken


@frozen(kw_only=True)
class Opaque:
    """Reasoning, signatures and the like, which go back unchanged and only to the provider that made them.

    `data` is plain JSON. It refers to calls by position, because their ids may be replaced to make them unique.
    """

    provider: str
    data: Any
    bound: bool = False  # valid only while all that came before it is unchanged


@frozen(kw_only=True)
class User:
    """Words from the user, or a note from Quintet.

    `keep` says what compaction must leave as it is: KEEP_TASK marks the prompt that starts a run, KEEP_RUN holds
    until the next such prompt, and any other key holds for the whole session (a skill, a folder's instructions).
    """

    role: Literal["user"] = "user"
    text: str
    images: tuple[Image, ...] = ()
    keep: str = ""


@frozen(kw_only=True)
class Assistant:
    role: Literal["assistant"] = "assistant"
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    opaque: Opaque | None = None


@frozen(kw_only=True)
class ToolResult:
    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    error: bool = False
    images: tuple[Image, ...] = ()


Message = User | Assistant | ToolResult


def open_calls(messages: Sequence[Message]) -> tuple[ToolCall, ...]:
    """The calls of the last reply that have no result yet. Results always follow their reply, in call order."""
    for answered, message in enumerate(reversed(messages)):
        if not isinstance(message, ToolResult):
            return message.calls[answered:] if isinstance(message, Assistant) else ()
    return ()


def without_opaque(messages: Sequence[Message], *, only_bound: bool = False) -> tuple[Message, ...]:
    def dropped(opaque: Opaque | None) -> bool:
        return opaque is not None and (opaque.bound or not only_bound)

    return tuple(evolve(m, opaque=None) if isinstance(m, Assistant) and dropped(m.opaque) else m for m in messages)
