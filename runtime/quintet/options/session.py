"""What a session is set up with: the part that is stored, and the part that must be given again on reopening."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, TypeVar, cast

from attrs import AttrsInstance, evolve, field, fields_dict, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.ports.model import ModelPort
from quintet_actors.ports.plugins import AroundModel, AroundTool
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.ports.tool import Tool
from quintet_actors.state.checkpoint import RunSpec

from ..environments.settings import Sandbox
from ..permissions.rules import Rules
from ..providers.model import Model
from ..util.codec import to_json
from ..util.ids import new_id
from ..util.mcp_servers import McpServer, check_mcp
from .answer import AnswerChecks
from .config import Config
from .declaration import Option, declared
from .models import Models, given_model, given_models, storable

T = TypeVar("T", bound=AttrsInstance)

MAX_SETTINGS_BYTES = 1 << 20
SESSION_ID = re.compile(r"[A-Za-z0-9][\w.:@-]{0,127}", re.ASCII)


class SessionOptions(TypedDict, total=False):
    """The keywords of `create_session`, `open_session` and `fork`. Keys and your own objects are never stored."""

    #: "PROVIDER:NAME", a `Model`, or a port of your own
    model: Annotated[str | Model | ModelPort | None, Option(plugin=True)]
    fallback_model: Annotated[
        Sequence[str | Model | ModelPort] | str | Model | ModelPort | None,
        Option("takes over when the one before fails for good", "PROVIDER:NAME", group="model", plugin=True),
    ]
    #: they take turns with `model` among a run's attempts
    attempt_models: Annotated[Sequence[str | Model | ModelPort] | None, Option(plugin=True)]
    tools: Sequence[Tool]  # your own. One with a built-in tool's name replaces it. Not stored
    builtin_tools: bool | Collection[str]  # True for all, False for only `finish`, or the names of those to keep
    system_prompt: str | None  # in place of Quintet's own. The workspace's AGENTS.md and skills still follow
    instructions: str  # added to the system prompt
    rules: Rules | Mapping[str, Any] | None  # permission rules
    sandbox: Sandbox | Mapping[str, Any] | str | None  # its settings, or only a mode
    env: Mapping[str, str] | None  # variables for commands, on top of a short safe list. Not stored
    mcp: Mapping[str, McpServer] | None  # servers by name. Not stored
    metadata: Mapping[str, Any] | None  # any JSON, returned in listings
    context: Any  # any object, handed to your tools, hooks and checks. Not stored
    around_tool: AroundTool | Literal[False] | None  # a hook. False lets the session go on without the one it had
    around_model: AroundModel | Literal[False] | None  # likewise, around each model call
    keep_jobs: bool  # background jobs outlive their run, until the host closes, and their ports open on loopback
    shared_budget: SharedBudget | Sequence[SharedBudget] | None  # limits shared with other sessions


SESSION_OPTIONS = declared(SessionOptions)


@frozen(kw_only=True)
class Settings:
    """The part of a session's setup that is stored. It holds no secret."""

    workspace: str | None = None
    model_name: str | None = None
    model: Model | None = None  # None for a model port of the caller's own
    own_key: bool = False  # its model was given a key, so it never uses the host's
    fallbacks: tuple[Model, ...] | None = None  # None for those in the host's config
    attempt_models: tuple[Model, ...] = ()
    builtin_tools: tuple[str, ...] | None = None  # None for all of them
    system_prompt: str | None = None  # None for Quintet's own
    instructions: str = ""
    rules: Rules = Rules()
    sandbox: Sandbox | None = None  # None for the one in the host's config
    metadata: Mapping[str, Any] = field(factory=dict)
    custom_tools: tuple[str, ...] = ()  # every name that it has had; no built-in tool takes their place
    hidden: tuple[str, ...] = ()  # real paths that its commands, file tools and snapshots do not see
    checkout: tuple[str, str | None] | None = None  # of a batch's task: its top, and the folder that it was made from
    shares_budget: bool = False  # then it does not run without one
    hooks: tuple[str, ...] = ()  # nor without these


