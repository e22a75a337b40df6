"""The conversation's control: what is typed starts, steers or interrupts the work, one piece at a time."""

import re
from argparse import Namespace
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import trio

from quintet import Allow, Answer, Ask, Host, QuintetError, Run, Session, SessionInfo, StopReason
from quintet.events import ToolFinished, ToolOutputDelta
from quintet.util.tasks import open_background

from ..shared import changes
from ..shared.wording import LIMIT_FLAGS
from ..terminal import views
from ..terminal.event_view import remark, show_prompt
from ..terminal.keyboard import Key
from ..terminal.screen import Screen
from . import opening
from .watching import ShownAsks

REPLAYED_EVENTS = 300  # a few screens; `quintet show` has them all
MAX_PATHS = 50_000  # offered for completion, the shallowest first
# A prompt may start with a path, such as /etc/hosts.
SLASH_COMMAND = re.compile(r"/([a-zA-Z][\w-]*|)(?:\s+(.*))?", re.DOTALL)
# The commands that take any words, and those that take none. The rest take one word, or options, names and addresses.
_ANY_WORDS, _NO_WORDS = ("plan", "check", "compact"), ("new", "sessions", "skills", "help", "exit", "quit", "")
CommandRunner = Callable[["Conversation", str], Awaitable[None]]


def is_prompt(typed: str) -> bool:
    """Whether the line is for the model. A sentence is, even if it starts like a command: "/new shows a blank form"."""
    if not (found := SLASH_COMMAND.fullmatch(typed)):
        return not typed.startswith("!") or typed.startswith("![")
    name, words = found[1].lower(), (found[2] or "").split()
    if not words or name in _ANY_WORDS or (name in changes.HINTS and changes.is_choice(found[2])):
        return False
    return name in _NO_WORDS or (len(words) > 1 and any(word.isalpha() for word in words))


def is_exit(typed: str) -> bool:
    return typed.lower() in ("/exit", "/quit")


def is_unfinished(info: SessionInfo) -> bool:
    return info.status not in ("new", "running", "queued", "undone", StopReason.COMPLETED)


class Conversation:
    def __init__(
        self, host: Host, arguments: Namespace, screen: Screen, session: Session, sessions: AsyncExitStack
    ) -> None:
        self.host, self.arguments, self.screen, self.session = host, arguments, screen, session
        self._sessions = sessions
        self._waiting: deque[str] = deque()  # what was typed, and waits for its turn
        self._typed = trio.Event()
        self._job: trio.CancelScope | None = None
        self._run: Run | None = None
        self._calling = False  # the person's own tool call is running
        self._shown_asks = ShownAsks()

    async def listen(self) -> None:
        """Take what is typed, until the person leaves."""
        async for typed in self.screen.typed:
            if typed is Key.LEAVE or (isinstance(typed, str) and is_exit(typed)):
                return
            if typed is Key.INTERRUPT:
                await self._interrupt()
            else:
                await self._take(typed)

    async def work(self, run_command: CommandRunner) -> None:
        """Carry out what is typed, in order."""
        await self.enter(self.session)
        while True:
            await self._typed.wait()
            self._typed = trio.Event()
            while self._waiting:
                await self._attempt(self._waiting.popleft(), run_command)

    async def _interrupt(self) -> None:
        self._waiting.clear()
        if self._run:
            await self._run.interrupt()
        elif self._calling and (run := self.session.active_run):
            await run.interrupt()
        elif self._job:
            self._job.cancel()

    async def _take(self, typed: str) -> None:
        """Steer the run with a prompt, if there is a run. Queue anything else."""
        if self._run and is_prompt(typed) and await self._run.steer(typed):
            return
        self._waiting.append(typed)
        self._typed.set()
        if self._run and not self._run.done:
            await self.screen.say(remark(f"{typed[:60]} waits for this run to end."))

    async def _attempt(self, typed: str, run_command: CommandRunner) -> None:
        await self.screen.busy("Working")
        with trio.CancelScope() as self._job:
            try:
                if is_prompt(typed):
                    await self.prompt(typed)
                else:
                    await self.screen.say(show_prompt(typed))
                    await run_command(self, typed)
            except QuintetError as error:
                await self.screen.say(views.error(str(error)))
        if self._job.cancelled_caught:
            await self.screen.say(remark("Interrupted."))
        self._job = None
        await self.screen.busy("")
        await self._refresh()

    async def prompt(self, text: str, **more: bool) -> None:
        options = opening.run_options(opening.amended(self.arguments, **more))
        await self.follow(self.session.start(text, **options | {"on_ask": self.on_ask, "conversation": True}))

    async def follow(self, starting: Awaitable[Run]) -> None:
        self._run = run = await starting
        try:
            early, self._waiting = self._waiting, deque()  # typed while it started
            for typed in early:
                await self._take(typed)
            async with run.events() as events:
                async for event in events:
                    await self.screen.show(event)
                    self._shown_asks.note(event)
            if flag := LIMIT_FLAGS.get((await run.result()).reason):
                await self.screen.say(remark(f"Send another prompt to go on, or start Quintet with a higher {flag}."))
        finally:
            self._run = None
            with trio.CancelScope(shield=True):
                await run.interrupt()
                await run.result()

    async def call_tool(self, name: str, **arguments: str) -> ToolFinished:
        """Make the person's own call. Its output is shown as it comes, and an interrupt keeps what came."""
        async with self.session.events((await self.session.info()).seq, follow=True) as events:

            async def show_output() -> None:
                async for event in events:
                    if isinstance(event.payload, ToolOutputDelta):
                        await self.screen.show(event)

            async with open_background() as nursery:
                nursery.start_soon(show_output)
                self._calling = True
                try:
                    return await self.session.call_tool(name, arguments, on_ask=self.ask_at_once)
                finally:
                    self._calling = False

    async def on_ask(self, ask: Ask) -> Answer:
        if not opening.settled_by_yes(self.arguments, ask):
            await self._shown_asks.wait_for(ask)
        return await self.ask_at_once(ask)

    async def ask_at_once(self, ask: Ask) -> Answer:
        """Put an ask from work whose events are not shown."""
        return Allow() if opening.settled_by_yes(self.arguments, ask) else await self.screen.put_to_person(ask)

    async def enter(self, session: Session) -> None:
        """Make it the current session, and show where it stands."""
        self.session, info = session, await session.info()
        async with session.events(max(info.seq - REPLAYED_EVENTS, 0)) as events:
            past = [event async for event in events] if info.status != "running" else []
        await self.screen.begin(views.welcome(info), past)
        if is_unfinished(info):
            await self.screen.say(remark("Its last run is unfinished. /resume goes on with it."))
        await self._refresh()

    async def start_afresh(self) -> None:
        """A new session, with this one's workspace, model and rules."""
        options = opening.session_options(opening.without_model(self.arguments), self.host.config, self.session)
        new = opening.new_session(self.host, self.session.workspace, None, options)
        await self.enter(await self._sessions.enter_async_context(new))

    async def _refresh(self) -> None:
        given, model = self.arguments, self.session.settings.model_name
        modes = views.modes(model, plan=bool(given.plan), yes=bool(given.yes), checks=len(given.check or ()))
        await self.screen.set_modes(modes)
        self.screen.offer_paths(partial(self.session.paths, MAX_PATHS))
