"""Real `quintet worker` processes, and a scripted model that they reach over loopback."""

import asyncio
import itertools
import json
import logging
import os
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import httpx2
import trio
from attrs import Factory, define

import quintet
from quintet.frontends.worker.dispatch import open_dispatcher
from quintet.frontends.worker.workflow import connect
from tests.providers.kit import chat, part, serve
from tests.store.kit import PATIENCE, until
from tests.support import events_of

KEY = "sk-test-never-in-history"


def reply(request):
    """The task is a JSON list of commands. It asks for each once, whatever becomes of it, and then finishes."""
    if not request.body:
        return b"{}"
    messages = request.body["messages"]
    task = next(text for m in messages for text in str(m["content"]).splitlines() if text.startswith(('["', "[]")))
    commands, turn = json.loads(task), sum(message["role"] == "tool" for message in messages)
    name, arguments = ("shell", {"command": commands[turn]}) if turn < len(commands) else ("finish", {"summary": "Ok!"})
    return chat(part(name, json.dumps(arguments), id=f"call{turn}", index=0), finish="tool_calls")


@define
class Cluster:
    host: quintet.Host
    dispatch: object
    model: quintet.Model
    folder: Path
    location: str
    address: str
    queue: str
    workers: list = Factory(list)

    def command(self, name):
        argv = [sys.executable, "-m", "quintet.frontends.cli", name, "--store", self.location]
        return [*argv, "--temporal", self.address, "--temporal-queue", self.queue, "--data-dir", self.folder / "data"]

    @asynccontextmanager
    async def replica(self):
        """An HTTP client of a new `quintet serve`."""
        argv = [*self.command("serve"), "--root", self.folder, "--port", "0", "--sandbox", "off"]
        argv += ["--model", self.model.name, "--base-url", self.model.base_url]
        start = partial(trio.run_process, argv, stdout=subprocess.PIPE, env=os.environ | {"QUINTET_TOKEN": "token"})
        async with trio.open_nursery() as nursery:
            process = await nursery.start(start)
            url = (await process.stdout.receive_some()).decode().splitlines()[0].split()[-1]
            headers = {"authorization": "Bearer token"}
            async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False) as client:
                yield client
            nursery.cancel_scope.cancel()

    async def start_workers(self, count, *options):
        argv = self.command("worker")
        for _ in range(count):
            with (self.folder / f"worker{len(self.workers)}.log").open("w") as log:
                self.workers.append(await trio.lowlevel.open_process([*argv, *options], stderr=log, stdout=log))
        await until(lambda: all("Waiting for runs" in self.log(n) for n in range(len(self.workers))))
        return self.workers[-count:]

    def log(self, worker):
        return (self.folder / f"worker{worker}.log").read_text()

    async def submit(self, name, *commands):
        """A session with a workspace of that name. Its commands run outside a sandbox, so they can report back."""
        (workspace := self.folder / name).mkdir()
        rules = quintet.Rules(allow=["shell(sh *)"])
        session = await self.host.create_session(workspace, id=name, model=self.model, sandbox="off", rules=rules)
        for n, command in enumerate(commands):
            (workspace / f"step{n}.sh").write_text(command)
        return session, await session.submit(json.dumps([f"sh step{n}.sh" for n in range(len(commands))]))

    async def run(self, name, *commands):
        session, ticket = await self.submit(name, *commands)
        await self.dispatch(ticket)
        return session, ticket

    async def workflow(self, ticket, action):
        """Await `action` of the run's workflow handle, on asyncio."""

        async def act():
            client = await connect(self.address)
            return await action(client.get_workflow_handle(f"quintet/{ticket.session_id}/{ticket.run_id}"))

        return await trio.to_thread.run_sync(lambda: asyncio.run(act()))


@asynccontextmanager
async def open_cluster(location, address, folder, queue):
    async with trio.open_nursery() as nursery:
        server = await serve(nursery, itertools.repeat(reply))
        model = quintet.Model("openai:scripted", base_url=server.url, api_key_env="TEST_KEY", context_window=100_000)
        async with (
            quintet.open_host(location, data_dir=folder / "data") as host,
            open_dispatcher(host, address, queue) as dispatch,
        ):
            cluster = Cluster(host, dispatch, model, folder, location, address, queue)
            try:
                yield cluster
            finally:
                for number, worker in enumerate(cluster.workers):
                    logging.getLogger("quintet").warning("Worker %d said:\n%s", number, cluster.log(number))
                    worker.kill()
                    with trio.CancelScope(shield=True):
                        await worker.wait()
        nursery.cancel_scope.cancel()


async def ending(session, ticket):
    """Follow a run to its result, as a server replica would."""
    async with session.events(ticket.after, follow=True) as events:
        async for event in events:
            if event.type == "stop_reason_decided":
                return event.payload
    raise AssertionError("The events ended without a result.")


async def whole_story(session, ticket):
    """Its events, after checking that they are one run's, without a gap, and with one result."""
    events = await events_of(session)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert {event.run_id for event in events} == {ticket.run_id}
    assert [event.seq for event in events if event.type == "stop_reason_decided"] == [len(events)]
    asked = [call.id for event in events if event.type == "assistant_message" for call in event.payload.calls]
    answered = Counter(event.payload.call_id for event in events if event.type == "tool_finished")
    assert set(answered.values()) <= {1}
    assert set(answered) <= set(asked)
    return events
