"""The conversation's screen, as Trio sees it. prompt_toolkit needs asyncio, so it has a thread of its own."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from typing import TypeVar

import outcome
import trio
from prompt_toolkit.application.current import set_app
from rich.console import RenderableType

from quintet import Answer, Ask, Event, QuintetError

from .asks import Question, question_for
from .completion import Suggestions
from .display import FRAME_SECONDS, Display
from .keyboard import Key
from .status import StatusLine

T = TypeVar("T")
SEARCH_SECONDS = 10
MAX_UNREAD = 256  # lines; a paste is one, however long


@asynccontextmanager
async def open_screen(commands: Mapping[str, str]) -> AsyncIterator["Screen"]:
    """Take over the terminal. Leaving gives the terminal back as it was."""
    screen = Screen(commands)
    async with trio.open_nursery() as nursery:
        with trio.CancelScope(shield=True):
            await nursery.start(screen.run)
        try:
            yield screen
        finally:
            screen.close()


class Screen:
    """Trio's handle on the display. Methods wait for it, so a slow terminal slows only the reading of events."""

    def __init__(self, commands: Mapping[str, str]) -> None:
        self._completer, self._search = Suggestions(commands), trio.CancelScope()
        self._sender, self.typed = trio.open_memory_channel[str | Key](MAX_UNREAD)
        self._to_trio: Callable[..., None] = trio.lowlevel.current_trio_token().run_sync_soon
        self._display: Display
        self._loop: asyncio.AbstractEventLoop

    async def run(self, task_status: trio.TaskStatus[None]) -> None:
        with self._sender:
            await trio.to_thread.run_sync(asyncio.run, self._serve(partial(self._to_trio, task_status.started)))

    def close(self) -> None:
        def leave() -> None:
            if self._display.app.is_running and not self._display.app.is_done:
                self._display.app.exit()

        self._search.cancel()
        with suppress(RuntimeError):  # its loop is gone already, if the terminal is
            self._loop.call_soon_threadsafe(leave)

    def offer_paths(self, find: Callable[[], Awaitable[Sequence[str]]]) -> None:
        """Set the source of path completions. It is called on first use, since a large folder is slow to list."""

        async def search() -> Sequence[str]:
            with trio.move_on_after(SEARCH_SECONDS) as self._search, suppress(QuintetError):
                return await find()
            return ()

        self._completer.paths = cache(
            partial(trio.from_thread.run, search, trio_token=trio.lowlevel.current_trio_token())
        )

    async def show(self, event: Event) -> None:
        await self._do(lambda display: display.print(display.view.render(event)))

    async def say(self, *paragraphs: RenderableType) -> None:
        await self._do(lambda display: display.print(display.view.spaced(*paragraphs)))

    async def begin(self, welcome: RenderableType, past: Iterable[Event]) -> None:
        """Show a session's welcome and its latest events."""

        def begin(display: Display) -> None:
            display.view.status = StatusLine()
            display.print(display.view.spaced(welcome))
            display.print([part for event in past for part in display.view.render(event)])
            display.view.status.begin("")

        await self._do(begin)

    async def busy(self, doing: str) -> None:
        await self._do(lambda display: display.view.status.begin(doing))

    async def set_modes(self, modes: Sequence[str]) -> None:
        await self._do(lambda display: setattr(display, "modes", modes))

    async def put_to_person(self, ask: Ask) -> Answer:
        await self._do(lambda display: setattr(display.view, "asked", ask))
        return await self.ask(question_for(ask))

    async def ask(self, question: Question[T]) -> T:
        """Put a question and wait for the answer. Cancelling this takes the question away."""
        answers, answered = trio.open_memory_channel[T](1)
        if question.subject:
            await self.say(question.subject)
        try:
            await self._do(lambda display: display.keyboard.ask(question, partial(self._to_trio, answers.send_nowait)))
            return await answered.receive()
        finally:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._apply, lambda display: setattr(display.keyboard, "asking", None))

    async def _do(self, change: Callable[[Display], object]) -> None:
        done, result = trio.open_memory_channel[outcome.Outcome[None]](1)
        with suppress(RuntimeError):  # with its loop gone, `typed` ends, and so does the conversation
            self._loop.call_soon_threadsafe(
                lambda: self._to_trio(done.send_nowait, outcome.capture(self._apply, change))
            )
        (await result.receive()).unwrap()

    def _apply(self, change: Callable[[Display], object]) -> None:
        if (app := self._display.app).is_running:
            with set_app(app):
                change(self._display)
                app.invalidate()

    def _pass_on(self, typed: str | Key) -> None:
        with suppress(trio.WouldBlock, trio.ClosedResourceError):
            self._sender.send_nowait(typed)

    async def _serve(self, started: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._display = display = Display(self._completer, partial(self._to_trio, self._pass_on))

        async def animate() -> None:
            started()
            while True:
                await asyncio.sleep(FRAME_SECONDS)
                display.tick()

        def begin() -> None:
            display.app.create_background_task(animate())

        with suppress(EOFError):
            await display.app.run_async(pre_run=begin, handle_sigint=False, set_exception_handler=False)
