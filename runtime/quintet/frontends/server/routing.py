"""A handler's signature says what it takes and gives. Both its route and its OpenAPI entry are made from that."""

import codecs
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

import anyio
import msgspec
from attrs import Factory, field, frozen
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

import quintet

from .errors import Refusal, respond
from .service import Service

T = TypeVar("T")


@frozen
class Operation:
    """One route. Its handler takes any of `service`, `opened` (the path's session), `body`, `query` and `request`."""

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    status: int = 200
    media_type: str = field(default="application/json", kw_only=True)
    large: bool = field(default=False, kw_only=True)  # its body may be as large as an AG-UI conversation
    types: dict[str, Any] = field(init=False, default=Factory(lambda self: get_type_hints(self.handler), True))


def route(service: Service, path: str, operations: list[Operation]) -> Route:
    """One route for all methods of a path, so that a 405 lists them all."""
    by_method = {operation.method: operation for operation in operations}

    async def endpoint(request: Request) -> Response:
        operation = by_method.get(request.method) or by_method["GET"]  # HEAD
        try:
            reply = await operation.handler(**await _arguments(service, operation, request))
        except Exception as error:
            return respond(request, error)
        if reply is None:
            return Response(status_code=operation.status)
        if isinstance(reply, Response):
            return reply
        return Response(quintet.to_json(reply), operation.status, media_type=operation.media_type)

    return Route(path, endpoint, methods=list(by_method))


async def _arguments(service: Service, operation: Operation, request: Request) -> dict[str, Any]:
    types, limits = operation.types, service.limits
    data = await _read(request, limits.ag_ui_body_bytes if operation.large else limits.body_bytes, limits.body_seconds)
    found: dict[str, Any] = {"service": service, "request": request}
    if "opened" in types:
        found["opened"] = await service.open(request.path_params["id"])
    if "query" in types:
        found["query"] = convert(dict(request.query_params), types["query"], "query", strict=False)
    if "body" in types:
        found["body"] = _decode(data, types["body"])
    return {name: value for name, value in found.items() if name in types}


async def _read(request: Request, limit: int, seconds: float) -> bytes:
    too_large = Refusal("too_large", f"A request's body may take {limit:,} bytes.")
    if (length := request.headers.get("content-length", "")).isdecimal() and float(length) > limit:
        raise too_large
    data = bytearray()
    try:
        with anyio.fail_after(seconds):
            async for chunk in request.stream():
                data += chunk
                if len(data) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise Refusal("timeout", f"The request's body did not arrive within {seconds:g} seconds.") from None
    return bytes(data)


def _decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8).strip() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("invalid", f"The body is wrong: {error}") from None


def convert(value: object, kind: type[T], what: str, *, strict: bool = True) -> T:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise Refusal("invalid", f"The {what} is wrong: {error}") from None
