"""`quintet serve`: the HTTP API and the web console, until a signal."""

import ipaddress
import logging
import os
import secrets
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import trio

from quintet import ConfigError, Host

from . import options
from .exits import Action, ExitCode, open_signals
from .opening import open_dispatcher, open_host, run_options, session_options, with_a_model
from .options import above_zero, filled
from .process_tuning import prepare_for_serving, rare_full_collections

# A shorter one could be guessed by anyone who reaches the port.
MIN_TOKEN_CHARS = 16


def serve(parser: ArgumentParser) -> Action:
    parser.epilog = "Clients send $QUINTET_TOKEN as a bearer token. If it is unset, a token is made and printed."
    add = parser.add_argument_group("server").add_argument
    add("--root", metavar="DIR", type=filled, default=".", help="workspaces lie under it (default: this folder)")
    add("--port", metavar="N", type=int, default=8555, help="default: 8555; 0 takes any free one")
    add("--host", metavar="ADDRESS", type=filled, default="127.0.0.1", help="listen here (default: 127.0.0.1)")
    add("--allow-host", metavar="NAME", action="append", default=[], help="a name of this server; repeatable")
    add("--allow-origin", metavar="URL", action="append", default=[], help="a site that may call it; repeatable")
    add("--max-runs", metavar="N", type=above_zero(int), default=1024, help="runs at once (default: 1024)")
    add("--max-queued", metavar="N", type=above_zero(int), default=256, help="runs that may wait (default: 256)")
    options.add_temporal_options(parser, required=False)
    options.add_agent_options(parser)
    return _serve


async def _serve(arguments: Namespace) -> int:
    from .. import server

    given = os.environ.get("QUINTET_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(32)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("quintet.server").setLevel(logging.INFO)
    prepare_for_serving()
    async with AsyncExitStack() as stack:
        # The port comes first, so that a second server on it picks up no run.
        listeners = await server.listen(arguments.host, arguments.port)
        for listener in listeners:
            await stack.enter_async_context(listener)
        _check_exposure(listeners, token)
        host = await stack.enter_async_context(open_host(arguments, max_runs=arguments.max_runs))
        stack.enter_context(rare_full_collections(host))
        chosen = _app_options(arguments, host)
        chosen["limits"] = server.Limits(queued_runs=arguments.max_queued)
        if arguments.temporal:
            dispatch = await stack.enter_async_context(open_dispatcher(host, arguments))
            chosen["launcher"] = server.launch_elsewhere(host, dispatch, arguments.max_queued)
        app = await stack.enter_async_context(server.open_app(host, token=token, **chosen))
        signals = stack.enter_context(open_signals())
        _announce(listeners[0], "" if given else token)
        await server.serve(app, listeners, partial(_close_on_signal, signals, host))
    return ExitCode.OK


async def _close_on_signal(signals: AsyncIterator[int], host: Host) -> None:
    """Close the host, before the connections, so that open streams carry each run's last event."""
    await anext(signals)
    await host.close()


def _app_options(arguments: Namespace, host: Host) -> dict[str, Any]:
    session, run = with_a_model(session_options(arguments, host.config)), run_options(arguments)
    return {
        **session,
        "env": None,  # clients could read it, so their commands get the short allow-list alone
        "root": arguments.root,
        "profile": run.get("profile"),
        "budget": run.get("budget"),
        "yes": bool(arguments.yes),
        "hosts": arguments.allow_host,
        "origins": arguments.allow_origin,
    }


def _check_exposure(listeners: list[trio.SocketListener], token: str) -> None:
    if all(ipaddress.ip_address(each.socket.getsockname()[0]).is_loopback for each in listeners):
        return
    if len(token) < MIN_TOKEN_CHARS:
        raise ConfigError(f"Beyond loopback, QUINTET_TOKEN needs at least {MIN_TOKEN_CHARS} characters.")
    logging.getLogger("quintet.server").warning("Other machines can connect, in plain HTTP. Put TLS in front.")


def _announce(listener: trio.SocketListener, made_token: str) -> None:
    """Print the server's address. A URL's fragment is never sent, so the console's link can carry the token."""
    address, port, *_ = listener.socket.getsockname()
    name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(address) or (f"[{address}]" if ":" in address else address)
    url = f"http://{name}:{port}"
    made = f"Token: {made_token}\nConsole: {url}/#token={made_token}" if made_token else f"Console: {url}/"
    print(f"Quintet is serving on {url}\n{made}", flush=True)
