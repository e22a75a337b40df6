"""Looking inside a type annotation."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin, get_type_hints

import attrs
import msgspec

# Their constraints mean nothing to msgspec, which would drop them in silence.
_PYDANTIC_PACKAGES = ("pydantic", "annotated_types")


@attrs.frozen
class Member:
    """A field of a record."""

    name: str
    annotation: Any
    required: bool
    default: Any = msgspec.NODEFAULT


def is_typed_dict(kind: Any) -> bool:
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")


def members_of(kind: Any) -> list[Member] | None:
    """The fields of a dataclass, attrs class, Struct, NamedTuple or TypedDict. None for any other type."""
    if not isinstance(kind, type) or hasattr(kind, "__pydantic_fields__"):
        return None
    unset = msgspec.NODEFAULT
    fields: list[tuple[str, bool, Any]]
    if is_typed_dict(kind):
        fields = [(name, name in kind.__required_keys__, unset) for name in kind.__annotations__]  # type: ignore[attr-defined]
    elif issubclass(kind, msgspec.Struct):
        fields = [(each.name, each.required, each.default) for each in msgspec.structs.fields(kind)]
    elif attrs.has(kind):
        fields = [(each.name, each.default is attrs.NOTHING, each.default) for each in attrs.fields(kind) if each.init]
    elif dataclasses.is_dataclass(kind):
        fields = [(f.name, f.default is f.default_factory, f.default) for f in dataclasses.fields(kind) if f.init]
    elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
        defaults = kind._field_defaults  # type: ignore[attr-defined]
        fields = [(name, name not in defaults, defaults.get(name, unset)) for name in kind._fields]
    else:
        return None
    hints = get_type_hints(kind, include_extras=True)
    return [Member(name, hints.get(name, Any), required, default) for name, required, default in fields]


def aliased(annotation: Any) -> Any:
    """What a `NewType` or a `type` statement stands for. None for any other annotation."""
    return getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)


def parts_of(annotation: Any) -> Iterator[Any]:
    """The annotation, and every type, constraint and field default within it."""
    waiting, seen = [annotation], {}
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen[id(part)] = part  # kept, so that its id is not used again
        yield part
        if (origin := get_origin(part)) is not Literal:
            waiting += [each for each in (origin, aliased(part), *get_args(part)) if each is not None]
        for member in members_of(part) or ():
            waiting += [member.annotation, member.default]
        if isinstance(part, type):
            for field in getattr(part, "__pydantic_fields__", {}).values():
                waiting += [field.annotation, *field.metadata]


def needs_pydantic(part: Any) -> bool:
    kind = part if isinstance(part, type) else type(part)
    return (
        hasattr(kind, "__get_pydantic_core_schema__")
        or hasattr(kind, "__pydantic_fields__")
        or any(base.__module__.startswith(_PYDANTIC_PACKAGES) for base in kind.__mro__)
    )
