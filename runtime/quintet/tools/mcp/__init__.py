"""Tools from MCP servers. The SDK takes seconds to import, so only client.py imports it."""

import importlib
from collections.abc import Mapping
from pathlib import Path

import trio
from attrs import frozen

from quintet_actors.ports.files import Notify
from quintet_actors.ports.tool import Tool

from ...util.mcp_servers import McpServer as McpServer
from ...util.mcp_servers import expanded
from ...util.processes import Processes


@frozen
class Served:
    tools: list[Tool]  # in the order of their names
    instructions: list[str]  # for the model


async def start_mcp(
    nursery: trio.Nursery, servers: Mapping[str, McpServer], root: Path | None, notify: Notify, processes: Processes
) -> Served:
    """Start checked servers side by side, and give their tools and instructions.

    The servers live until `nursery` is cancelled, and raise nothing into it. One that fails is told to `notify`.
    """
    client = await processes.in_thread(lambda: importlib.import_module(".client", __package__), abandon=True)
    links = [client.ServerLink(name, expanded(server, str(root or "")), notify) for name, server in servers.items()]
    for link in links:
        nursery.start_soon(link.serve, root, processes)
    tools = sorted([tool for link in links for tool in await link.tools()], key=lambda tool: tool.spec.name)
    return Served(tools, [link.instructions for link in links if link.instructions])
