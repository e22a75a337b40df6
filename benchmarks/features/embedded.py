"""A process that embeds Quintet. For each job on its standard input it opens a host, and prints what the job cost."""

import resource
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal

import anyio
import msgspec
import trio

import quintet
import quintet.aio
from quintet.frontends import server

from .model import NAME

BEAT_SECONDS = 0.005
PAGE = 1000


class Job(msgspec.Struct, kw_only=True):
    action: Literal["run", "resume", "replay", "diff", "patch", "undo", "redo", "export", "fork", "list", "batch"] = (
        "run"
    )
    store: str
    workspace: str
    session: str | None = None  # None makes a new one
    prompt: str = "Why does closing a socket connection raise a timeout error in the buffer?"
    checks: list[str] = []
    window: int | None = None
    sandbox: Literal["auto", "required", "off"] = "auto"
    limit: int = 0  # of the sessions to list
    search: str | None = None  # among them
    options: dict[str, Any] = {}  # of the run
    ask: list[str] = []  # rules. Each ask is allowed
    config: str | None = None  # a file
    tasks: str = ""  # a batch's file, beside which its output goes


class Cost(msgspec.Struct):
    began: float = 0
    wall: float = 0
    cpu: float = 0
    stall: float | None = None
    output: str = ""


def cpu_seconds(*whose: int) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, whose))


_own_cpu = partial(cpu_seconds, resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)


@asynccontextmanager
async def metered() -> AsyncIterator[Cost]:
    """The stall is the latest that a task of this event loop was woken. The caller adds the last CPU reading."""
    cost = Cost(began=time.time(), cpu=-_own_cpu(), stall=0)
    due = time.perf_counter()

    def note() -> None:
        cost.stall = max(cost.stall, time.perf_counter() - due)

    async def beat() -> None:
        nonlocal due
        while True:
            due = time.perf_counter() + BEAT_SECONDS
            await anyio.sleep(BEAT_SECONDS)
            note()

    async with anyio.create_task_group() as group:
        group.start_soon(beat)
        yield cost
        note()
        group.cancel_scope.cancel()
    cost.wall = time.time() - cost.began


def _options(job: Job, url: str) -> quintet.SessionOptions:
    model, rules = quintet.Model(NAME, base_url=url), quintet.Rules(allow=["shell(*)"], ask=job.ask)
    return {"model": model, "sandbox": quintet.Sandbox(mode=job.sandbox), "rules": rules}


def _config(job: Job) -> quintet.Config | None:
    return quintet.load_config(job.config) if job.config else None


async def _last_answer(subscription) -> str:
    async with subscription as events:
        async for event in events:
            last = event.payload
    return last.answer if last.outcome == "accepted" else last.message


async def _listed(host: quintet.Host, limit: int, search: str | None) -> str:
    found: list[quintet.SessionInfo] = []
    while room := min(limit - len(found), PAGE):
        found += await host.list_sessions(limit=room, search=search, after=found[-1].cursor if found else None)
    return found[-1].id


async def perform(host: quintet.Host, job: Job, options: quintet.SessionOptions) -> str:
    if job.action == "list":
        return await _listed(host, job.limit, job.search)
    if job.action == "batch":
        batch = await host.run_batch(job.tasks, f"{job.tasks}.out", workspace=job.workspace, **options)
        return f"{batch.accepted} accepted"
    if job.session:
        session = await host.open_session(job.session, **options)
    else:
        session = await host.create_session(job.workspace, **options)
    match job.action:
        case "diff" | "patch" | "undo" | "redo":
            return str(await getattr(session, job.action)())
        case "export":
            return str((await session.export())["steps"][-1])
        case "fork":
            return str((await (await session.fork()).messages())[-3:])
        case "replay":
            return await _last_answer(session.events())
    start = session.start if job.action == "run" else session.start_resume
    budget, on_ask = quintet.Budget(context_window=job.window), (lambda _: quintet.Allow()) if job.ask else None
    run = await start(job.prompt, checks=job.checks or None, budget=budget, on_ask=on_ask, **job.options)
    return await _last_answer(run.events())


async def _called(open_host, job: Job, url: str) -> Cost:
    async with open_host(job.store, config=_config(job)) as host, metered() as cost:
        cost.output = await perform(host, job, _options(job, url))
    return cost


async def _served(job: Job, url: str) -> Cost:
    """Takes a token, gives its port, and serves until the next line."""
    line = partial(trio.to_thread.run_sync, sys.stdin.readline)
    token, listeners = await line(), await server.listen("127.0.0.1", 0)
    async with (
        quintet.open_host(job.store, config=_config(job)) as host,
        server.open_app(host, root=job.workspace, token=token, **_options(job, url)) as app,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(server.serve, app, listeners, trio.sleep_forever)
        async with metered() as cost:
            print(listeners[0].socket.getsockname()[1], flush=True)
            await line()
        nursery.cancel_scope.cancel()
    return cost


if __name__ == "__main__":
    face, url = sys.argv[1:]
    work, backend = {
        "trio": (partial(_called, quintet.open_host), "trio"),
        "asyncio": (partial(_called, quintet.aio.open_host), "asyncio"),
        "http": (_served, "trio"),
    }[face]
    for text in sys.stdin:
        spent = anyio.run(work, msgspec.json.decode(text, type=Job), url, backend=backend)
        spent.cpu += _own_cpu()  # only now that the host has closed are all its child processes counted
        print(msgspec.json.encode(spent).decode(), flush=True)
