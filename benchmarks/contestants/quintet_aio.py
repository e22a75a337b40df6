"""Quintet from asyncio. The tool and the subscriber run on the caller's loop, and the host on its own thread."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import quintet.aio

from ..job import Converse, Job
from .quintet_trio import converse, model_of, tune_collector

LOOP = "asyncio"


@asynccontextmanager
async def opened(job: Job) -> AsyncIterator[Converse]:
    tune_collector(job)
    async with quintet.aio.open_host(job.store) as host:
        yield partial(converse, host, model_of(job))
