"""`web_fetch`: one page as text, from a host that the permission rules have judged."""

import socket
import ssl
from contextlib import aclosing
from functools import cache
from typing import TYPE_CHECKING, Annotated

import msgspec
import trio
from attrs import frozen

from quintet_actors.errors import ToolError
from quintet_actors.ports.tool import Effect, Guard, ToolContext

from ...util.threads import in_thread
from ..define import define
from .address import Target, is_public, parse_url
from .text import is_text, page_text

if TYPE_CHECKING:
    import httpx2

# After decompression. Nearly every page is far smaller, and this much HTML takes a second or two to parse.
MAX_BYTES = 3 * 1024 * 1024
# For all requests of one call together; time spent waiting for a person is not counted.
MAX_SECONDS = 30
# So that one dead address, often an IPv6 one, leaves time for the next.
CONNECT_SECONDS = 5
MAX_REDIRECTS = 10
# About 5,000 tokens a call.
PAGE_CHARACTERS = 20_000

_HEADERS = {"User-Agent": "Quintet", "Accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5"}


@frozen(kw_only=True)
class Page:
    status: int
    media_type: str
    encoding: str
    body: bytes
    cut: bool


@define(Effect.READ, lambda arguments: parse_url(arguments.url).access)
async def web_fetch(url: str, offset: Annotated[int, msgspec.Meta(ge=0)] = 0, *, context: ToolContext) -> str:
    """Fetch an http(s) URL as text. `offset` skips characters."""
    target, page = await _follow(parse_url(url), context)
    text = await in_thread(lambda: page_text(page.body, page.media_type, page.encoding, target.url))
    if page.cut:
        text += f"\n[... truncated: only the first {MAX_BYTES:,} bytes were fetched ...]"
    if page.status >= 300:
        raise ToolError(f"{target.url} answered with HTTP status {page.status}.\n\n{text[:1000]}".strip())
    return f"{target.url}\n\n{_window(text, offset)}"


def _window(text: str, offset: int) -> str:
    if offset >= len(text):
        return f"[The page has {len(text):,} characters of text.]"
    end = offset + PAGE_CHARACTERS
    more = f"\n[... {len(text) - end:,} more characters; go on with offset={end} ...]" if end < len(text) else ""
    return text[offset:end] + more


async def _follow(target: Target, context: ToolContext) -> tuple[Target, Page]:
    tls = await in_thread(_tls)
    seconds_left: float = MAX_SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        with trio.move_on_after(seconds_left) as scope:
            answer = await _get(target, await _resolve(target, context.guard), tls)
        if scope.cancelled_caught:
            raise ToolError(f"{target.url} did not answer in full within {MAX_SECONDS} seconds.")
        if isinstance(answer, Page):
            return target, answer
        seconds_left = max(0, scope.deadline - trio.current_time())
        previous, target = target, parse_url(answer, base=target.url)
        if target.access != previous.access:
            await context.permit(target.access)
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects, at {target.url}.")


@cache
def _tls() -> ssl.SSLContext:
    """The TLS context. This is called in a thread, so it does the slow imports too."""
    import httpcore2  # noqa: F401
    import httpx2

    return httpx2.create_ssl_context()


async def _resolve(target: Target, guard: Guard) -> list[str]:
    """The addresses that may be connected to. The name is looked up only here, so it cannot change its answer."""
    try:
        found = await trio.socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"Cannot find the host {target.host}: {error}") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not all(map(is_public, addresses)) and not guard.explicitly_allows(target.access):
        rule = f"web({target.access.target})"
        raise ToolError(f"{target.host} is not a public address. Only the user can allow it, with the rule {rule}.")
    return addresses


async def _get(target: Target, addresses: list[str], tls: ssl.SSLContext) -> Page | str:
    """The page, or the location that it redirects to."""
    import httpx2

    # A bare transport: it follows no redirect, keeps no cookie, and uses no proxy, which would resolve the name again.
    async with httpx2.AsyncHTTPTransport(verify=tls) as transport:
        for address in addresses:
            try:
                return await _read(await transport.handle_async_request(_request(target, address)), target)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                failure: Exception = error
            except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
                failure = error
                break
    raise ToolError(f"Cannot fetch {target.url}: {_cause(failure)}")


def _cause(error: BaseException) -> str:
    """The first words in a chain of errors. Under Trio, a failed handshake is wrapped in errors that have none."""
    while not str(error) and (inner := error.__cause__ or error.__context__):
        error = inner
    return str(error) or type(error).__name__


def _request(target: Target, address: str) -> "httpx2.Request":
    import httpx2

    url = httpx2.URL(scheme=target.scheme, host=address, port=target.port, raw_path=target.path.encode())
    extensions = {"sni_hostname": target.host, "timeout": {"connect": CONNECT_SECONDS}}
    headers = _HEADERS | {"Host": target.authority, "Accept-Encoding": "gzip"}
    return httpx2.Request("GET", url, headers=headers, extensions=extensions)


async def _read(response: "httpx2.Response", target: Target) -> Page | str:
    if response.has_redirect_location:
        return response.headers["location"]
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not is_text(media_type):
        raise ToolError(f"{target.url} is {media_type} (HTTP status {response.status_code}), not text.")
    body = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:  # the decoders give at most a megabyte at a time
            body += chunk
            if len(body) > MAX_BYTES:
                break
    return Page(
        status=response.status_code,
        media_type=media_type,
        encoding=response.encoding or "utf-8",
        body=bytes(body[:MAX_BYTES]),
        cut=len(body) > MAX_BYTES,
    )
