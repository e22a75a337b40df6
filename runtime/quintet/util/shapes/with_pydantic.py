"""Checking a type with pydantic, which is first taught the parts of it that only msgspec knows."""

import operator
from collections.abc import Callable
from functools import reduce
from types import UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, cast, get_args, get_origin

import annotated_types
import attrs
import msgspec
import pydantic
from pydantic.fields import FieldInfo
from pydantic_core import core_schema
from typing_extensions import TypedDict  # pydantic refuses the standard one before Python 3.12

from quintet_actors.errors import ToolError

from .annotations import Member, aliased, is_typed_dict, members_of, parts_of
from .schema import Schema

MAX_ERRORS = 10
_CONSTRAINTS = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length")
_Convert = Callable[[Any], Any]


def adapter_for(annotation: Any) -> tuple[Schema, _Convert, _Convert]:
    """The type's schema, its parser of JSON text, and its check of Python values. Raises TypeError."""
    translated = _translated(annotation)
    for part in parts_of(translated):
        if isinstance(part, annotated_types.Timezone) or (isinstance(part, msgspec.Meta) and _constraints(part)):
            raise TypeError(f"pydantic does not enforce {part!r}. Use one of its own constraints.")
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(translated)
        schema = adapter.json_schema()
    except Exception as error:  # pydantic's errors of definition share no class
        raise TypeError(str(error).partition("\n")[0]) from None
    return schema, _explained(adapter.validate_json), _explained(adapter.validate_python)


def _explained(validate: _Convert) -> _Convert:
    def call(value: Any) -> Any:
        try:
            return validate(value)
        except pydantic.ValidationError as error:
            found = error.errors()[:MAX_ERRORS]
        places = [".".join(["$", *map(str, each["loc"])]) for each in found]
        raise ToolError("; ".join(f"{each['msg']} - at `{at}`" for each, at in zip(found, places, strict=True)))

    return call


def _translated(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        if arguments[0] in (int, float, bool) and any(
            getattr(each, "pattern", None) for each in _spread(arguments[1:])
        ):
            raise TypeError(f"A pattern cannot be enforced on a value of type {arguments[0].__name__}.")
        return Annotated[_translated(arguments[0]), *(new for note in arguments[1:] for new in _notes(note))]
    if origin in (Required, NotRequired):
        return _translated(arguments[0])
    if origin in (Union, UnionType):
        return reduce(operator.or_, map(_translated, arguments))
    if origin and arguments and origin is not Literal:
        return origin[tuple(map(_translated, arguments))]
    if hasattr(annotation, "__get_pydantic_core_schema__"):
        return annotation
    if (members := members_of(annotation)) is not None:
        return _record(annotation, members)
    return annotation if (meant := aliased(annotation)) is None else _translated(meant)


def _spread(notes: tuple[Any, ...]) -> list[Any]:
    return [each for note in notes for each in (note.metadata if isinstance(note, FieldInfo) else [note])]


def _notes(note: Any) -> list[Any]:
    if not isinstance(note, msgspec.Meta):
        return [note]
    zone = [] if note.tz is None else [pydantic.AwareDatetime if note.tz else pydantic.NaiveDatetime]
    return [pydantic.Field(description=note.description, **_constraints(note)), *zone]


def _constraints(meta: msgspec.Meta) -> dict[str, Any]:
    return {name: value for name in _CONSTRAINTS if (value := getattr(meta, name)) is not None}


def _record(kind: Any, members: list[Member]) -> Any:
    """A class as a TypedDict of its fields, from which an instance is then made."""
    fields = cast(Any, TypedDict)(kind.__name__, {member.name: _field(member) for member in members})
    closed = issubclass(kind, msgspec.Struct) and kind.__struct_config__.forbid_unknown_fields
    fields.__pydantic_config__ = getattr(kind, "__pydantic_config__", {"extra": "forbid" if closed else "ignore"})
    if is_typed_dict(kind):
        return fields
    keywords = {each.name: each.alias for each in attrs.fields(kind)} if attrs.has(kind) else {}

    def build(values: dict[str, Any]) -> Any:
        return kind(**{keywords.get(name, name): value for name, value in values.items()})

    def schema(source: Any, handler: pydantic.GetCoreSchemaHandler) -> core_schema.CoreSchema:
        from_json = core_schema.no_info_after_validator_function(build, handler(source))
        return core_schema.json_or_python_schema(from_json, core_schema.is_instance_schema(kind))

    return Annotated[fields, pydantic.GetPydanticSchema(schema)]


def _field(member: Member) -> Any:
    default = member.default
    if isinstance(default, FieldInfo):
        return _translated(Annotated[member.annotation, default])
    annotation = _translated(member.annotation)
    if isinstance(default, str | int | float):  # for the schema to show
        return Annotated[annotation, pydantic.Field(default=default)]
    return annotation if member.required else NotRequired[annotation]
