"""What every request must get past: its Host, its Origin and, unless the path is public, the token."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Collection
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quintet import ConfigError

from .errors import Refusal, respond

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_TOKEN = re.compile(r"[!-~]+")
_ORIGIN = re.compile(r"https?://[\w.\[\]:-]+", re.ASCII)
_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+?)\.?(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class OriginGuard:
    """Middleware that refuses other sites' pages, even one whose name points at this machine (DNS rebinding)."""

    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._app, self._hosts, self._origins = app, {*LOOPBACK, *hosts}, origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
            return
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (respond(scope, refusal) if refusal else self._app)(scope, receive, send_hardened)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = found[1] if (found := _AUTHORITY.fullmatch(host)) else ""
        if name not in self._hosts and not _is_own_address(name, scope):
            return Refusal("forbidden", f"The host {host!r} is not among this server's names. See --allow-host.")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._origins):
            return Refusal("forbidden", f"The origin {origin!r} may not call this server. See --allow-origin.")
        return None


class TokenGuard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._digest = app, _digest(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        if hmac.compare_digest(_digest(token.strip()), self._digest) and scheme.lower() == "bearer":
            await self._app(scope, receive, send)
        else:
            refusal = Refusal("unauthorized", "Send the server's token in a header: Authorization: Bearer TOKEN")
            await respond(scope, refusal)(scope, receive, send)


def checked_token(token: str) -> str:
    if not _TOKEN.fullmatch(token := token.strip()):
        raise ConfigError("The token must be one word of printable ASCII, such as `openssl rand -hex 32` prints.")
    return token


def checked_host(host: str) -> str:
    if not (found := _AUTHORITY.fullmatch(host.strip().lower())):
        raise ConfigError(f"An allowed host is one name, such as agents.example.org; not {host!r}.")
    return found[1]


def checked_origin(origin: str) -> str:
    if not _ORIGIN.fullmatch(plain := origin.strip().lower().removesuffix("/")):
        raise ConfigError(f"An allowed origin is a scheme and a host, such as https://app.example.org; not {origin!r}.")
    return plain


def _digest(token: str) -> bytes:
    """A token's hash. Hashes have one length, so the time of a comparison does not reveal the token's."""
    return hashlib.sha256(token.encode()).digest()


def _is_own_address(name: str, scope: Scope) -> bool:
    """Whether the name is the address that was connected to, as a probe's is. No DNS answer can change that."""
    with suppress(ValueError):
        return ipaddress.ip_address(name.strip("[]")) == ipaddress.ip_address((scope.get("server") or ("",))[0])
    return False
