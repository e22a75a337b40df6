"""How an option is declared: by annotating its key in `RunOptions` or `SessionOptions` with an `Option`."""

from collections.abc import Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from attrs import evolve, field, frozen


@frozen
class Option:
    """What the front ends need to know of an option. One without `help` is for Python alone."""

    help: str = ""
    unit: str | None = None  # what its value is called in the command's help
    flag: str | None = field(default="", kw_only=True)  # by default from its name; None for no flag
    group: Literal["model", "permissions", "budgets", "contract"] = field(default="contract", kw_only=True)
    names: tuple[str, ...] = field(default=(), kw_only=True)  # the values that are known
    client_max: float | None = field(default=None, kw_only=True)  # the most that an HTTP client may give
    sets: str | None = field(default=None, kw_only=True)  # the field of RunSpec that takes its value as it is
    plugin: bool = field(default=False, kw_only=True)  # it may be an object of the caller's, with async methods
    # These two come from its annotation.
    kind: Any = field(default=None, kw_only=True)  # its first type, or that of its items
    repeatable: bool = field(default=False, kw_only=True)


def declared(options: type) -> dict[str, Option]:
    """The options of a class, by name. `Annotated` gives each an `Option`, or that one's help and unit."""
    found = {}
    for name, hint in get_type_hints(options, include_extras=True).items():
        annotation, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        option = notes[0] if notes and isinstance(notes[0], Option) else Option(*notes)
        kind, flag = _first(annotation), None
        repeatable = get_origin(kind) is Sequence
        kind = _first(get_args(kind)[0]) if repeatable else get_origin(kind) or kind
        if option.help and option.flag is not None:
            flag = option.flag or f"--{name.replace('_', '-')}"
        found[name] = evolve(option, flag=flag, kind=kind, repeatable=repeatable)
    return found


def _first(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) in (Union, UnionType) else annotation
