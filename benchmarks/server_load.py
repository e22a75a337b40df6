"""Many live sessions on one server, each with a subscriber, and a tenth of those stalled. The model is scripted.

    python -m benchmarks.server_load [--sessions 1000] [--waves 5]

The server is a process of its own, on loopback. In each wave every run stops at a question until all are live at once.
Stalled subscribers read nothing until every run has ended.
It fails if a stored event is lost or repeated, or if memory grows.
"""

import argparse
import json
import re
import resource
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import httpx2
import trio
from attrs import Factory, define, frozen

import quintet
from quintet.frontends import server
from quintet.frontends.cli import process_tuning
from quintet.host import parking
from quintet.testing import ScriptedModel, call, finish, say, together

# A stalled subscriber's run is long enough to overflow its queue, so that it has to catch up from the store.
TURNS, STALLED_TURNS = 5, 60
# Left alone, the kernel would buffer megabytes for a stalled reader, and the server would never notice it.
SOCKET_BUFFER = 4096
REQUESTS_AT_ONCE = 16
WAVE_SECONDS = 600
# The last wave may end with this much more memory than the second, by when the allocator's pools are full.
LEVEL = 1.1


def reply(prompt: quintet.Prompt) -> quintet.Completion:
    turn = sum(isinstance(message, quintet.Assistant) for message in prompt.messages)
    if turn == 0:
        return call("ask_user", question="How many turns?")
    answer = next(message.text for message in prompt.messages if isinstance(message, quintet.ToolResult))
    if turn >= int(re.findall(r"\d+", answer)[-1]) - 1:
        return finish()
    return together(say(f"Reading part {turn}."), call("read_file", path="data.txt", offset=turn, limit=10))


async def be_the_server(root: Path, sessions: int) -> None:
    """Takes its token on standard input, gives its port on standard output, and ends when its input does."""
    token, model = sys.stdin.readline(), ScriptedModel(reply, record=False)
    process_tuning.prepare_for_serving()
    parking.PATIENCE_SECONDS = WAVE_SECONDS  # the question holds each run live, and parked ones would cost less
    (listener,) = await server.listen("127.0.0.1", 0)
    listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER)
    async with (
        quintet.open_host(root / "store.db", max_runs=sessions) as host,
        server.open_app(host, root=root, token=token, model=model, limits=server.Limits(streams=sessions)) as app,
    ):
        print(listener.socket.getsockname()[1], end="", flush=True)
        with process_tuning.rare_full_collections(host):
            await server.serve(app, [listener], partial(trio.lowlevel.wait_readable, sys.stdin))


@asynccontextmanager
async def open_server(root: Path, sessions: int) -> AsyncIterator[httpx2.AsyncClient]:
    token, argv = secrets.token_hex(), [sys.executable, "-m", "benchmarks.server_load", f"--serve={root}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = await trio.lowlevel.open_process(
        [*argv, f"--sessions={sessions}"], cwd=Path(__file__).parents[1], **pipes
    )
    try:
        await process.stdin.send_all(f"{token}\n".encode())
        url = f"http://127.0.0.1:{int(await process.stdout.receive_some())}"
        headers = {"Authorization": f"Bearer {token}"}
        async with httpx2.AsyncClient(base_url=url, headers=headers, timeout=None, trust_env=False) as http:
            yield http
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdin.aclose()
            await process.stdout.aclose()


@define
class Client:
    """One session and its subscriber, which is a bare socket so that it can really stop reading."""

    http: httpx2.AsyncClient
    workspace: str
    stalled: bool
    path: str = ""
    seqs: list[int] = Factory(list)
    deltas: int = 0
    stored: int = 0
    accepted: bool = False

    async def ask(self, method: str, path: str, **body: object) -> dict:
        return (await self.http.request(method, self.path + path, json=body or None)).raise_for_status().json()

    async def start(self) -> None:
        self.path = f"/v1/sessions/{(await self.ask('POST', '/v1/sessions', workspace=self.workspace))['id']}"
        await self.ask("POST", "/runs", prompt="Read the data.")

    async def answer(self) -> None:
        while not (asks := (await self.ask("GET", ""))["asks"]):  # noqa: ASYNC110 (it is polled over HTTP)
            await trio.sleep(0.1)
        turns = STALLED_TURNS if self.stalled else TURNS
        await self.ask("POST", "/answer", request_id=asks[0]["request_id"], text=str(turns))

    async def subscribe(self, unstalled: trio.Event) -> None:
        async with trio.SocketStream(trio.socket.socket()) as stream:
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER if self.stalled else 1 << 16)
            await stream.socket.connect(("127.0.0.1", self.http.base_url.port))
            head = f"Host: localhost\r\nAuthorization: {self.http.headers['Authorization']}"
            await stream.send_all(f"GET {self.path}/events HTTP/1.0\r\n{head}\r\n\r\n".encode())
            if self.stalled:
                await unstalled.wait()
            rest = b""
            async for chunk in stream:
                *lines, rest = (rest + chunk).split(b"\n")
                for event in (json.loads(line[6:]) for line in lines if line.startswith(b"data: ")):
                    self.seqs += [event["seq"]] if event["seq"] else []
                    self.deltas += event["seq"] is None
                    if event["type"] == "stop_reason_decided":
                        return

    async def compare(self) -> None:
        session = await self.ask("GET", "")
        self.stored, self.accepted = session["seq"], session["status"] == "completed"


