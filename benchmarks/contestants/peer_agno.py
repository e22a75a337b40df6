"""Agno. It saves with a checkpoint after each batch of tool calls."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from agno.agent import Agent
from agno.models.openai import OpenAIChat

from .. import script
from ..job import Converse, Job
from .sdk import client_of

LOOP = "uvloop"


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    async def converse(task: str, steps: int) -> str:
        events = agent.arun(script.prompt(task, steps), session_id=task, stream=True)
        text = "".join([event.content or "" async for event in events])
        return text.removeprefix("".join(script.REMARK) * steps)

    async with client_of(job) as client:
        model = OpenAIChat(id=script.MODEL, async_client=client)
        options = _saving(job) if job.saving else {}
        agent = Agent(
            model=model, tools=[script.read_page], instructions=script.INSTRUCTIONS, telemetry=False, **options
        )
        yield converse


def _saving(job: Job) -> dict[str, Any]:
    from agno.db.sqlite import SqliteDb

    return {"db": SqliteDb(db_file=job.store), "checkpoint": "tool-batch"}
