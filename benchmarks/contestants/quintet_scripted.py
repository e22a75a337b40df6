"""Quintet with a scripted model in its own process: the loop, the store and the subscriber, with no HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import quintet
from quintet.testing import ScriptedModel, call, say, together

from .. import script
from ..job import Converse, Job
from .quintet_trio import converse

LOOP = "trio"


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    remark, answer = say("".join(script.REMARK)), say("".join(script.ANSWER))

    async def scripted(task: str, steps: int) -> str:
        replies = [together(remark, call(script.TOOL, page=page)) for page in range(1, steps + 1)]
        return await converse(host, ScriptedModel([*replies, answer], record=False), task, steps)

    async with quintet.open_host(job.store) as host:
        yield scripted