@frozen(kw_only=True)
class Wave:
    live: int  # runs at once, each with an open stream
    accepted: int
    events: int
    wrong: int  # subscribers that did not get each stored event exactly once, in order
    overflowed: int  # stalled subscribers that lost deltas, which shows that the stall reached the server
    cpu_seconds: float
    megabytes: float


async def measures(http: httpx2.AsyncClient, **wanted: int) -> dict[str, float]:
    """The server's metrics, once the wanted ones have those values."""
    while True:
        lines = (line.split() for line in (await http.get("/metrics")).text.splitlines() if line[0] != "#")
        found = {name.removeprefix("quintet_"): float(value) for name, value in lines}
        if wanted.items() <= found.items():
            return found
        await trio.sleep(0.1)


async def each(clients: Sequence[Client], step: Callable[[Client], Awaitable[None]]) -> None:
    async def work(share: Sequence[Client]) -> None:
        for client in share:
            await step(client)

    async with trio.open_nursery() as nursery:
        for first in range(REQUESTS_AT_ONCE):
            nursery.start_soon(work, clients[first::REQUESTS_AT_ONCE])


async def wave(http: httpx2.AsyncClient, sessions: int) -> Wave:
    clients, unstalled = [Client(http, f"w{n}", stalled=n % 10 == 0) for n in range(sessions)], trio.Event()
    before = await measures(http)
    await each(clients, Client.start)
    async with trio.open_nursery() as nursery:
        for client in clients:
            nursery.start_soon(client.subscribe, unstalled)
        peak = await measures(http, runs_active=sessions, event_streams=sessions)
        await each(clients, Client.answer)
        await measures(http, runs_active=0)
        unstalled.set()
    await each(clients, Client.compare)
    after = await measures(http, event_streams=0)
    return Wave(
        live=int(peak["runs_active"]),
        accepted=sum(client.accepted for client in clients),
        events=sum(len(client.seqs) for client in clients),
        wrong=sum(client.seqs != list(range(1, client.stored + 1)) for client in clients),
        overflowed=sum(client.stalled and client.deltas < STALLED_TURNS - 2 for client in clients),
        cpu_seconds=round(after["process_cpu_seconds_total"] - before["process_cpu_seconds_total"], 1),
        megabytes=round(after["process_resident_memory_bytes"] / 2**20, 1),
    )


async def load(root: Path, sessions: int, waves: int) -> list[Wave]:
    for folder in (trio.Path(root, f"w{n}") for n in range(sessions)):
        await folder.mkdir()
        await (folder / "data.txt").write_text("".join(f"line {n} of the data\n" for n in range(100)))
    done = []
    async with open_server(root, sessions) as http:
        for _ in range(waves):
            with trio.fail_after(WAVE_SECONDS):
                done.append(await wave(http, sessions))
            print(done[-1], flush=True)
    return done


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sessions", type=int, default=1000)
    parser.add_argument("--waves", type=int, default=5)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not sys.platform.startswith("linux"):
        parser.error("memory is read from /proc, so this needs Linux")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if arguments.serve:
        return trio.run(be_the_server, arguments.serve, arguments.sessions) or 0
    with tempfile.TemporaryDirectory() as root:
        waves = trio.run(load, Path(root).resolve(), arguments.sessions, arguments.waves)
    whole = all(not each.wrong and each.accepted == arguments.sessions for each in waves)
    level = waves[-1].megabytes <= LEVEL * waves[:2][-1].megabytes
    print(f"Every stored event exactly once: {whole}. Memory level: {level}.")
    return 0 if whole and level else 1


if __name__ == "__main__":
    sys.exit(main())