@frozen(kw_only=True)
class SessionSpec:
    """A session's whole setup: its stored settings, and what was given on opening it."""

    settings: Settings
    stored: bytes
    given: SessionOptions = field(repr=False)  # for a fork
    model: Model | ModelPort | None
    fallbacks: Models
    attempt_models: Models
    tools: tuple[Tool, ...]
    sandbox: Sandbox
    env: Mapping[str, str] = field(repr=False)
    mcp: Mapping[str, McpServer]
    context: Any
    keep_jobs: bool = False
    shared_budgets: tuple[SharedBudget, ...]
    hooks: Mapping[str, Any] = field(factory=dict)  # by the name of the option
    answer: AnswerChecks | None = None  # for one run

    @property
    def root(self) -> Path | None:
        return Path(self.settings.workspace) if self.settings.workspace else None

    def rules(self, config: Config, run: RunSpec | None = None) -> Rules:
        """The permission rules in force: the session's, the user's and, in a run, the workspace's."""
        return self.settings.rules + config.rules + (Rules(ask=run.ask, deny=run.deny) if run else Rules())


def resolve_session(settings: Settings, options: SessionOptions, config: Config) -> SessionSpec:
    """Lay the given options over the stored settings."""
    refuse_unknown(options, SessionOptions)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    settings, model, fallbacks, others = _with_models(settings, given, config)
    sandbox = given.get("sandbox")
    sandbox = evolve(config.sandbox, mode=sandbox) if isinstance(sandbox, str) else sandbox
    sandbox = None if sandbox is None else value_of(Sandbox, "sandbox", sandbox)
    tools, hooks = _tools(given.get("tools", ())), _hooks(given)
    settings = evolve(
        settings,
        custom_tools=tuple(sorted({*settings.custom_tools, *(tool.spec.name for tool in tools)})),
        builtin_tools=_names(given["builtin_tools"]) if "builtin_tools" in given else settings.builtin_tools,
        system_prompt=_typed(given, "system_prompt", str, "") if "system_prompt" in given else settings.system_prompt,
        instructions=_typed(given, "instructions", str, settings.instructions),
        rules=value_of(Rules, "rules", given.get("rules", settings.rules)),
        sandbox=evolve(sandbox, env={}) if sandbox else settings.sandbox,
        metadata=dict(_typed(given, "metadata", Mapping, settings.metadata)),
        shares_budget=bool(given.get("shared_budget", settings.shares_budget)),
        hooks=tuple(sorted({*settings.hooks} - given.keys() | hooks.keys())),
    )
    check_mcp(mcp := _typed(given, "mcp", Mapping, config.mcp))
    return SessionSpec(
        settings=settings,
        stored=_encoded(settings),
        given=cast(SessionOptions, given),
        model=model,
        fallbacks=fallbacks,
        attempt_models=others,
        tools=tools,
        sandbox=sandbox or evolve(settings.sandbox or config.sandbox, env=config.sandbox.env),
        env=_typed(given, "env", Mapping, {}),
        mcp=mcp,
        context=given.get("context"),
        keep_jobs=_typed(given, "keep_jobs", bool, False),
        shared_budgets=shared_budgets(given.get("shared_budget")),
        hooks=hooks,
    )


def _with_models(
    settings: Settings, given: Mapping[str, Any], config: Config
) -> tuple[Settings, Model | ModelPort | None, Models, Models]:
    """The settings with the given models in them, then the session's model, its fallbacks and those of its attempts."""
    model = given.get("model")
    if model is not None:
        model = given_model(model, config, own_key=settings.own_key)
        if isinstance(model, Model):
            settings = evolve(settings, model=model.storable(), model_name=model.name, own_key=model.own_key)
        else:
            settings = evolve(settings, model=None, model_name=model.name)
    fallbacks: Models = settings.fallbacks or ()
    if "fallback_model" in given:
        fallbacks = given_models(given["fallback_model"], config, own_key=settings.own_key)
        settings = evolve(settings, fallbacks=storable(fallbacks))
    elif settings.fallbacks is None and settings.model and not settings.own_key:
        fallbacks = given_models(config.fallback_model, config, own_key=False)
    others: Models = settings.attempt_models
    if "attempt_models" in given:
        others = given_models(given["attempt_models"], config, own_key=settings.own_key)
        settings = evolve(settings, attempt_models=storable(others))
    return settings, model or settings.model, fallbacks, others


