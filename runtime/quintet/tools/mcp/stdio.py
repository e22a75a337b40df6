"""The SDK's stdio transport, on Quintet's own children.

The SDK's version leaves a server's children running when the server itself exits, and reads lines of any length.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

import anyio
import trio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from quintet_actors.errors import ToolError

from ...util.mcp_servers import McpServer
from ...util.processes import DRAIN_SECONDS, OutputBuffer, Processes, drain
from ...util.variables import passes_through

# What a program needs to start, and nothing that could hold a key.
INHERITED = (
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "USER",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
)
# Room for a few screenshots in one result.
MAX_MESSAGE_BYTES = 32 * 1024 * 1024
# How long a server has to leave by itself once its input ends, before it is signalled.
EXIT_SECONDS = 0.3


@asynccontextmanager
async def open_stdio(
    server: McpServer, root: Path | None, processes: Processes, errors: OutputBuffer
) -> AsyncIterator[tuple[Any, Any]]:
    """Run a server and give the SDK's two streams. However this is left, the server's whole tree has ended."""
    cwd, env = await processes.in_thread(lambda: _surroundings(server, root))
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    with to_client, incoming, outgoing, from_client:
        async with processes.open_tree(server.argv, cwd, env, stdin=True, split=True, fds=()) as tree:
            child = tree.child
            assert child.stdin
            assert child.stdout
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_write, from_client, child.stdin)
                    nursery.start_soon(_read, child.stdout, to_client)
                    nursery.start_soon(drain, child.stderr, errors)
                    nursery.start_soon(_close_on_exit, child, processes, to_client)
                    yield incoming, outgoing
                    nursery.cancel_scope.cancel()
            finally:
                with trio.move_on_after(EXIT_SECONDS, shield=True):
                    await processes.in_thread(child.wait, abandon=True)


def _surroundings(server: McpServer, root: Path | None) -> tuple[str, dict[str, str]]:
    """A server's folder and variables. It has no sandbox, so by default neither leads where the model can write."""
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    folders = filter(os.path.isabs, os.get_exec_path())
    env["PATH"] = os.pathsep.join(folder for folder in folders if not (root and passes_through(Path(folder), root)))
    home = Path(env.get("HOME") or "/")
    safe = home.is_dir() and not (root and passes_through(home, root))
    return server.cwd or str(home if safe else "/"), env | dict(server.env)


async def _close_on_exit(child: "Popen[bytes]", processes: Processes, messages: MemoryObjectSendStream[Any]) -> None:
    """End the server's messages when it exits, since its children may hold its output open."""
    await processes.in_thread(child.wait, abandon=True)
    await trio.sleep(DRAIN_SECONDS)
    messages.close()


async def _write(messages: MemoryObjectReceiveStream[SessionMessage], pipe: IO[bytes]) -> None:
    with pipe, messages, suppress(trio.BrokenResourceError):
        async with trio.lowlevel.FdStream(os.dup(pipe.fileno())) as stream:
            async for item in messages:
                await stream.send_all(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _read(pipe: IO[bytes], messages: MemoryObjectSendStream[SessionMessage]) -> None:
    pending = bytearray()
    with messages, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
        async with trio.lowlevel.FdStream(os.dup(pipe.fileno())) as stream:
            async for chunk in stream:
                pending += chunk
                if len(pending) > MAX_MESSAGE_BYTES:
                    raise ToolError(f"it sent a message of more than {MAX_MESSAGE_BYTES:,} bytes")
                if b"\n" in chunk:
                    *lines, pending = pending.split(b"\n")
                    for line in lines:
                        with suppress(ValueError):  # servers print banners and logs here too
                            message = jsonrpc_message_adapter.validate_json(line.decode(errors="replace"))
                            await messages.send(SessionMessage(message))
