"""The app on a real loopback socket, with a client that holds its token."""

import json
from contextlib import asynccontextmanager

import httpx2
import trio
from attrs import define

from quintet.frontends import server
from quintet.testing import ScriptedModel

TOKEN = "a-token-for-tests"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def client_of(url, headers=AUTHORIZED):
    return httpx2.AsyncClient(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)


async def frames(response):
    """Each server-sent event, as a dict of its fields. A comment's name is empty."""
    fields = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.removeprefix(" ")
        elif fields:
            yield fields
            fields = {}


@define
class Api:
    http: httpx2.AsyncClient

    @property
    def url(self):
        return str(self.http.base_url).rstrip("/")

    async def call(self, method, path, body=None, *, expect=None):
        response = await self.http.request(method, path, json=body)
        assert response.status_code == expect if expect else response.is_success, response.text
        return response.json() if response.content else None

    async def get(self, path):
        return await self.call("GET", path)

    async def post(self, path, **body):
        return await self.call("POST", path, body)

    async def refused(self, status, method, path, body=None):
        return (await self.call(method, path, body, expect=status))["error"]["message"]

    async def session(self, workspace="work", **more):
        """The path of a new session."""
        return "/v1/sessions/" + (await self.post("/v1/sessions", workspace=workspace, **more))["id"]

    async def until(self, session, kind="stop_reason_decided", after=0):
        """Its events up to the first of this type."""
        seen = []
        async with self.http.stream("GET", f"{session}/events", headers={"Last-Event-ID": str(after)}) as response:
            assert response.status_code == 200
            async for frame in frames(response):
                if "data" in frame and (seen.append(json.loads(frame["data"])) or frame["event"] == kind):
                    return seen
        raise AssertionError(f"The stream ended without {kind}.")

    async def run(self, session, action="runs", **body):
        started = await self.post(f"{session}/{action}", **{"prompt": "Make add() correct."} | body)
        return (await self.until(session, after=started["after"]))[-1]["payload"]


@asynccontextmanager
async def listening(app, prefix=""):
    listeners = await server.listen("127.0.0.1", 0)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(server.serve, app, listeners)
        async with client_of(f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}{prefix}") as http:
            yield Api(http)
        nursery.cancel_scope.cancel()


@asynccontextmanager
async def serving(host, root, script=(), **options):
    model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)
    async with server.open_app(host, root=root, token=TOKEN, model=model, **options) as app, listening(app) as api:
        yield api
