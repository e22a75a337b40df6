"""One session as an editor has it open: its prompts, one at a time, and its replay."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

import acp
from attrs import frozen

from quintet import Allow, Ask, Config, Deny, Image, Result, Run, RunOptions, Session, SessionOptions
from quintet.events import PermissionResolved

from ..shared.asks import yes_settles
from . import commands
from .asks import Asker, Cancelled
from .updates import EditorView, Update


@frozen(kw_only=True)
class AgentSettings:
    """What the agent's sessions and runs get."""

    session_options: Callable[[Config, Session | None], SessionOptions]  # for a new session, or over a stored one
    run_options: RunOptions
    yes: bool = False  # allow every permission ask


class EditorSession:
    def __init__(self, session: Session, editor: acp.Client, settings: AgentSettings, *, has_forms: bool) -> None:
        self.session, self._editor, self._settings = session, editor, settings
        self._asker = Asker(editor, session.id, has_forms=has_forms)
        self._one_prompt = asyncio.Lock()
        self._cancels = 0  # a cancel is for every prompt that came before it, started or not

    async def replay(self) -> None:
        view = EditorView(self.session.workspace or "", replay=True)
        async with self._one_prompt, self.session.events() as events:
            async for event in events:
                await self._send(view.updates(event))
            await self._send(view.abandon())

    def offer_commands(self) -> None:
        """Send the slash commands. A task does it, so that the editor first gets the reply that opens the session."""
        self._offering = asyncio.create_task(self._send([commands.offered()]))

    async def run_command(self, prompt: str) -> bool:
        """Carry out a slash command. False if the prompt is none."""
        if (reply := await commands.answer(self.session, prompt)) is not None:
            await self._send([acp.schema.AgentMessageChunk(content=acp.schema.TextContentBlock(text=reply))])
        return reply is not None

    async def run(self, prompt: str, images: Sequence[Image]) -> Result | None:
        """Run a prompt; None if the editor cancelled it. Cancelling this interrupts the run too."""
        cancels = self._cancels
        async with self._one_prompt:
            if self._cancels != cancels:
                return None
            options = self._settings.run_options | {"images": images, "interactive": True}
            run = await self.session.start(prompt, **options)
            try:
                if self._cancels != cancels:
                    await run.interrupt()
                await self._follow(run)
            finally:
                await run.interrupt()
                result = await run.result()
        return result if self._cancels == cancels else None

    async def cancel(self) -> None:
        self._cancels += 1
        if run := self.session.active_run:
            await run.interrupt()

    async def _follow(self, run: Run) -> None:
        """Send the run's updates. Asks are taken from the stream, so the editor has seen all that led to one."""
        view = EditorView(self.session.workspace or "", replay=False)
        asking: dict[str, asyncio.Task[None]] = {}
        try:
            async with run.events() as events:
                async for event in events:
                    await self._send(view.updates(event))
                    if isinstance(ask := event.payload, Ask):
                        asking[ask.request_id] = asyncio.create_task(self._answer(run, ask, view))
                    elif isinstance(ask, PermissionResolved) and (task := asking.pop(ask.request_id, None)):
                        task.cancel()  # if it expired, the editor is told to withdraw its dialog
        finally:
            for task in asking.values():
                task.cancel()

    async def _answer(self, run: Run, ask: Ask, view: EditorView) -> None:
        try:
            answer = Allow() if self._settings.yes and yes_settles(ask) else await self._asker.ask(ask, view)
        except Cancelled:
            return await run.interrupt()
        except (acp.RequestError, ValueError, ConnectionError) as error:
            answer = Deny(f"The editor could not ask the user: {str(error)[:200]}")
        await run.answer(ask.request_id, answer)
        return None

    async def _send(self, updates: Iterable[Update | acp.schema.AvailableCommandsUpdate]) -> None:
        for update in updates:
            await self._editor.session_update(self.session.id, update)
