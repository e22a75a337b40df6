"""Tools from MCP servers. The SDK takes seconds to import, so only client.py imports it."""

import importlib
from collections.abc import Mapping
from pathlib import Path

import trio

from quintet_actors.ports.environment import Notify
from quintet_actors.ports.tool import Tool

from ...util.mcp_servers import McpServer as McpServer
from ...util.mcp_servers import expanded
from ...util.processes import Processes


async def start_mcp(
    nursery: trio.Nursery, servers: Mapping[str, McpServer], root: Path | None, notify: Notify, processes: Processes
) -> list[Tool]:
    """Start checked servers side by side, and give their tools in the order of their names.

    The servers live until `nursery` is cancelled, and raise nothing into it. One that fails is told to `notify`.
    """
    if not servers:
        return []
    client = await processes.in_thread(lambda: importlib.import_module(".client", __package__), abandon=True)
    links = [client.Link(name, expanded(server, str(root or "")), notify) for name, server in servers.items()]
    for link in links:
        nursery.start_soon(link.serve, root, processes)
    return sorted([tool for link in links for tool in await link.tools()], key=lambda tool: tool.spec.name)
