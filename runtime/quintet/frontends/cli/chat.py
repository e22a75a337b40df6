"""`quintet` with no command: a conversation."""

import os
import sys
from argparse import ArgumentParser, Namespace

from quintet import ConfigError

from . import opening, options
from .exits import Action
from .running import run_once


def chat(parser: ArgumentParser) -> Action:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--session", metavar="ID", type=options.filled, help="use this session, creating it if new")
    which.add_argument("--last", action="store_true", help="use the newest session in the workspace")
    options.add_workspace_option(parser)
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    return _chat


async def _chat(arguments: Namespace) -> int:
    if arguments.last:
        async with opening.open_old_host(arguments) as host:
            arguments.session = await opening.named_session_id(host, arguments)
    if not os.isatty(0):  # what is piped in is the one prompt
        return await run_once(opening.amended(arguments, prompt="-", json=False, result=None, image=None))
    if not (sys.stdout and sys.stdout.isatty()) or os.environ.get("TERM") in ("dumb", "unknown"):
        raise ConfigError("A conversation needs a terminal that can redraw. Use `quintet run PROMPT`.")
    from .conversation import converse

    async with opening.open_host(arguments) as host:
        return await converse(host, arguments)
