"""The two config files: the workspace's `quintet.toml` and the user's `config.toml`. Reading them blocks."""

import os
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_origin

from attrs import field, fields_dict, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check
from quintet_actors.state.policy import Budget

from ..environments.settings import Sandbox
from ..permissions.rules import Rules
from ..providers.model import ModelEntry
from ..util.mcp_servers import McpServer
from .hooks import Hook, Hooks

if TYPE_CHECKING:
    from cattrs import Converter

PROJECT_FILE = "quintet.toml"
MAX_BYTES = 1 << 20
STEPS = ("build", "test", "lint", "typecheck", "command")


@frozen(kw_only=True)
class CompactionBudget:
    auto: int | None = None
    reactive: int | None = None


@frozen(kw_only=True)
class ProjectConfig:
    """What a workspace may say. It is untrusted, so it can only add checks and tighten limits."""

    checks: tuple[Check, ...] = ()
    suite: Check | Literal[False] = Check("auto")
    protect: tuple[str, ...] = ()
    verifiers: Mapping[str, Check | Literal[False]] = field(factory=dict)
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    profile: str | None = None
    budget: Budget = Budget()
    compaction: CompactionBudget = CompactionBudget()

    def __attrs_post_init__(self) -> None:
        Rules(ask=self.ask, deny=self.deny)
        if unknown := [name for name in self.verifiers if name not in STEPS]:
            raise ConfigError(f"unknown key 'verifiers.{unknown[0]}'. The steps are: {', '.join(STEPS)}.")


@frozen(kw_only=True)
class Config(ProjectConfig):
    """The user's own settings."""

    model: str | None = None
    fallback_model: str | tuple[str, ...] = ()
    models: Mapping[str, ModelEntry] = field(factory=dict)
    mcp: Mapping[str, McpServer] = field(factory=dict)
    allow: tuple[str, ...] = ()
    sandbox: Sandbox = Sandbox()
    hooks: Hooks = Hooks()
    rules: Rules = field(init=False)

    @rules.default
    def _rules(self) -> Rules:
        return Rules(allow=self.allow, ask=self.ask, deny=self.deny)


C = TypeVar("C", bound=ProjectConfig)


def user_config_path() -> Path:
    import platformdirs

    return platformdirs.user_config_path("quintet") / "config.toml"


def load_config(path: str | os.PathLike[str] | None = None) -> Config:
    """Read the user's config, by default from the user's config folder, where it need not exist."""
    if path is not None and not Path(path).exists():
        raise ConfigError(f"The config file {path} does not exist.")
    return _load(Path(path or user_config_path()), Config)


def load_project(workspace: Path) -> ProjectConfig:
    return _load(workspace / PROJECT_FILE, ProjectConfig)


def _load(path: Path, kind: type[C]) -> C:
    import tomllib

    try:
        if not os.path.lexists(path):
            _refuse_namesakes(path)
            return kind()
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"it must be a regular file of at most {MAX_BYTES:,} bytes.")
        return _structure(tomllib.loads(text := path.read_text("utf-8-sig")), kind)
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: it is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}{_lookalike(text, str(error))}") from None
    except (ConfigError, OSError, RecursionError) as error:
        raise ConfigError(f"{path}: {error}") from None


def _lookalike(text: str, error: str) -> str:
    """A no-break space or a curly quote, as text pasted from a page has them, looks right where the parser stopped."""
    if at := re.search(r"line (\d+), column (\d+)", error):
        found = text.split("\n")[int(at[1]) - 1][int(at[2]) - 1 :][:1]
        if not found.isascii():
            return f". That is a {unicodedata.name(found, ascii(found))}; type the plain character."
    return ""


def _refuse_namesakes(path: Path) -> None:
    """Its checks would bind on one file system and be ignored on another."""
    for name in os.listdir(path.parent) if path.parent.is_dir() else ():
        if name.strip().lower() in (path.name, f"{path.name}.txt"):
            raise ConfigError(f"there is only {name!r}. Rename that to {path.name}.")


