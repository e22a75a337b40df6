import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.routing import Mount

import quintet
from quintet import aio
from quintet.frontends.server import launch_elsewhere, open_app
from quintet.testing import ScriptedModel, call, finish
from tests.aio.kit import on_asyncio
from tests.server.kit import TOKEN, Api, client_of, listening
from tests.support import fix


async def test_the_app_works_under_a_prefix(host, workspace):
    async with (
        open_app(host, root=workspace, token=TOKEN, model=ScriptedModel([finish()])) as app,
        listening(Starlette(routes=[Mount("/agents", app)]), "/agents") as api,
    ):
        assert (await api.run(await api.session(".")))["reason"] == "completed"
        assert (await api.get("/openapi.json"))["servers"] == [{"url": "/agents"}]
        assert (await api.http.get("/console/main.js")).headers["content-type"].startswith("text/javascript")
        await api.refused(404, "GET", "/nothing")


@on_asyncio
async def test_the_app_works_in_fastapi_under_uvicorn(workspace, tmp_path):
    loop = asyncio.get_running_loop()

    @quintet.tool(read_only=True)
    async def which_loop() -> str:
        """Say where tools run."""
        return "the caller's" if asyncio.get_running_loop() is loop else "another"

    model = ScriptedModel([call("which_loop"), fix(), call("ask_user", question="Good?"), finish()])
    options = {"model": model, "tools": [which_loop], "rules": quintet.Rules(ask=["write(**)"]), "yes": True}

    @asynccontextmanager
    async def lifespan(outer):
        async with (
            aio.open_host(tmp_path / "store.db") as host,
            open_app(host, root=tmp_path, token=TOKEN, **options) as app,
        ):
            outer.mount("/agents", app)
            yield

    server = uvicorn.Server(uvicorn.Config(FastAPI(lifespan=lifespan), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        async with client_of(f"http://127.0.0.1:{listener.getsockname()[1]}/agents") as http:
            api = Api(http)
            session = await api.session()
            await api.post(f"{session}/runs", prompt="Fix it.")
            ask = (await api.until(session, "question_asked"))[-1]["payload"]
            await api.post(f"{session}/answer", request_id=ask["request_id"], text="Yes.")
            assert (await api.until(session))[-1]["payload"]["changed_files"] == ["calc.py"]
            assert "the caller's" in model.seen()
            assert "quintet_runs_started_total 1.0" in (await http.get("/metrics")).text
            async with http.stream("GET", f"{session}/events") as following:
                server.should_exit = True
                assert b"stop_reason_decided" in await following.aread()
        await serving


async def test_runs_can_be_left_to_workers(served, host, tmp_path):
    tickets = []

    async def dispatch(ticket):
        tickets.append(ticket)

    async with served(launcher=launch_elsewhere(host, dispatch, max_queued=1)) as api:
        session = await api.session()
        started = await api.post(f"{session}/runs", prompt="Ask me.")
        assert (await api.get(session))["status"] == "queued"
        await api.refused(429, "POST", f"{await api.session()}/runs", {"prompt": "One more."})
        async with quintet.open_host(tmp_path / "store.db") as worker:
            model = ScriptedModel([call("ask_user", question="Good?"), finish()])
            await (await worker.open_session(tickets[0].session_id, model=model)).recover(run_id=tickets[0].run_id)
            ask = (await api.until(session, "question_asked"))[-1]["payload"]
            await api.post(f"{session}/answer", request_id=ask["request_id"], text="Yes.")
            result = (await api.until(session))[-1]["payload"]
        assert (result["run_id"], result["reason"]) == (started["run_id"], "completed")
