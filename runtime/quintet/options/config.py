"""The two config files: the workspace's `quintet.toml` and the user's `config.toml`. Reading them blocks."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from attrs import field, fields_dict, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check
from quintet_actors.state.policy import Budget

from ..environments.settings import Sandbox
from ..permissions.rules import Rules
from ..providers.model import ModelEntry
from ..util.mcp_servers import McpServer
from .hooks import Hooks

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
    """Refuse a file with nearly this name, whose checks would bind on one file system and be ignored on another."""
    for name in os.listdir(path.parent) if path.parent.is_dir() else ():
        if name.strip().lower() in (path.name, f"{path.name}.txt"):
            raise ConfigError(f"there is only {name!r}. Rename that to {path.name}.")


def _structure(table: dict[str, Any], kind: type[C]) -> C:
    from .tables import structure  # cattrs is slow to import, and most starts find no file

    if wider := [key for key in table if key in fields_dict(Config).keys() - fields_dict(kind)]:
        raise ConfigError(f"{wider[0]!r} may be set only in the user's own config, {user_config_path()}.")
    return structure(table, kind)
