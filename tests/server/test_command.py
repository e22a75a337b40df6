"""`quintet serve` as a process, against a scripted Chat Completions server on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import pytest
import trio
from starlette.requests import Request
from starlette.responses import Response

import quintet
from quintet.testing import ScriptedModel
from tests.server.kit import TOKEN, Api, client_of, listening

COMMAND = [sys.executable, "-m", "quintet.frontends.cli", "serve"]


class ChatServer:
    """Edits calc.py until that has worked, then finishes."""

    def __init__(self, workspace):
        self.file = workspace / "calc.py"

    async def __call__(self, scope, receive, send):
        await Request(scope, receive).body()
        edit = ("edit_file", {"path": "calc.py", "old": "a - b", "new": "a + b"})
        name, arguments = ("finish", {"summary": "Done."}) if "a + b" in self.file.read_text() else edit
        call = {"index": 0, "id": name, "function": {"name": name, "arguments": json.dumps(arguments)}}
        chunk = {"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}
        body = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        await Response(body, media_type="text/event-stream")(scope, receive, send)


@pytest.fixture
async def command(tmp_path, workspace):
    """`async with command() as (process, api, printed)`. Writes ask first."""

    @asynccontextmanager
    async def start(*more, token=TOKEN):
        argv = [*COMMAND, "--port=0", f"--root={tmp_path}", f"--store={tmp_path}/store.db", "--ask=write(**)", *more]
        argv += ["--model=openai:gpt-4o", f"--base-url={chat.url}/v1"]
        env = os.environ | {"QUINTET_TOKEN": token}
        with (tmp_path / "log").open("ab") as log:
            process = await trio.lowlevel.open_process(argv, stdout=subprocess.PIPE, stderr=log, env=env)
        try:
            printed = ""
            while not re.search(r"Console: .*\n", printed):
                printed += (await process.stdout.receive_some()).decode() or pytest.fail((tmp_path / "log").read_text())
            headers = {"Authorization": f"Bearer {token or printed.split('#token=')[1].strip()}"}
            async with client_of(re.search(r"http://\S+", printed)[0], headers) as http:
                yield process, Api(http), printed
        finally:
            process.kill()
            with trio.CancelScope(shield=True):
                await process.wait()
                await process.stdout.aclose()

    async with listening(ChatServer(workspace)) as chat:
        yield start


async def waiting_session(api):
    session = await api.session()
    await api.post(f"{session}/runs", prompt="Fix add().")
    return session, (await api.until(session, "permission_requested"))[-1]["seq"]


async def allow_and_finish(api, session, after):
    ask = (await api.until(session, "permission_requested", after))[-1]
    await api.post(f"{session}/answer", request_id=ask["payload"]["request_id"], allow=True)
    return (await api.until(session, after=ask["seq"]))[-1]["payload"]


async def test_a_restart_picks_up_a_run_that_a_crash_cut_off(command, workspace, tmp_path):
    async with command(token="") as (_, api, printed):
        assert printed.startswith("Quintet is serving on http://127.0.0.1:")
        made = re.search(r"Token: (\S{40,})", printed)[1]
        session, seq = await waiting_session(api)
    async with command() as (_, api, printed):
        assert (await allow_and_finish(api, session, seq))["changed_files"] == ["calc.py"]
        assert TOKEN not in printed
    assert not re.search(f"{re.escape(made)}|{TOKEN}", (tmp_path / "log").read_text())


async def test_sigterm_suspends_runs_and_a_restart_picks_up_only_the_servers_own(command, workspace, tmp_path):
    async with quintet.open_host(tmp_path / "store.db") as host:
        own = await host.create_session(workspace, model=ScriptedModel(lambda _: trio.sleep_forever()))
        await own.start("The user's own run, which its closing host suspends.")
    async with command() as (process, api, _):
        session, seq = await waiting_session(api)
        async with api.http.stream("GET", f"{session}/events?after={seq}") as stream:
            process.send_signal(signal.SIGTERM)
            assert b'"reason":"user_interrupt"' in await stream.aread()
        assert await process.wait() == 0
    async with command() as (_, api, _), quintet.open_host(tmp_path / "store.db") as host:
        assert (await allow_and_finish(api, session, seq))["changed_files"] == ["calc.py"]
        assert [info.id for info in await host.list_sessions(status="suspended")] == [own.id]
    assert "Traceback" not in (tmp_path / "log").read_text()


async def test_a_reader_that_has_stalled_does_not_hold_up_shutdown(command):
    async with command() as (process, api, _):
        session, _ = await waiting_session(api)
        for _ in range(8):
            await api.post(f"{session}/steer", text="x" * 1_000_000)
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.connect(("127.0.0.1", httpx2.URL(api.url).port))
            head = f"Host: localhost\r\nAuthorization: Bearer {TOKEN}"
            stalled.sendall(f"GET {session}/events HTTP/1.1\r\n{head}\r\n\r\n".encode())
            await trio.lowlevel.wait_readable(stalled)
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [("--root=missing --model=ollama:a", "root missing"), ("", "No model"), ("--port={taken}", "Cannot listen")],
)
def test_a_wrong_option_is_one_line(tmp_path, words, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        argv = [*COMMAND, "--port=0", *words.format(taken=taken.getsockname()[1]).split()]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
