"""Following one run to its end: its events go out, its asks go to a person, and signals interrupt it."""

import os
import sys
import termios
from argparse import Namespace
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import trio

import quintet
from quintet import Allow, Answer, Ask, Event, Result, Run

from ..shared.asks import NOBODY
from ..shared.batches import MAX_BATCH, next_batch
from .exits import open_signals
from .opening import settled_by_yes
from .stdio import OutputError, OutputStream, off_loop

if TYPE_CHECKING:
    from .text_output import TextOutput

TICK_SECONDS = 0.1
# Between two writes for a person, since each has a fixed cost: to a terminal, and to a log, where nothing moves.
FRAME_SECONDS, LOG_SECONDS = 1 / 30, 0.1
# How long an interrupted run's last words wait for a reader that has stopped reading.
FINAL_OUTPUT_SECONDS = 3


class JsonLines:
    def __init__(self, stream: OutputStream) -> None:
        self._stream = stream

    def show(self, batch: Sequence[Event]) -> None:
        self._stream.write_bytes(b"".join(quintet.to_json(event) + b"\n" for event in batch))


Sink: TypeAlias = "JsonLines | TextOutput"  # its methods block, and are called one at a time


def open_sink(arguments: Namespace, *, replay: bool = False) -> Sink:
    """The output that the options ask for. This blocks, since it may import the renderer."""
    stream = OutputStream(sys.stdout)
    if arguments.json:
        return JsonLines(stream)
    from .text_output import TextOutput

    return TextOutput(stream, arguments, replay=replay)


def has_person() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


class ShownAsks:
    """Holds an ask back until all that led up to it is on the screen."""

    def __init__(self) -> None:
        self._shown: defaultdict[str, trio.Event] = defaultdict(trio.Event)  # by request id

    def note(self, event: Event) -> None:
        if isinstance(event.payload, Ask):
            self._shown[event.payload.request_id].set()
        elif isinstance(event.payload, quintet.events.PermissionResolved):
            self._shown.pop(event.payload.request_id, None)

    async def wait_for(self, ask: Ask) -> None:
        await self._shown[ask.request_id].wait()


class RunWatcher:
    def __init__(self, arguments: Namespace, sink: Sink) -> None:
        self._arguments, self._sink = arguments, sink
        self._terminal = trio.Lock()  # a person's prompt has the terminal to itself
        self._shown_asks = ShownAsks()
        self.lost: OutputError | None = None

    async def on_ask(self, ask: Ask) -> Answer:
        if settled_by_yes(self._arguments, ask):
            return Allow()
        if not has_person():
            return NOBODY
        await self._shown_asks.wait_for(ask)
        async with self._terminal:
            if not isinstance(self._sink, JsonLines):
                await off_loop(partial(self._sink.make_way_for, ask))
            return await _ask_person(ask)

    async def watch(self, run: Run) -> Result:
        """Show the run to its end. If the output fails, the run is interrupted and `lost` says why."""
        with open_signals() as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_interrupt_on, signals, run, nursery.cancel_scope)
                try:
                    await self._follow(run)
                except* OutputError as group:
                    self.lost = next(error for error in group.exceptions if isinstance(error, OutputError))
                    await run.interrupt()
                nursery.cancel_scope.cancel()
            return await run.result()

    async def _follow(self, run: Run) -> None:
        async with trio.open_nursery() as nursery, run.events() as events:
            if not isinstance(self._sink, JsonLines) and self._sink.moves:
                nursery.start_soon(self._tick, self._sink)
            while batch := await next_batch(events):
                async with self._terminal:
                    await off_loop(partial(self._sink.show, batch))
                for event in batch:
                    self._shown_asks.note(event)
                if not isinstance(self._sink, JsonLines) and len(batch) < MAX_BATCH:
                    with trio.move_on_after(FRAME_SECONDS if self._sink.moves else LOG_SECONDS), suppress(Exception):
                        await run.result()  # `watch` raises what this does
            async with self._terminal:
                nursery.cancel_scope.cancel()

    async def _tick(self, output: "TextOutput") -> None:
        while True:
            async with self._terminal:
                await off_loop(output.tick)
            await trio.sleep(TICK_SECONDS)


async def _interrupt_on(signals: AsyncIterator[int], run: Run, output: trio.CancelScope) -> None:
    await anext(signals)
    await run.interrupt()
    await run.result()
    output.relative_deadline = FINAL_OUTPUT_SECONDS


async def _ask_person(ask: Ask) -> Answer:
    from .text_output import put_question

    stream = OutputStream(sys.stderr)
    question = await off_loop(partial(put_question, stream, ask))
    while True:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        await off_loop(partial(stream.write, "> "))
        await trio.lowlevel.wait_readable(sys.stdin)
        if not (line := os.read(sys.stdin.fileno(), 1 << 16)):
            return NOBODY
        if answer := question.answer_to(line.decode(errors="replace")):
            return answer
