"""From the tables of a config file to its classes, strictly, and with errors in plain words."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any, Literal, TypeVar, get_origin

from attrs import fields_dict, has
from cattrs import BaseValidationError, Converter, transform_error
from cattrs.cols import homogenous_tuple_structure_factory, mapping_structure_factory
from cattrs.errors import ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check

from ..environments.settings import Sandbox
from .hooks import Hook

T = TypeVar("T")


def structure(table: dict[str, Any], kind: type[T]) -> T:
    """A value of this class from a table. Raises ConfigError, which names the key."""
    try:
        return _converter().structure(table, kind)
    except BaseValidationError as error:
        what, _, where = transform_error(error, "", _in_words)[0].rpartition(" @ ")
        where = where.lstrip(".").replace("['", ".").replace("']", "")
        raise ConfigError(f"{where}: {what}" if where else what) from None


def _in_words(error: BaseException, _: type | None) -> str:

    if isinstance(error, ForbiddenExtraKeysError):
        key, known = min(error.extra_fields), [name for name, each in fields_dict(error.cl).items() if each.init]
        near = get_close_matches(key.strip().lower(), known, 1)
        return f"unknown key {key!r}. " + (f"Did you mean {near[0]!r}?" if near else f"Known keys: {', '.join(known)}.")
    return "this key is required." if isinstance(error, KeyError) else str(error)


def _generic(origin: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) is origin


def _expecting(types: tuple[type, ...], words: str, hook: Any = lambda value, _: value) -> Any:
    def structure(value: Any, kind: Any) -> Any:
        if type(value) not in types:
            raise ConfigError(f"expected {words}, not {type(value).__name__}.")
        return hook(value, kind)

    return structure


@cache
def _converter() -> Converter:
    """A strict converter. cattrs by itself would take `"false"` for true and a string for a list of letters."""
    converter = Converter(forbid_extra_keys=True)
    converter.register_structure_hook(str, _expecting((str,), "a string"))
    converter.register_structure_hook(bool, _expecting((bool,), "true or false"))
    converter.register_structure_hook(int, _expecting((int,), "a whole number"))
    converter.register_structure_hook(float, _expecting((int, float), "a number"))
    converter.register_structure_hook_factory(
        _generic(tuple),
        lambda kind: _expecting((list, tuple), "a list", homogenous_tuple_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_factory(
        _generic(Mapping),
        lambda kind: _expecting((dict,), "a table", mapping_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_factory(
        has, lambda kind: _expecting((dict,), "a table", make_dict_structure_fn(kind, converter))
    )
    _add_short_forms(converter)
    return converter


def _add_short_forms(converter: Converter) -> None:
    """Take one item for a list, a line for a check or a hook, and variables by their names alone."""
    as_names, as_sandbox, as_hook, as_check = map(converter.get_structure_hook, (tuple[str, ...], Sandbox, Hook, Check))

    def names(value: Any, _: Any) -> Any:
        return value if isinstance(value, str) else as_names(value, tuple[str, ...])

    def sandbox(value: Any, _: Any) -> Any:
        named = isinstance(value, dict) and "env" in value
        return as_sandbox(value | {"env": Sandbox(env=value["env"]).env} if named else value, Sandbox)

    def hooks(value: Any, _: Any) -> Any:
        given = value if isinstance(value, list) else [value]
        return tuple(as_hook({"run": each} if isinstance(each, str) else each, Hook) for each in given)

    def any_check(value: Any, _: Any) -> Any:
        table = {"argv": value} if isinstance(value, str | list) else value
        if isinstance(table.get("argv"), str):
            table = table | {"argv": Check(table["argv"]).argv}
        return as_check(table, Check)

    check = _expecting((str, list, dict), "a command line, a list of words or a table", any_check)
    converter.register_structure_hook(str | tuple[str, ...], names)
    converter.register_structure_hook_func(lambda kind: kind is Sandbox, sandbox)
    converter.register_structure_hook_func(lambda kind: kind == tuple[Hook, ...], hooks)
    converter.register_structure_hook_func(lambda kind: kind is Check, check)
    converter.register_structure_hook(Check | Literal[False], lambda value, _: value is not False and check(value, _))
