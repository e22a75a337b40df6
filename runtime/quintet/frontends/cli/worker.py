"""`quintet worker`: drive the runs that Temporal hands out."""

import asyncio
import logging
import signal
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack
from typing import Any

from quintet import aio

from . import options
from .exits import Action, ExitCode
from .opening import enter_host, host_options
from .process_tuning import rare_full_collections

log = logging.getLogger("quintet")


def worker(parser: ArgumentParser) -> Action:
    add, count = parser.add_argument, options.above_zero(int)
    add("--max-runs", metavar="N", type=count, default=32, help="runs at once on this worker (default: %(default)s)")
    options.add_temporal_options(parser, required=True)
    options.add_host_options(parser)
    return _worker


def _worker(arguments: Namespace) -> int:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.WARNING)
    log.setLevel(logging.INFO)
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # it would repeat each failure, with a traceback
    asyncio.run(_work(arguments, host_options(arguments)))
    return ExitCode.OK


async def _work(arguments: Namespace, opening: dict[str, Any]) -> None:
    from ..worker.activities import make_worker
    from ..worker.workflow import connect

    client, stopping = await connect(arguments.temporal), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        host = await enter_host(stack, aio.open_host(**opening, max_runs=arguments.max_runs))
        stack.enter_context(rare_full_collections(host))
        queue = arguments.temporal_queue
        async with make_worker(host, client, queue=queue, max_runs=arguments.max_runs):
            log.info("Waiting for runs on the queue %s at %s", queue, arguments.temporal)
            await stopping.wait()
            log.info("Handing %d run(s) on to other workers", host.active_runs)
