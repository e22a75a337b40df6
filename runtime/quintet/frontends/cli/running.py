"""`quintet run` and `quintet resume`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing
from functools import partial

import trio

import quintet
from quintet import ConfigError, Run, StopReason

from . import opening, options
from .exits import Action, exit_of
from .piped_input import read_prompt
from .result_file import ResultFile
from .stdio import OutputError, off_loop
from .watching import RunWatcher, has_person, open_sink

_PROMPT = "what to do; piped input is attached, and - makes it the prompt"


def run(parser: ArgumentParser) -> Action:
    parser.add_argument("prompt", metavar="PROMPT", help=_PROMPT)
    parser.add_argument("--session", metavar="ID", type=options.filled, help="use this session, creating it if new")
    _add_options(parser)
    return run_once


def resume(parser: ArgumentParser) -> Action:
    options.add_session_argument(parser)
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="further words; - reads standard input")
    _add_options(parser)
    return _resume


def _add_options(parser: ArgumentParser) -> None:
    options.add_workspace_option(parser)
    parser.add_argument("--image", metavar="PATH", action="append", help="add an image to the prompt; repeatable")
    parser.add_argument("--json", action="store_true", help="write one event per line, and nothing else")
    parser.add_argument("--result", metavar="FILE", type=options.filled, help="also write the result there, as JSON")
    options.add_contract_options(parser)
    options.add_agent_options(parser)


async def run_once(arguments: Namespace) -> int:
    prompt = await read_prompt(arguments.prompt)
    async with opening.open_host(arguments) as host, opening.session_for(host, arguments, arguments.session) as session:
        return await start_and_watch(arguments, partial(session.start, prompt))


async def _resume(arguments: Namespace) -> int:
    if arguments.last and arguments.prompt is None:  # the one word is the prompt
        arguments.session, arguments.prompt = None, arguments.session
    words = arguments.prompt
    if arguments.image and words is None:
        raise ConfigError("--image needs a PROMPT to go with it.")
    prompt = words and await read_prompt(words)
    async with opening.open_old_host(arguments) as host:
        session = await opening.reopen(host, arguments, await opening.named_session_id(host, arguments))
        return await start_and_watch(arguments, partial(session.start_resume, prompt))


async def start_and_watch(arguments: Namespace, start: Callable[..., Awaitable[Run]]) -> int:
    """Start a run with the options, show it to its end, and give its exit status."""
    with ExitStack() as stack:
        file = arguments.result and stack.enter_context(closing(await off_loop(partial(ResultFile, arguments.result))))
        images = await opening.images(arguments)
        watcher = RunWatcher(arguments, await off_loop(partial(open_sink, arguments)))
        on_ask = watcher.on_ask if arguments.yes or has_person() else None
        started = await start(**opening.run_options(arguments), images=images, on_ask=on_ask)
        if file:
            await trio.to_thread.run_sync(file.clear)
        result = await watcher.watch(started)
        if file:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(file.write, result)
    if watcher.lost:
        ending = "was interrupted" if result.reason is StopReason.USER_INTERRUPT else f"ended as {result.reason}"
        raise OutputError(f"{watcher.lost} The run {ending}, in the session {result.session_id}.")
    if result.reason is StopReason.FATAL_ERROR and (arguments.json or not sys.stdout.isatty()):
        raise quintet.QuintetError(result.message)
    return exit_of(result)
