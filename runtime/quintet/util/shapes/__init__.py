"""A Python type as JSON: its schema for the model, a parser that enforces it, and a serialiser.

msgspec does the work, unless the type holds something of pydantic's. Only then is pydantic imported.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from attrs import frozen

from quintet_actors.errors import ConfigError, ToolError

from .annotations import needs_pydantic, parts_of
from .schema import Schema, mended, plain_schema


@frozen
class Shape:
    """One type's schema and parser. Its methods raise ToolError, which says what is wrong and where."""

    schema: Schema  # JSON Schema, without references
    _decode: Callable[[str | bytes], Any]
    check: Callable[[Any], Any]  # gives a Python value back, if it keeps to the type

    def parse(self, value: Any) -> Any:
        """A value of the type, from decoded JSON."""
        return self.parse_json(msgspec.json.encode(value))

    def parse_json(self, text: str | bytes) -> Any:
        """A value of the type, from JSON that a model wrote. Text that is not JSON raises msgspec's DecodeError."""
        try:
            return self._decode(text)
        except ToolError:
            given = msgspec.json.decode(text)
            if (meant := mended(given, self.schema)) == given:
                raise
        return self._decode(msgspec.json.encode(meant))

    @staticmethod
    def dump(value: Any) -> Any:
        """Any value as plain JSON data."""
        return msgspec.json.decode(dump_json(value))


def shape_of(annotation: Any) -> Shape:
    """A type's shape. Raises ConfigError if JSON cannot hold the type, or a constraint cannot be enforced."""
    try:
        if any(map(needs_pydantic, parts_of(annotation))):
            from .with_pydantic import adapter_for

            schema, decode, check = adapter_for(annotation)
        else:
            schema = msgspec.json.schema(annotation)
            decode = _explained(msgspec.json.Decoder(annotation, strict=False).decode)
            check = _explained(lambda value: msgspec.convert(Shape.dump(value), annotation))
        return Shape(plain_schema(schema), decode, check)
    except ImportError:
        raise ConfigError("These constraints need pydantic. Install it, or use msgspec.Meta.") from None
    except (TypeError, ValueError, NameError, RecursionError) as error:
        raise ConfigError(f"The type cannot be checked as JSON: {error}") from None


def has_constraints(annotation: Any) -> bool:
    """Whether a type asks more of a value than its class."""
    with suppress(NameError):  # it names a class that is imported only for type checkers
        return any(needs_pydantic(part) or isinstance(part, msgspec.Meta) for part in parts_of(annotation))
    return False


def dump_json(value: Any) -> bytes:
    """Any value as JSON. A pydantic model is written by its own rules, and what JSON cannot hold as its `str`."""
    return msgspec.json.encode(_own_form(value) if _is_model(value) else value, enc_hook=_own_form)


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_serializer__")


def _own_form(value: Any) -> Any:
    return (
        value.__pydantic_serializer__.to_python(value, mode="json", by_alias=True) if _is_model(value) else str(value)
    )


def _explained(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(value: Any) -> Any:
        try:
            return convert(value)
        except msgspec.ValidationError as error:
            raise ToolError(str(error)) from None

    return call
