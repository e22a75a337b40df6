"""One MCP server's life in a run. Importing this is slow: do it in a thread."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpcore2  # noqa: F401  (httpx2 would import it on the Trio thread)
import httpx2
import mcp_types
import trio
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from quintet_actors.errors import ToolError, describe
from quintet_actors.ports.files import Notify
from quintet_actors.ports.tool import Tool, ToolContext, ToolOutput

from ...util.mcp_servers import McpServer
from ...util.processes import OutputBuffer, Processes
from ...util.threads import in_thread
from .stdio import MAX_MESSAGE_BYTES, open_stdio
from .values import as_instructions, as_output, as_tool

# A list that never ends must not hold up the run. Providers refuse far fewer tools than these pages hold.
MAX_PAGES = 100
# Of standard error, to explain a failure.
KEPT_ERROR_BYTES, SHOWN_ERROR_CHARACTERS = 8192, 400
# A proxy cannot reach this machine's own servers, and must not see their headers.
_DIRECT = dict.fromkeys(f"all://{host}" for host in ("localhost", "127.0.0.1", "[::1]"))

# With no handler, Python would print the SDK's log, which quotes servers, over the terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


class ServerLink:
    """The connection to one server. When it breaks, that server's tools fail and nothing else does."""

    def __init__(self, name: str, server: McpServer, notify: Notify) -> None:
        self._name, self._server, self._notify = name, server, notify
        self._errors = OutputBuffer(KEPT_ERROR_BYTES)
        self._tools: list[Tool] = []
        self.instructions = ""
        self._client: Client | None = None
        self._settled, self._broken = trio.Event(), trio.Event()

    async def tools(self) -> list[Tool]:
        """Wait until the server has started, or has failed to."""
        await self._settled.wait()
        return self._tools

    async def serve(self, root: Path | None, processes: Processes) -> None:
        """Keep the connection until it breaks or this is cancelled. Raises nothing else."""
        cause = f"it did not answer within {self._server.start_timeout:g} seconds"
        try:
            with trio.move_on_after(self._server.start_timeout) as starting:
                transport = self._transport(root, processes)
                async with Client(transport, cache=None, validate_tool_results=False) as client:
                    self._tools = [self._tool(listed) for listed in await _list_tools(client)]
                    self.instructions = as_instructions(self._name, self._server.redact(client.instructions or ""))
                    self._client, starting.deadline, cause = client, float("inf"), "the connection closed"
                    self._settled.set()
                    await self._broken.wait()
        except* Exception as errors:
            cause = describe(errors)
        finally:
            self._client = None
        await self._report(cause)
        self._settled.set()

    async def _report(self, cause: str) -> None:
        what = "stopped" if self._settled.is_set() else "did not start"
        said = _one_line(self._server.redact(self._errors.take().decode(errors="replace")))[-SHOWN_ERROR_CHARACTERS:]
        cause = _one_line(self._server.redact(cause))[:SHOWN_ERROR_CHARACTERS]
        message = f"The MCP server {self._name} {what} ({cause}), so the run goes on without its tools."
        await self._notify(f"{message} It said: {said}" if said else message)

    def _transport(self, root: Path | None, processes: Processes) -> Any:
        server, errors = self._server, self._errors
        return _open_http(server.url, server, errors) if server.url else open_stdio(server, root, processes, errors)

    def _tool(self, listed: mcp_types.Tool) -> Tool:
        return as_tool(self._name, listed, partial(self._call, listed.name), self._server.timeout)

    async def _call(self, name: str, arguments: dict[str, Any], _: ToolContext) -> ToolOutput:
        """Call one of the server's tools. Cancellation tells the server to stop working on it."""
        if self._client is None or self._broken.is_set():
            raise ToolError(f"The MCP server {self._name} has stopped. Go on without its tools.")
        try:
            return as_output(await self._client.call_tool(name, arguments))
        except ConnectionClosedError:
            if not self._server.url:  # over HTTP the next request may well get through
                self._broken.set()
            raise ToolError(f"Lost the MCP server {self._name}; whether this call took effect is unknown.") from None
        except Exception as error:
            raise ToolError(f"The MCP server {self._name} failed: {self._server.redact(describe(error))}") from None


@asynccontextmanager
async def _open_http(url: str, server: McpServer, errors: OutputBuffer) -> AsyncIterator[Any]:
    async def note_refusal(response: httpx2.Response) -> None:
        if response.is_error:  # the SDK's own error leaves the status out
            errors.take()
            errors.add(f"HTTP {response.status_code} {response.reason_phrase}".encode())

    # Cancel scopes bound the start and every call. Making a client reads the certificate store.
    headers, hooks = {**server.headers, "accept-encoding": "identity"}, {"response": [note_refusal, _bound]}
    http = await in_thread(lambda: httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks, mounts=_DIRECT))
    async with (
        http,
        streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams,
    ):
        yield streams


async def _bound(response: httpx2.Response) -> None:
    """Limit the size of a response. The SDK bounds each event of a stream, but would read any other body whole."""
    streamed = response.is_success and response.headers.get("content-type", "").startswith("text/event-stream")
    if not streamed and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _BoundedBody(response.stream, response.headers.get("content-encoding", "identity"))


class _BoundedBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.AsyncByteStream, encoding: str) -> None:
        self._body, self._encoding = body, encoding

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if self._encoding.lower() != "identity":  # it could grow a thousandfold
                raise httpx2.StreamError("the reply is compressed, though a plain one was asked for")
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.StreamError(f"the reply has more than {MAX_MESSAGE_BYTES:,} bytes. Ask for less")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()


async def _list_tools(client: Client) -> list[mcp_types.Tool]:
    found: dict[str, mcp_types.Tool] = {}
    cursor = None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        found |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return list(found.values())
    raise ToolError(f"its list of tools has more than {MAX_PAGES} pages")


def _one_line(text: str) -> str:
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())
