"""Putting the ASGI app together."""

import os
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Unpack

import anyio
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import quintet

from . import agui, api
from .bodies import Acknowledged, Limits
from .client_limits import ClientLimits
from .errors import respond
from .guard import OriginGuard, TokenGuard, checked_host, checked_origin, checked_token
from .launching import Launcher, launch_here
from .metrics import Metrics
from .openapi import document
from .recovery import recovering
from .routing import Operation, route
from .service import Service

# Named here, since the system's own table may be missing or wrong, and browsers refuse a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_PARSER = "vendor/markdown-it.js"


@asynccontextmanager
async def open_app(
    host: quintet.Host,
    *,
    root: str | os.PathLike[str],
    token: str,
    profile: str | quintet.Policy | None = None,
    budget: quintet.Budget | None = None,
    yes: bool = False,
    hosts: Collection[str] = (),
    origins: Collection[str] = (),
    limits: Limits = Limits(),  # noqa: B008 (it is frozen)
    launcher: Launcher = launch_here,
    **options: Unpack[quintet.SessionOptions],
) -> AsyncIterator[ASGIApp]:
    """An ASGI app over a `quintet.Host` or a `quintet.aio` host, which can be mounted under any prefix.

    Every session gets `options`, and lies under `root`. `profile` and `budget` are the widest that a client may ask
    for. `yes` allows every permission ask. `hosts` are the server's names besides loopback, and `origins` the other
    sites whose pages may call it. While it is open, it picks up the runs that a shutdown or a crash cut off.
    """
    token, hosts, origins = checked_token(token), [*map(checked_host, hosts)], [*map(checked_origin, origins)]
    service = Service(
        host=host,
        root=await anyio.to_thread.run_sync(_find_root, root),
        options=await _complete(host, options),
        client_limits=ClientLimits(config=host.config, profile=profile, budget=budget or quintet.Budget()),
        limits=limits,
        launcher=launcher,
        yes=yes,
    )
    metrics = Metrics(service)
    app = _routes(service, metrics, token, await anyio.to_thread.run_sync(_console_files))
    if origins:
        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["Retry-After"])
    stop_counting = host.observe(metrics.count)
    try:
        async with recovering(service):
            yield _counted(OriginGuard(app, hosts, origins), metrics)
    finally:
        stop_counting()


def _find_root(root: str | os.PathLike[str]) -> Path:
    if not (path := Path(os.path.realpath(os.path.expanduser(root)))).is_dir():
        raise quintet.ConfigError(f"The root {os.fspath(root)} is not a folder that exists.")
    return path


async def _complete(host: quintet.Host, options: quintet.SessionOptions) -> quintet.SessionOptions:
    """Leave nothing unset, so that no session keeps wider settings from an earlier server."""
    if not (model := options.get("model") or host.config.model):
        raise quintet.ConfigError("No model is set. Name one, such as model='openai:gpt-5'.")
    rules, sandbox = options.get("rules") or quintet.Rules(), options.get("sandbox") or host.config.sandbox
    rules = rules if isinstance(rules, quintet.Rules) else quintet.Rules(**rules)
    usual: quintet.SessionOptions = {
        "builtin_tools": True,
        "instructions": "",
        "shared_budget": [],
        "fallback_model": [],
    }
    settled: quintet.SessionOptions = {"model": model, "rules": rules, "sandbox": sandbox}
    if isinstance(model, str) or (isinstance(model, quintet.Model) and not model.holds_key):
        usual["fallback_model"] = host.config.fallback_model
    return usual | options | settled


def _routes(service: Service, metrics: Metrics, token: str, console: dict[str, bytes]) -> ASGIApp:
    async def get_health() -> Acknowledged:
        """Whether the server is up and its store can be read."""
        await service.host.list_sessions(limit=1)
        return Acknowledged()

    async def get_metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def get_openapi(request: Request) -> Response:
        """This document."""
        servers = [{"url": request.scope.get("root_path") or "/"}]
        whole = await anyio.to_thread.run_sync(described) | {"servers": servers}
        return Response(quintet.to_json(whole), media_type="application/json")

    private = [*api.OPERATIONS, *agui.OPERATIONS, Operation("GET", "/metrics", get_metrics, media_type="text/plain")]
    public = [Operation("GET", "/health", get_health), Operation("GET", "/openapi.json", get_openapi)]
    described = cache(partial(document, private, public))
    routes = _grouped(service, private)
    for each in routes:
        each.app = TokenGuard(each.app, token)
    routes += [*_grouped(service, public), *(_file(name, data) for name, data in console.items())]
    app = Starlette(routes=routes, exception_handlers={HTTPException: respond})
    app.router.redirect_slashes = False
    return app


def _grouped(service: Service, operations: Sequence[Operation]) -> list[Route]:
    paths = dict.fromkeys(operation.path for operation in operations)
    return [route(service, path, [each for each in operations if each.path == path]) for path in paths]


def _console_files() -> dict[str, bytes]:
    folder = files(__package__) / "console"
    found = {file.name: file for file in folder.iterdir()} | {_PARSER: folder / _PARSER}
    return {name: file.read_bytes() for name, file in found.items() if Path(name).suffix in _MEDIA_TYPES}


def _file(name: str, data: bytes) -> Route:
    async def endpoint(_: Request) -> Response:
        return Response(data, media_type=_MEDIA_TYPES[Path(name).suffix])

    return Route("/" if name == "index.html" else f"/console/{name}", endpoint)


def _counted(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    async def counted(scope: Scope, receive: Receive, send: Send) -> None:
        async def count(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.responses.labels(message["status"]).inc()
            await send(message)

        await app(scope, receive, count)

    return counted
