"""The process: one host, and the protocol on standard input and output until the editor leaves."""

import asyncio
import logging
import os
import signal
import stat
from argparse import Namespace
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

import acp

from quintet import ConfigError, aio

from ..cli.opening import enter_host, host_options
from .agent import Agent


def serve(arguments: Namespace) -> None:
    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        raise ConfigError("quintet acp is for an editor to start: it speaks JSON-RPC on a pair of pipes.")
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")  # editors keep standard error as the agent's log
    asyncio.run(_serve(arguments, host_options(arguments)))


async def _serve(arguments: Namespace, options: dict[str, Any]) -> None:
    async with AsyncExitStack() as stack:
        host = await enter_host(stack, aio.open_host(**options))
        serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, Agent(host, arguments))))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving
