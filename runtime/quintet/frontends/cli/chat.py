"""`quintet` with no command: a conversation."""

import os
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack

import trio

from quintet import ConfigError, Host

from . import opening, options
from .exits import Action, ExitCode
from .running import run_once
from .stdio import OutputStream


def chat(parser: ArgumentParser) -> Action:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--session", metavar="ID", type=options.filled, help="use this session, creating it if new")
    which.add_argument("--last", action="store_true", help="use the newest session in the workspace")
    options.add_workspace_option(parser)
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    parser.set_defaults(keep_jobs=True)
    return _chat


async def _chat(arguments: Namespace) -> int:
    if arguments.last:
        async with opening.open_old_host(arguments) as host:
            arguments.session = await opening.named_session_id(host, arguments)
    if not os.isatty(0):  # what is piped in is the one prompt
        return await run_once(
            opening.amended(arguments, prompt="-", keep_jobs=False, json=False, result=None, image=None)
        )
    if not (sys.stdout and sys.stdout.isatty()) or os.environ.get("TERM") in ("dumb", "unknown"):
        raise ConfigError("A conversation needs a terminal that can redraw. Use `quintet run PROMPT`.")
    async with opening.open_host(arguments) as host:
        return await _converse(host, arguments)


async def _converse(host: Host, arguments: Namespace) -> int:
    from ..terminal.render import CommandHint
    from ..terminal.screen import open_screen
    from . import slash
    from .conversation import Conversation
    from .text_output import kept_flags

    async with AsyncExitStack() as sessions:
        session = await sessions.enter_async_context(opening.session_for(host, arguments, arguments.session))
        async with open_screen(slash.summaries()) as screen, trio.open_nursery() as nursery:
            conversation = Conversation(host, arguments, screen, session, sessions)
            nursery.start_soon(conversation.work, slash.carry_out)
            await conversation.listen()
            nursery.cancel_scope.cancel()
        if (info := await conversation.session.info()).seq:
            again = CommandHint("To come back: ", f"quintet --session {info.id}{kept_flags(arguments)}")
            await OutputStream(sys.stdout).show("", again)
    return ExitCode.OK
