"""From parsed options to a host, a session and a run. An option that a subcommand lacks counts as not given."""

import os
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, cast

import trio
from attrs import evolve

import quintet
from quintet import Config, ConfigError, Host, Rules, Sandbox, Session
from quintet.util.variables import variable

from ..shared.asks import yes_settles
from .model_flags import chosen_model, other_models
from .options import given
from .stdio import off_loop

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


def _store(arguments: Namespace) -> str | None:
    return _given(arguments, "store") or variable("QUINTET_STORE")


def host_options(arguments: Namespace) -> dict[str, Any]:
    """Keyword arguments for `open_host`. This reads the user's config, so it blocks."""
    data_dir = _given(arguments, "data_dir") or variable("QUINTET_DATA_DIR")
    return {
        "store": _store(arguments),
        "data_dir": data_dir and os.path.expanduser(data_dir),
        "config": quintet.load_config(_given(arguments, "config")),
        "user_files": True,
    }


async def enter_host(stack: AsyncExitStack, opening: AbstractAsyncContextManager[Host]) -> Host:
    """Open the host. A store that cannot be opened is a ConfigError, like all that is found before a model call."""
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
    """A host on a store that exists, so that a mistyped path leaves no new store behind."""
    store = _store(arguments)
    if store and "://" not in store and not await (await trio.Path(store).expanduser()).exists():
        raise ConfigError(f"There is no store at {store}.")
    async with open_host(arguments) as host:
        yield host


def session_options(arguments: Namespace, config: Config, stored: Session | None = None) -> quintet.SessionOptions:
    """Keyword arguments for `create_session`, or for opening `stored` again. `model` is None if none is set."""
    settings = stored and stored.settings
    model = chosen_model(arguments, config, settings.model if settings else None)
    return cast(quintet.SessionOptions, given(arguments, quintet.SESSION_OPTIONS)) | {
        "model": model,
        "fallback_model": other_models(_given(arguments, "fallback_model"), config, model),
        "attempt_models": other_models(_given(arguments, "attempt_models"), config, model),
        "rules": _rules(arguments, settings.rules if settings else Rules()),
        "sandbox": _sandbox(arguments, (settings.sandbox if settings else None) or config.sandbox, config),
        "keep_jobs": bool(_given(arguments, "keep_jobs")),
        "env": quintet.passable(os.environ),
    }


def with_a_model(options: quintet.SessionOptions) -> quintet.SessionOptions:
    if options["model"] is None:
        raise ConfigError(NO_MODEL)
    return options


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
    return bool(_given(arguments, "yes")) and yes_settles(ask)


async def images(arguments: Namespace) -> list[quintet.Image]:
    return [await off_loop(partial(quintet.load_image, path)) for path in arguments.image or ()]


def open_dispatcher(host: Host, arguments: Namespace) -> AbstractAsyncContextManager[Any]:
    """What hands runs to the workers of `--temporal`."""
    if arguments.yes:
        raise ConfigError("--yes cannot answer for runs on workers. Give --allow rules instead.")
    from ..worker import dispatch

    return dispatch.open_dispatcher(host, arguments.temporal, arguments.temporal_queue)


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
    """A new session, which is deleted on leaving if nothing happened in it."""
    session = await host.create_session(folder, id=session_id, **with_a_model(options))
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
