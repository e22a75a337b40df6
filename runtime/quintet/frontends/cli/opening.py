"""From parsed options to a host, a session and a run. An option that a subcommand lacks counts as not given."""

import os
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any, cast

import trio
from attrs import evolve

import quintet
from quintet import Config, ConfigError, Host, Model, Rules, Sandbox, Session

from .options import given

NO_MODEL = (
    "No model is set. Give --model PROVIDER:NAME (such as openai:gpt-5, anthropic:claude-sonnet-4-5 or ollama:qwen3), "
    "set QUINTET_MODEL, or try `quintet demo`, which needs none."
)


def _given(arguments: Namespace, name: str) -> Any:
    return getattr(arguments, name, None)


def amended(arguments: Namespace, **changes: object) -> Namespace:
    return Namespace(**vars(arguments) | changes)


def without_model(arguments: Namespace) -> Namespace:
    return amended(arguments, model=None, base_url=None, reasoning_effort=None, fallback_model=None)


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _store(arguments: Namespace) -> str | None:
    return _given(arguments, "store") or _variable("QUINTET_STORE")


def host_options(arguments: Namespace) -> dict[str, Any]:
    """Keyword arguments for `open_host`. This reads the user's config, so it blocks."""
    data_dir = _given(arguments, "data_dir") or _variable("QUINTET_DATA_DIR")
    return {
        "store": _store(arguments),
        "data_dir": data_dir and os.path.expanduser(data_dir),
        "config": quintet.load_config(_given(arguments, "config")),
        "user_files": True,
    }


async def enter_host(stack: AsyncExitStack, opening: AbstractAsyncContextManager[Host]) -> Host:
    """A store that cannot be opened is a wrong option, like any other that is found before a model call."""
    try:
        return await stack.enter_async_context(opening)
    except quintet.StoreError as error:
        raise ConfigError(str(error)) from None


@asynccontextmanager
async def open_host(arguments: Namespace, **more: Any) -> AsyncIterator[Host]:
    options = await trio.to_thread.run_sync(host_options, arguments)
    async with AsyncExitStack() as stack:
        yield await enter_host(stack, quintet.open_host(**options | more))


@asynccontextmanager
async def open_old_host(arguments: Namespace) -> AsyncIterator[Host]:
    """For work on stored sessions, where a mistyped path should not leave a new store behind."""
    store = _store(arguments)
    if store and "://" not in store and not await (await trio.Path(store).expanduser()).exists():
        raise ConfigError(f"There is no store at {store}.")
    async with open_host(arguments) as host:
        yield host


def chosen_model(arguments: Namespace, config: Config, stored: Model | None = None) -> Model | None:
    """Flags come first, then the session's own model, then the environment, then the config."""
    name, url, effort = (_given(arguments, option) for option in ("model", "base_url", "reasoning_effort"))
    if stored:
        own = stored.entry or stored.name
        if not url and name in (None, own):
            return evolve(stored, reasoning_effort=effort or stored.reasoning_effort)
        if name in (None, own):
            name, effort = own, effort or stored.reasoning_effort
        elif not url and _same_server(name, own, config):
            return Model(name, base_url=stored.base_url, api_key_env=stored.api_key_env, reasoning_effort=effort)
    if not (name := name or _variable("QUINTET_MODEL") or config.model):
        return None
    url = url or _variable("QUINTET_BASE_URL")
    key_variable = quintet.usual_key_variable(name) if url else None
    return Model(name, base_url=url, api_key_env=key_variable, reasoning_effort=effort)


def _other_models(names: list[str] | None, config: Config, first: Model | None) -> list[Model] | None:
    """Another model of the first one's provider is on its server."""

    def placed(name: str) -> Model:
        if first and name != (own := first.entry or first.name) and _same_server(name, own, config):
            return Model(name, base_url=first.base_url, api_key_env=first.api_key_env)
        return Model(name)

    return [placed(name) for name in names if name != "none"] if names else None


def _same_server(name: str, other: str, config: Config) -> bool:
    """Another model of the same provider is on the same server, unless the config gives either one its own."""
    providers = {each.partition(":")[0].strip().lower() for each in (name, other)}
    return len(providers) == 1 and not any(
        config.models[each].base_url for each in config.models.keys() & {name, other}
    )


