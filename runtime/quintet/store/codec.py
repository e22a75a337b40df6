"""Values to JSON and back, for the store and the wire."""

import json
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from quintet_actors.events import PAYLOADS, Event

if TYPE_CHECKING:
    from cattrs import Converter

T = TypeVar("T")

_encode = msgspec.json.Encoder().encode


@cache
def converter() -> "Converter":
    """Made on first use, since a new session reads nothing back."""
    from cattrs.preconf.msgspec import make_converter

    made = make_converter(detailed_validation=False)
    envelope = made.get_structure_hook(Event)

    def event(fields: dict[str, Any], _: type) -> Event:
        whole: Event = envelope(
            {**fields, "payload": made.structure(fields["payload"], PAYLOADS[fields["type"]])}, Event
        )
        return whole

    made.register_structure_hook(Event, event)
    return made


def to_json(value: Any) -> bytes:
    """An event, a result or any other of Quintet's values, as UTF-8 JSON. A lone surrogate becomes `?`."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), ensure_ascii=False).encode(errors="replace")


def from_json(data: bytes | str, kind: type[T]) -> T:
    return converter().structure(msgspec.json.decode(data), kind)
