"""OpenAI's Agents SDK. It saves each turn's items to a session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, SQLiteSession, function_tool, set_tracing_disabled

from .. import script
from ..job import Converse, Job
from .sdk import client_of

LOOP = "uvloop"
set_tracing_disabled(True)


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    async def converse(task: str, steps: int) -> str:
        session = SQLiteSession(task, job.store) if job.saving else None
        result = Runner.run_streamed(agent, script.prompt(task, steps), max_turns=steps + 1, session=session)
        async for _ in result.stream_events():
            pass
        if session is not None:
            session.close()
        return str(result.final_output)

    async with client_of(job) as client:
        model, tools = OpenAIChatCompletionsModel(script.MODEL, client), [function_tool(script.read_page)]
        agent = Agent(name="reviewer", instructions=script.INSTRUCTIONS, model=model, tools=tools)
        yield converse
