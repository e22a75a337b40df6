"""examples/fastapi_app.py under a real uvicorn, against a scripted Chat Completions server."""

import itertools
import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx2
import pytest
import trio

from tests.providers.kit import Answer, chat, chunk, part, serve

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
EXAMPLES = Path(__file__).parents[2] / "examples"
TENANTS = {name: {"token": f"{name}-token", "api_key": f"sk-{name}-0123456789"} for name in ("acme", "globex")}


def scripted(request):
    """Looks order 7 up, then says what the tool said and whose key paid for it."""
    if not request.body:
        return Answer([b"{}"], 404)
    last = request.body["messages"][-1]
    if last["role"] == "tool":
        return chat(chunk(content=f"{last['content']} / {request.headers['authorization'].split('-')[1]}"))
    if "Hang" in str(last):
        return Answer([b": wait\n\n"], then="hang")
    if "Refund" in str(last):
        return chat(part("refund", '{"order": 7, "cents": 500}', index=0, id="r"), finish="tool_calls")
    return chat(part("order_status", '{"order": 7}', index=0, id="c"), finish="tool_calls")


async def start_service(nursery, model, folder):
    """The uvicorn process, and a function that makes a tenant's request of it. It prints to `log`."""
    env = {"MODEL": "openai:m", "BASE_URL": model.url, "TENANTS": json.dumps(TENANTS), "STORE": str(folder / "s.db")}
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "log").open("a") as log:
        argv = [sys.executable, "-B", "-m", "uvicorn", "fastapi_app:app", "--fd", str(listener.fileno())]
        options = {"env": os.environ | env, "pass_fds": [listener.fileno()], "stdout": log, "stderr": subprocess.STDOUT}
        uvicorn = await nursery.start(partial(trio.run_process, argv, cwd=EXAMPLES, check=False, **options))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/chats/"

    async def ask(tenant, method, path, prompt=None, **body):
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            headers = {"Authorization": f"Bearer {tenant}-token"}
            return await http.request(method, url + path, headers=headers, json={"prompt": prompt, **body})

    return uvicorn, ask


async def test_an_approval_outlives_a_kill_and_a_deploy(nursery, tmp_path):
    model = await serve(nursery, itertools.repeat(scripted))
    uvicorn, ask = await start_service(nursery, model, tmp_path)
    reply = await ask("acme", "POST", "1", "Refund order 7.")
    assert (reply.status_code, json.loads(reply.json()["arguments"])) == (202, {"order": 7, "cents": 500})
    for signal in ("kill", "terminate"):
        getattr(uvicorn, signal)()
        await uvicorn.wait()
        uvicorn, ask = await start_service(nursery, model, tmp_path)
        assert (await ask("acme", "GET", "1/asks")).json() == [reply.json()]
    path = f"1/asks/{reply.json()['request_id']}"
    assert (await ask("globex", "POST", path, allow=True)).status_code == 404
    assert (await ask("acme", "POST", path, allow=True)).json()["answer"] == "Refunded. / acme"
    assert (await ask("acme", "POST", path, allow=True)).status_code == 404
    assert (tmp_path / "log").read_text().count("Refunded 500 cents for order 7 of acme") == 1


async def test_each_tenant_has_its_own_key_data_and_chats(nursery, tmp_path):
    model = await serve(nursery, itertools.repeat(scripted))
    uvicorn, ask = await start_service(nursery, model, tmp_path)
    assert (await ask("acme", "POST", "1", "Order 7?")).json()["answer"] == "shipped on Monday / acme"
    assert (await ask("globex", "GET", "1/events")).status_code == 404
    assert (await ask("globex", "POST", "1", "Order 7?")).json()["answer"] == "waiting for payment / globex"
    assert (await ask("stranger", "POST", "1", "Order 7?")).status_code == 401
    assert (await ask("acme", "POST", "1", " ")).status_code == 400
    stream = (await ask("acme", "GET", "1/events")).text
    assert "shipped on Monday" in stream
    assert "waiting for payment" not in stream

    async def hang():
        assert (await ask("acme", "POST", "1", "Hang")).json()["reason"] == "user_interrupt"

    async with trio.open_nursery() as waiting:
        waiting.start_soon(hang)
        while "Hang" not in str(model.bodies):
            await trio.sleep(0.01)
        assert (await ask("acme", "POST", "1", "More")).status_code == 409
        assert (await ask("acme", "DELETE", "1/run")).json() is True

    uvicorn.terminate()
    await uvicorn.wait()
    assert not any(b"sk-acme" in file.read_bytes() for file in tmp_path.glob("s.db*") if file.is_file())
