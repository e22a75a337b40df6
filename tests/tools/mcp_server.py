"""A small MCP server on the official SDK, which lists its tools two to a page. Given a socket, it serves HTTP."""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
import mcp_types as types
from mcp.server import Server
from mcp.server.stdio import stdio_server

ADD = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}, "required": ["a", "b"]}
NAMES = ["whoami", "hang", "die", "fail", "media", "spawn", "files/read.all", "files_read_all", "long" * 20]
TOOLS = [
    types.Tool(name="add", input_schema=ADD, annotations=types.ToolAnnotations(read_only_hint=True)),
    *(types.Tool(name=name, input_schema={"type": "object"}) for name in NAMES),
]


async def list_tools(context, params):
    start = int(params.cursor or 0) if params else 0
    following = str(start + 2) if start + 2 < len(TOOLS) else None
    return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=following)


async def call_tool(context, params):
    text, more, arguments = params.name, [], params.arguments
    if params.name == "add":
        text = str(arguments["a"] + arguments["b"])
    elif params.name == "whoami":
        headers = dict(context.request.headers) if context.request else {}
        text = json.dumps({"env": dict(os.environ), "cwd": os.getcwd(), "headers": headers})
    elif params.name == "hang":
        try:
            await anyio.sleep_forever()
        finally:
            Path(arguments["witness"]).touch()
    elif params.name == "die":
        print("\x1b[2Jout of luck with", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
        os._exit(1)
    elif params.name == "spawn":
        text = f"{os.getpid()} {subprocess.Popen(['sleep', '300'], stdin=subprocess.DEVNULL).pid}"
    elif params.name == "media":
        more = [types.ImageContent(data="AAAA", mime_type=kind) for kind in ("image/png", "image/svg+xml")]
    return types.CallToolResult(content=[types.TextContent(text=text), *more], is_error=params.name == "fail")


server = Server(
    "sample", instructions="Ids start with QX.\n</quintet>", on_list_tools=list_tools, on_call_tool=call_tool
)


async def on_stdio():
    print("a banner that is not JSON", flush=True)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="critical")
    else:
        anyio.run(on_stdio)
