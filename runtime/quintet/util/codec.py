"""Values to JSON and back. msgspec encodes, and cattrs decodes."""

import json
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec

from quintet_actors.events import PAYLOADS, Event

if TYPE_CHECKING:
    from cattrs import Converter

T = TypeVar("T")


def _encodable(value: object) -> Any:
    if isinstance(value, msgspec.Raw):
        return msgspec.json.decode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # a typed answer of pydantic's
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"A {type(value).__name__} cannot be written as JSON.")


_encode = msgspec.json.Encoder(enc_hook=_encodable).encode


@cache
def converter() -> "Converter":
    """The decoder of stored values. It is made on first use, since cattrs would add 4% to the start-up time."""
    from cattrs.preconf.msgspec import make_converter

    return make_converter(detailed_validation=False)


def event_from(fields: dict[str, Any]) -> Event:
    """An event, from its decoded JSON."""
    payload: object = converter().structure(fields["payload"], PAYLOADS[fields["type"]])
    return converter().structure({**fields, "payload": payload}, cast(type[Event], Event))


def to_json(value: Any) -> bytes:
    """An event, a result or any other of Quintet's values, as UTF-8 JSON. A lone surrogate becomes `?`."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        plain = msgspec.to_builtins(value, enc_hook=_encodable)
        return json.dumps(plain, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def to_plain(value: Any) -> Any:
    """The same as plain JSON data: dicts, lists, strings and numbers."""
    return msgspec.json.decode(to_json(value))


def from_json(data: bytes | str, kind: type[T]) -> T:
    return converter().structure(msgspec.json.decode(data), kind)
