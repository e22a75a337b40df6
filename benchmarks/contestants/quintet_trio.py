"""Quintet as it comes: every step is on disk before the next, and a subscriber reads every event."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import quintet

from .. import script
from ..job import Converse, Job

LOOP = "trio"
TOOL = quintet.tool(read_only=True)(script.read_page)
USUAL_READS = quintet.Policy().exploration_window


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    tune_collector(job)
    async with quintet.open_host(job.store) as host:
        yield partial(converse, host, model_of(job))


def tune_collector(job: Job) -> None:
    """The line that docs/python.md gives a process with 500 runs or more."""
    if job.sessions >= 500:
        gc.set_threshold(*gc.get_threshold()[:2], 10_000)


def model_of(job: Job) -> quintet.Model:
    return quintet.Model(f"openai:{script.MODEL}", base_url=job.url, api_key="none")


async def start(host: quintet.Host, model: quintet.Model | quintet.ModelPort, task: str, steps: int) -> quintet.Run:
    session = await host.create_session(model=model, tools=[TOOL], instructions=script.INSTRUCTIONS)
    # The default profile would stop a long run that only reads. The wider one does the same work each turn.
    profile = "aggressive" if steps > USUAL_READS else None
    return await session.start(script.prompt(task, steps), profile=profile)


async def follow(run: quintet.Run) -> quintet.Result:
    async with run.events() as events:
        async for _ in events:
            pass
    return await run.result()


async def converse(host: quintet.Host, model: quintet.Model | quintet.ModelPort, task: str, steps: int) -> str:
    result = await follow(await start(host, model, task, steps))
    if result.reason != "completed" or result.usage.turns != steps + 1:
        raise RuntimeError(f"The run ended with {result.reason} after {result.usage.turns} turns: {result.message}")
    return result.answer