def shared_budgets(given: object, *others: SharedBudget) -> tuple[SharedBudget, ...]:
    """The budgets, each once and in the same order for all runs, so that no two runs wait for each other."""
    budgets = given if isinstance(given, list | tuple) else () if given is None else (given,)
    if not all(isinstance(each, SharedBudget) for each in budgets):
        raise ConfigError("shared_budget is a quintet.SharedBudget, or a list of them.")
    return tuple(sorted({*budgets, *others}, key=id))


def refuse_unknown(options: Collection[str], kind: Any) -> None:
    """Raise TypeError for a keyword that the TypedDict `kind` lacks."""
    for name in options:
        if name not in kind.__optional_keys__:
            raise TypeError(f"Unknown option {name!r}. The options are: {', '.join(kind.__annotations__)}.")


def value_of(kind: type[T], name: str, given: object) -> T:
    """The option `name`, given as a value of its class or as a mapping of that class's fields."""
    if isinstance(given, kind):
        return given
    known = fields_dict(kind)
    if isinstance(given, Mapping) and given.keys() <= known.keys():
        return kind(**given)
    raise ConfigError(f"{name} is a quintet.{kind.__name__}, or a mapping with keys from: {', '.join(known)}.")


def new_session_id(wanted: str | None) -> str:
    if wanted is not None and not SESSION_ID.fullmatch(wanted):
        raise ConfigError(f"A session id is up to 128 letters, digits and _ . : @ -, not {wanted!r}.")
    return wanted or new_id()


def find_workspace(folder: str | os.PathLike[str]) -> str:
    """A workspace's real path. This blocks."""
    path = os.path.realpath(os.path.expanduser(folder)) if "\0" not in os.fspath(folder) else ""
    if not os.path.isdir(path):
        raise ConfigError(f"The workspace {os.fspath(folder)} is not a folder that exists.")
    if not path.isprintable():
        raise ConfigError(f"The workspace's path {path!r} is not printable text. Rename the folder.")
    return path


def _typed(given: Mapping[str, Any], name: str, kind: type, default: Any) -> Any:
    if not isinstance(value := given.get(name, default), kind):
        raise ConfigError(f"{name} must be a {kind.__name__}, not {type(value).__name__}.")
    return value


def _names(builtin_tools: bool | Collection[str]) -> tuple[str, ...] | None:
    return None if builtin_tools is True else tuple(builtin_tools or ())


def _tools(tools: Sequence[Tool]) -> tuple[Tool, ...]:
    names = {"finish"}
    for each in tools:
        if not isinstance(each, Tool):
            raise ConfigError(f"{each!r} is not a tool. Decorate the function with @quintet.tool.")
        if each.spec.name in names:
            raise ConfigError(f"The name {each.spec.name!r} is taken by another tool.")
        names.add(each.spec.name)
    return tuple(tools)


def _hooks(given: Mapping[str, Any]) -> dict[str, Any]:
    hooks = {name: given[name] for name in ("around_tool", "around_model") if given.get(name, False) is not False}
    for name, hook in hooks.items():
        if not callable(hook):
            raise ConfigError(f"{name} is an async function, not {type(hook).__name__}.")
    return hooks


def _encoded(settings: Settings) -> bytes:
    try:
        data = to_json(settings)
    except (TypeError, RecursionError) as error:
        raise ConfigError(f"A session's metadata must be plain JSON: {error}") from None
    if len(data) > MAX_SETTINGS_BYTES:
        raise ConfigError(f"A session's instructions, rules and metadata may take {MAX_SETTINGS_BYTES:,} bytes in all.")
    return data
