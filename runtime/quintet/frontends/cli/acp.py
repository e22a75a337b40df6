"""`quintet acp`: one host, and the protocol on standard input and output until the editor leaves."""

import asyncio
import logging
import os
import signal
import stat
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, cast

from quintet import Config, ConfigError, Session, SessionOptions, aio

from . import opening, options
from .exits import Action, ExitCode


def acp(parser: ArgumentParser) -> Action:
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    parser.set_defaults(keep_jobs=True)
    return _acp


def _acp(arguments: Namespace) -> int:
    if find_spec("acp") is None:
        raise ConfigError("quintet acp needs the acp extra: pip install 'quintet-runtime[acp]'")
    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        raise ConfigError("quintet acp is for an editor to start: it speaks JSON-RPC on a pair of pipes.")
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s")  # editors keep standard error as the agent's log
    asyncio.run(_serve(arguments, opening.host_options(arguments)))
    return ExitCode.OK


async def _serve(arguments: Namespace, host_options: dict[str, Any]) -> None:
    from acp import run_agent

    from ..acp.agent import Agent
    from ..acp.conversation import AgentSettings

    sessions, runs = partial(_session_options, arguments), opening.run_options(arguments)
    settings = AgentSettings(
        session_options=sessions, run_options=runs | {"conversation": True}, yes=bool(arguments.yes)
    )
    async with AsyncExitStack() as stack:
        host = await opening.enter_host(stack, aio.open_host(**host_options))
        serving = asyncio.create_task(run_agent(cast(Any, Agent(host, settings))))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving


def _session_options(arguments: Namespace, config: Config, stored: Session | None) -> SessionOptions:
    return opening.with_a_model(opening.session_options(arguments, config, stored))