def session_options(arguments: Namespace, config: Config, stored: Session | None = None) -> quintet.SessionOptions:
    """Keyword arguments for `create_session`, or for opening `stored` again. `model` is None if none is set."""
    settings = stored and stored.settings
    model = chosen_model(arguments, config, settings.model if settings else None)
    return cast(quintet.SessionOptions, given(arguments, quintet.SESSION_OPTIONS)) | {
        "model": model,
        "fallback_model": _other_models(_given(arguments, "fallback_model"), config, model),
        "attempt_models": _other_models(_given(arguments, "attempt_models"), config, model),
        "rules": _rules(arguments, settings.rules if settings else Rules()),
        "sandbox": _sandbox(arguments, (settings.sandbox if settings else None) or config.sandbox, config),
        "keep_jobs": bool(_given(arguments, "keep_jobs")),
        "env": quintet.passable(os.environ),
    }


def _rules(arguments: Namespace, stored: Rules) -> Rules:
    lists = {verdict: _given(arguments, verdict) or () for verdict in ("allow", "ask", "deny")}
    return stored + Rules(**lists, on_deny=_given(arguments, "on_deny"))


def _sandbox(arguments: Namespace, usual: Sandbox, config: Config) -> Sandbox | None:
    flags = {"mode": _given(arguments, "sandbox"), "network": _given(arguments, "network")}
    changes = {name: value for name, value in flags.items() if value is not None}
    return evolve(usual, env=config.sandbox.env, **changes) if changes else None


def run_options(arguments: Namespace) -> quintet.RunOptions:
    """Keyword arguments for `start` and `start_resume`: the contract, the profile and the budgets."""
    one_each = {"attempts": 1 + len(models)} if (models := _given(arguments, "attempt_models")) else {}
    return cast(quintet.RunOptions, one_each | given(arguments, quintet.RUN_OPTIONS))


def settled_by_yes(arguments: Namespace, ask: quintet.Ask) -> bool:
    """`--yes` is for permissions. A plan, a question, the network, a push or a dropped ref is for a person."""
    is_permission = isinstance(ask, quintet.events.PermissionRequested) and not ask.needs_person
    return bool(_given(arguments, "yes")) and is_permission


async def stored_session(host: Host, arguments: Namespace, session_id: str) -> Session:
    stored, folder = await host.open_session(session_id), _given(arguments, "workspace")
    if folder and await trio.to_thread.run_sync(os.path.realpath, folder) != stored.workspace:
        place = stored.workspace or "no folder"
        raise ConfigError(f"The session {session_id} works in {place}, not in {folder}. Leave out -C.")
    return stored


async def reopen(host: Host, arguments: Namespace, session_id: str) -> Session:
    """Open a session with the flags laid over its stored settings."""
    stored = await stored_session(host, arguments, session_id)
    return await host.open_session(session_id, **session_options(arguments, host.config, stored))


async def named_session_id(host: Host, arguments: Namespace) -> str:
    """From SESSION or --last."""
    if arguments.last == (arguments.session is not None):
        raise ConfigError("Give either a session's id or --last. `quintet sessions` lists the ids.")
    if not arguments.last:
        return str(arguments.session)
    folder = _given(arguments, "workspace") or os.getcwd()
    for info in await host.list_sessions(workspace=folder):
        if info.seq:
            return info.id
    raise quintet.SessionNotFound(f"No session has worked in {folder}. `quintet sessions` lists them all.")


@asynccontextmanager
async def session_for(host: Host, arguments: Namespace, session_id: str | None) -> AsyncIterator[Session]:
    """The session with this id, or a new one."""
    if session := await _existing(host, arguments, session_id):
        yield session
        return
    folder = _given(arguments, "workspace") or "."
    async with new_session(host, folder, session_id, session_options(arguments, host.config)) as session:
        yield session


@asynccontextmanager
async def new_session(
    host: Host, folder: str | None, session_id: str | None, options: quintet.SessionOptions
) -> AsyncIterator[Session]:
    """It is deleted on leaving if nothing happened in it."""
    if options["model"] is None:
        raise ConfigError(NO_MODEL)
    session = await host.create_session(folder, id=session_id, **options)
    try:
        yield session
    finally:
        with trio.CancelScope(shield=True), suppress(quintet.QuintetError):
            if not (await session.info()).seq:
                await host.delete_session(session.id)


async def _existing(host: Host, arguments: Namespace, session_id: str | None) -> Session | None:
    try:
        return await reopen(host, arguments, session_id) if session_id else None
    except quintet.SessionNotFound:
        return None
