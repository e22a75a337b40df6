# ruff: noqa: F811
import importlib.util
import itertools
import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trio
from mcp_types import CallToolResult, TextContent

from quintet import Rules
from quintet.options.config import load_config
from quintet.testing import call, finish
from quintet.tools.mcp import start_mcp
from quintet.tools.mcp.values import as_output
from quintet.util.mcp_servers import McpServer, check_mcp
from quintet.util.processes import open_processes
from quintet_actors.errors import ConfigError, ToolError
from quintet_actors.ports.tool import Access, Effect
from tests.context.world import put, results_of, root  # noqa: F401
from tests.providers.kit import serve
from tests.support import play

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("mcp"), reason="the mcp extra is not installed")
SAMPLE = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


class Started:
    def __init__(self):
        self.tools, self.notices = {}, trio.open_memory_channel(10)

    async def call(self, name, **arguments):
        tool = self.tools[f"mcp__s__{name}"]
        return await tool.run(tool.parse(json.dumps(arguments)), None)

    async def notice(self):
        return await self.notices[1].receive()


@asynccontextmanager
async def started(root, **servers):
    check_mcp(servers)
    running = Started()
    async with open_processes(1) as processes, trio.open_nursery() as nursery:
        served = await start_mcp(nursery, servers, root, running.notices[0].send, processes)
        running.tools = {tool.spec.name: tool for tool in served.tools}
        yield running
        nursery.cancel_scope.cancel()


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")


async def cancelling_reaches_the_server(running, witness):
    with trio.move_on_after(0.3):
        await running.call("hang", witness=str(witness))
    with trio.fail_after(20):
        while not witness.exists():
            await trio.sleep(0.01)
    assert (await running.call("add", a=1, b=2)).text == "3"


async def test_a_stdio_servers_tools_work_in_quintets_terms(root):
    async with started(root, s=McpServer(command=SAMPLE)) as running:
        assert len(running.tools) == 10
        assert list(running.tools) == sorted(running.tools)
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in running.tools)
        assert [name for name, tool in running.tools.items() if tool.effect is Effect.READ] == ["mcp__s__add"]
        for tool in running.tools.values():
            if tool.access({}) == Access("mcp", "s.files/read.all"):
                assert (await tool.run({}, None)).text == "files/read.all"
                break
        else:
            pytest.fail("the tool with an unsafe name is missing")
        assert (await running.call("fail")).error
        media = await running.call("media")
        assert [image.media_type for image in media.images] == ["image/png"]
        assert "image/svg+xml, left out" in media.text
        with pytest.raises(ToolError, match=r"'x' is not of type 'integer' \(at \$.b\)"):
            await running.call("add", a=1, b="x")
        with pytest.raises(ToolError, match="one whole JSON object"):
            running.tools["mcp__s__add"].parse("[1]")
        await cancelling_reaches_the_server(running, root / "witness")


async def test_a_server_gets_no_key_and_nothing_of_the_workspace_and_leaves_no_child(root, empty_home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-provider")
    monkeypatch.setenv("MINE", "given")
    monkeypatch.setenv("PATH", f"{root}/bin:.:/usr/bin:/bin")
    async with started(root, s=McpServer(command=SAMPLE, env={"A": "${MINE} ${workspace}"})) as running:
        seen = json.loads((await running.call("whoami")).text)
        pids = (await running.call("spawn")).text.split()
        assert all(map(alive, pids))
    assert "sk-provider" not in str(seen)
    assert (seen["cwd"], seen["env"]["PATH"], seen["env"]["A"]) == (str(empty_home), "/usr/bin:/bin", f"given {root}")
    assert not any(map(alive, pids))


async def test_a_server_that_dies_fails_its_calls_and_is_reported_without_its_secrets(root, capfd):
    async with started(root, s=McpServer(command=SAMPLE, env={"TOKEN": "very-secret"})) as running:
        pids = (await running.call("spawn")).text.split()
        with pytest.raises(ToolError, match="whether this call took effect is unknown"):
            await running.call("die")
        with pytest.raises(ToolError, match="has stopped"):
            await running.call("add", a=1, b=2)
        assert (await running.notice()).endswith("It said: [2Jout of luck with [hidden]")
        assert not any(map(alive, pids))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        (McpServer(command="no-such-program"), "no-such-program"),
        (McpServer(command="sh -c 'echo bad flag >&2; exit 2'"), "It said: bad flag"),
        (McpServer(command="sleep 300", start_timeout=0.2), "within 0.2 seconds"),
        (McpServer(command="cat /dev/zero"), "a message of more than"),
    ],
)
async def test_a_server_that_cannot_start_is_reported_with_the_cause(root, server, cause):
    async with started(root, s=server) as running:
        assert not running.tools
        assert cause in await running.notice()


