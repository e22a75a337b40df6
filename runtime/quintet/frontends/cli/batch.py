"""`quintet batch`."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import trio

from quintet import Allow, Answer, Ask, BatchProgress

from ..shared.asks import NOBODY
from ..terminal.batch_table import closing_lines, ended_line, live_table
from . import opening, options
from .exits import Action, ExitCode
from .process_tuning import prepare_for_serving
from .stdio import PIPE_COLUMNS, OutputError, OutputStream, off_loop
from .text_output import Redrawing
from .watching import FINAL_OUTPUT_SECONDS


def batch(parser: ArgumentParser) -> Action:
    add, count = parser.add_argument, options.above_zero(int)
    add("tasks", metavar="TASKS", help="JSON Lines: id, prompt, workspace, and any of ref, setup and a run's terms")
    add("--out", metavar="DIR", type=options.filled, required=True, help="for the results; the same again goes on")
    add("--parallel", metavar="N", type=count, default=4, help="tasks at once (default: %(default)s)")
    dollars = options.above_zero(float)
    add("--max-task-cost", metavar="DOLLARS", type=dollars, help="for each task; --max-cost is for the whole batch")
    add("--image", metavar="PATH", action="append", help="add an image to each prompt; repeatable")
    add("--json", action="store_true", help="write each result as a line, and nothing else")
    options.add_workspace_option(parser, "the workspace of tasks that name none")
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    options.add_temporal_options(parser, required=False)
    return _batch


async def _batch(arguments: Namespace) -> int:
    prepare_for_serving()
    display = await off_loop(partial(_Display, arguments))
    async with opening.open_host(arguments) as host, AsyncExitStack() as stack:
        chosen: dict[str, Any] = {
            **opening.with_a_model(opening.session_options(arguments, host.config)),
            **opening.run_options(opening.amended(arguments, max_cost=arguments.max_task_cost)),
            "images": await opening.images(arguments),
            "on_ask": partial(_say_yes, arguments) if arguments.yes else None,
        }
        if arguments.temporal:
            chosen["dispatch"] = await stack.enter_async_context(opening.open_dispatcher(host, arguments))
        stack.push_async_callback(display.close)
        ended = await host.run_batch(
            arguments.tasks,
            arguments.out,
            workspace=arguments.workspace,
            parallel=arguments.parallel,
            max_cost=arguments.max_cost,
            on_progress=display.show,
            **chosen,
        )
    return ExitCode.OK if ended.accepted else ExitCode.FAILED


async def _say_yes(arguments: Namespace, ask: Ask) -> Answer:
    return Allow() if opening.settled_by_yes(arguments, ask) else NOBODY


class _Display:
    """A line for each task that ends, above a table that is redrawn. The batch outlives a reader that has left."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._stream = arguments, OutputStream(sys.stdout)
        self._screen = Redrawing(self._stream)
        self._width = None if self._stream.isatty() else PIPE_COLUMNS
        self._last: BatchProgress | None = None

    def show(self, progress: BatchProgress) -> None:
        self._last, renderer = progress, self._screen.renderer
        with suppress(OutputError):
            if self._arguments.json:
                self._stream.write_bytes(b"".join(row.line() for row in progress.ended))
            else:
                table = partial(live_table, progress, self._arguments.max_cost, renderer.size[1])
                self._screen.write(renderer.text(map(ended_line, progress.ended), self._width), table)

    async def close(self) -> None:
        if self._last and not self._arguments.json:
            lines = closing_lines(self._last, self._arguments.max_cost, self._arguments.out)
            with suppress(OutputError), trio.move_on_after(FINAL_OUTPUT_SECONDS, shield=True):
                await off_loop(lambda: self._screen.write(self._screen.renderer.text(lines, self._width)))
