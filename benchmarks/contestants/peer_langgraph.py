"""LangGraph, through LangChain's `create_agent`. It saves a checkpoint after each node, before the next begins."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from typing import Any

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langsmith import configure

from .. import script
from ..job import Converse, Job
from .sdk import client_of

LOOP = "uvloop"
configure(enabled=False)


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    async def converse(task: str, steps: int) -> str:
        given = {"messages": [{"role": "user", "content": script.prompt(task, steps)}]}
        config = {"configurable": {"thread_id": task}, "recursion_limit": 2 * steps + 2}
        stream = agent.astream(given, config, stream_mode="messages", durability="sync" if job.saving else None)
        text = "".join([message.content async for message, _ in stream if message.type != "tool"])
        return text.removeprefix("".join(script.REMARK) * steps)

    async with client_of(job) as client, _saver(job) if job.saving else nullcontext() as saver:
        clients = {"root_async_client": client, "async_client": client.chat.completions}
        model = ChatOpenAI(model=script.MODEL, base_url=job.url, api_key="none", stream_usage=True, **clients)
        agent = create_agent(model, [script.read_page], system_prompt=script.INSTRUCTIONS, checkpointer=saver)
        yield converse


def _saver(job: Job) -> AbstractAsyncContextManager[Any]:
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return AsyncSqliteSaver.from_conn_string(job.store)