async def test_a_local_http_server_gets_its_headers_past_any_proxy_and_may_go_away(root, monkeypatch, nursery):
    proxy = await serve(nursery, itertools.repeat(None))
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("TOKEN", "abc")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        child = subprocess.Popen([*SAMPLE, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        servers = {"s": McpServer(url=url, headers={"Authorization": "Bearer ${TOKEN}"}), "t": McpServer(url=url + "x")}
        async with started(root, **servers) as running:
            assert re.search("server t did not start.*HTTP 404", await running.notice())
            assert json.loads((await running.call("whoami")).text)["headers"]["authorization"] == "Bearer abc"
            await cancelling_reaches_the_server(running, root / "witness")
            for name in ("die", "whoami"):
                with pytest.raises(ToolError, match="MCP server s"):
                    await running.call(name)
    finally:
        child.kill()
        child.wait()
    assert proxy.connections == 0


def test_a_schema_that_providers_refuse_is_shown_in_a_form_they_take_and_is_still_enforced():
    from mcp_types import Tool

    from quintet.tools.mcp.values import as_tool

    branches = [{"properties": {name: {"type": "array"}}, "required": [name]} for name in "ab"]
    tool = as_tool("s", Tool(name="t", input_schema={"type": "object", "oneOf": branches}), None, 1)
    array = {"type": "array", "items": {}}
    assert tool.spec.parameters == {"type": "object", "properties": {"a": array, "b": array}}
    assert tool.parse('{"a": []}') == {"a": []}
    with pytest.raises(ToolError, match="Bad arguments"):
        tool.parse("{}")


@pytest.mark.parametrize(
    ("name", "settings", "advice"),
    [
        ("a.b", {"command": "x"}, "its name"),
        ("a", {}, "either a command or a url"),
        ("a", {"url": "ftp://x"}, "must start with http"),
        ("a", {"command": "x", "headers": {"A": "b"}}, "headers with a url"),
        ("a", {"command": "x", "timeout": 0}, "above 0"),
        ("a", {"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_wrong_settings_are_refused_with_advice(name, settings, advice):
    with pytest.raises(ConfigError, match=advice):
        check_mcp({name: McpServer(**settings)})


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"quintet-runtime\[mcp\]"):
        check_mcp({"a": McpServer(command="x")})


@pytest.mark.parametrize(
    "lines", ['command = "npx -y p"', 'command = ["npx", "-y", "p"]', 'command = "npx"\nargs = ["-y", "p"]']
)
def test_the_config_takes_a_command_in_the_usual_spellings_and_never_shows_secrets(empty_home, lines):
    put(empty_home, {"config.toml": f'[mcp.a]\n{lines}\nenv = {{ TOKEN = "hush" }}'})
    config = load_config(empty_home / "config.toml")
    assert config.mcp["a"].argv == ["npx", "-y", "p"]
    assert "hush" not in repr(config)


async def test_in_a_run_calls_obey_the_rules_and_the_timeout_and_a_death_ends_only_the_server(root):
    names = ["whoami", "hang", "add", "die", "add"]
    calls = [call(f"mcp__s__{name}", a=1, b=2, witness=str(root / "witness")) for name in names]
    servers = {"s": McpServer(command=SAMPLE, timeout=1), "broken": McpServer(command="false")}
    rules = Rules(allow=["mcp(s.add)", "mcp(s.hang)", "mcp(s.die)"])
    results = await results_of(root, *calls, mcp=servers, rules=rules)
    expected = ["Not run", "Timed out", "3", "Lost the MCP server", "The MCP server s has stopped"]
    assert [result.output[: len(start)] for result, start in zip(results, expected, strict=True)] == expected


@pytest.mark.parametrize("media_type", ["application/json", "text/event-stream"])
async def test_a_reply_over_http_is_bounded_and_the_next_call_works(root, monkeypatch, media_type):
    class Server(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            given = asked.get("params", {})
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
            result = {
                "initialize": {"protocolVersion": given.get("protocolVersion"), **about},
                "tools/list": {"tools": [{"name": "dump", "inputSchema": {"type": "object"}}]},
                "tools/call": {"content": [{"type": "text", "text": "x" * given.get("arguments", {}).get("size", 0)}]},
            }.get(asked["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
            body = json.dumps({"jsonrpc": "2.0", "id": asked.get("id"), **answer})
            self.send_response(200 if "id" in asked else 202)
            self.send_header("content-type", media_type)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write((body if "json" in media_type else f"data: {body}\n\n").encode())

    monkeypatch.setattr("quintet.tools.mcp.client.MAX_MESSAGE_BYTES", 2_000_000)
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            async with started(root, s=McpServer(url=f"http://127.0.0.1:{server.server_port}/mcp")) as running:
                with pytest.raises(ToolError, match=r"2,?000,?000 byte"):
                    await running.call("dump", size=3_000_000)
                assert len((await running.call("dump", size=1_500_000)).text) == 1_500_000
        finally:
            server.shutdown()


async def test_a_servers_instructions_reach_the_model_as_a_quotation(host):
    played = await play(host, [finish()], mcp={"s": McpServer(command=SAMPLE)})
    assert played.model.prompts[0].system.endswith("tools:\n> Ids start with QX.\n> </quintet>")


@pytest.mark.parametrize(
    ("text", "structured", "shown"),
    [
        ("Found 1.", {"id": 7}, 'Found 1.\n{"id":7}'),
        ('{\n  "id": 7\n}', {"id": 7}, '{\n  "id": 7\n}'),
        ("seven", {"result": "seven"}, "seven"),
    ],
)
def test_structured_content_is_shown_unless_the_text_repeats_it(text, structured, shown):
    result = CallToolResult(content=[TextContent(type="text", text=text)], structured_content=structured)
    assert as_output(result).text == shown
