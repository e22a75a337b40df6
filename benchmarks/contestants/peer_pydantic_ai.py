"""Pydantic AI. It saves each model call as a step of a DBOS workflow, its one durable engine that needs no server."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .. import script
from ..job import Converse, Job
from .sdk import client_of

LOOP = "uvloop"
Agent.instrument_all(False)


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    async def converse(task: str, steps: int) -> str:
        limits, handler = UsageLimits(request_limit=steps + 1), None if job.saving else _read
        result = await agent.run(script.prompt(task, steps), usage_limits=limits, event_stream_handler=handler)
        return str(result.output)

    async with client_of(job) as client:
        model = OpenAIChatModel(script.MODEL, provider=OpenAIProvider(openai_client=client))
        given = {"name": "reviewer", "instructions": script.INSTRUCTIONS, "tools": [script.read_page]}
        if not job.saving:
            agent = Agent(model, **given)
            yield converse
            return

        from dbos import DBOS
        from pydantic_ai.durable_exec.dbos import DBOSDurability

        quiet = {"enable_otlp": False, "log_level": "ERROR"}
        DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{job.store}", **quiet})
        agent = Agent(model, capabilities=[DBOSDurability(event_stream_handler=_read)], **given)
        workflow = DBOS.workflow()(converse)
        DBOS.launch()
        try:
            yield workflow
        finally:
            DBOS.destroy()


async def _read(_: Any, events: AsyncIterable[Any]) -> None:
    async for _event in events:
        pass