def _structure(table: dict[str, Any], kind: type[C]) -> C:
    from cattrs import BaseValidationError, transform_error

    if kind is ProjectConfig and (
        wider := [key for key in table if key in fields_dict(Config).keys() - fields_dict(kind)]
    ):
        raise ConfigError(f"{wider[0]!r} may be set only in the user's own config, {user_config_path()}.")
    try:
        return _converter().structure(table, kind)
    except BaseValidationError as error:
        what, _, where = transform_error(error, "", _in_words)[0].rpartition(" @ ")
        where = where.lstrip(".").replace("['", ".").replace("']", "")
        raise ConfigError(f"{where}: {what}" if where else what) from None


def _in_words(error: BaseException, kind: type | None) -> str:
    from difflib import get_close_matches

    from cattrs.errors import ForbiddenExtraKeysError

    if isinstance(error, ForbiddenExtraKeysError):
        key, known = min(error.extra_fields), [name for name, each in fields_dict(error.cl).items() if each.init]
        near = get_close_matches(key.strip().lower(), known, 1)
        return f"unknown key {key!r}. " + (f"Did you mean {near[0]!r}?" if near else f"Known keys: {', '.join(known)}.")
    return "this key is required." if isinstance(error, KeyError) else str(error)


def _generic(origin: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) is origin


@cache
def _converter() -> "Converter":
    """cattrs by itself would take `"false"` for true and a string for a list of letters."""
    from attrs import has
    from cattrs import Converter
    from cattrs.cols import homogenous_tuple_structure_factory, mapping_structure_factory
    from cattrs.gen import make_dict_structure_fn

    converter = Converter(forbid_extra_keys=True)

    def expecting(types: tuple[type, ...], words: str, hook: Any = lambda value, _: value) -> Any:
        def structure(value: Any, kind: Any) -> Any:
            if type(value) not in types:
                raise ConfigError(f"expected {words}, not {type(value).__name__}.")
            return hook(value, kind)

        return structure

    for kind, types, words in (
        (str, (str,), "a string"),
        (bool, (bool,), "true or false"),
        (int, (int,), "a whole number"),
        (float, (int, float), "a number"),
    ):
        converter.register_structure_hook(kind, expecting(types, words))
    converter.register_structure_hook_factory(
        _generic(tuple),
        lambda kind: expecting((list, tuple), "a list", homogenous_tuple_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_factory(
        _generic(Mapping),
        lambda kind: expecting((dict,), "a table", mapping_structure_factory(kind, converter)),
    )
    converter.register_structure_hook_factory(
        has, lambda kind: expecting((dict,), "a table", make_dict_structure_fn(kind, converter))
    )
    names = converter.get_structure_hook(tuple[str, ...])
    converter.register_structure_hook(
        str | tuple[str, ...], lambda value, _: value if isinstance(value, str) else names(value, tuple[str, ...])
    )
    as_sandbox = converter.get_structure_hook(Sandbox)

    def sandbox(value: Any, _: Any) -> Any:
        named = isinstance(value, dict) and "env" in value  # it may name variables, whose values are looked up
        return as_sandbox(value | {"env": Sandbox(env=value["env"]).env} if named else value, Sandbox)

    converter.register_structure_hook_func(lambda kind: kind is Sandbox, sandbox)
    hook_table = converter.get_structure_hook(Hook)
    converter.register_structure_hook_func(
        lambda kind: kind == tuple[Hook, ...],
        lambda value, _: tuple(
            hook_table({"run": each} if isinstance(each, str) else each, Hook)
            for each in (value if isinstance(value, list) else [value])
        ),
    )
    as_table = converter.get_structure_hook(Check)

    def check(value: Any, _: Any) -> Any:
        table = {"argv": value} if isinstance(value, str | list) else value
        if isinstance(table, dict) and isinstance(table.get("argv"), str):
            table = table | {"argv": Check(table["argv"]).argv}
        return as_table(table, Check)

    as_check = expecting((str, list, dict), "a command line, a list of words or a table", check)
    converter.register_structure_hook_func(lambda kind: kind is Check, as_check)
    converter.register_structure_hook(
        Check | Literal[False], lambda value, _: value is not False and as_check(value, _)
    )
    return converter
