"""One actor's link to the SessionActor: its replies, reports, commits and asks."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import trio

from .errors import StoreError
from .events import Allow, Answer, Ask, Deny, Notice, PermissionResolved, QuestionAsked, Reply, words_of
from .mailbox import Mailbox
from .messages import AskEnded, AskPerson, Done, Emit, Envelope, Mail
from .ports import Ports

T = TypeVar("T")


class SessionLink:
    __slots__ = ("_ask_seconds", "_mailbox", "_open", "_ports", "_waiting")

    def __init__(self, mailbox: Mailbox, ports: Ports, ask_seconds: float) -> None:
        self._mailbox, self._ports, self._ask_seconds = mailbox, ports, ask_seconds
        self._waiting: list[trio.MemorySendChannel[Any]] = []
        self._open = True

    def close(self) -> None:
        """End every wait for a reply, since the run is over. A sub-agent is shielded, and would wait for ever."""
        self._open = False
        for channel in self._waiting:
            channel.close()

    async def serve(
        self, inbox: trio.MemoryReceiveChannel[Envelope[T]], handle: Callable[[T, trio.CancelScope], Awaitable[Done]]
    ) -> None:
        """Answer each request once, until the run ends. `handle` works inside the request's scope."""
        while True:
            try:
                envelope = await inbox.receive()
            except trio.EndOfChannel:
                return
            await self._mailbox.post(await handle(envelope.request, envelope.scope))
            del envelope  # or an idle actor would keep its last one alive

    def post(self, message: Mail) -> Awaitable[bool]:
        return self._mailbox.post(message)

    def offer(self, message: Mail) -> None:
        """Deliver a live delta if there is room, and otherwise drop it."""
        self._mailbox.offer(message)

    def queued(self) -> AbstractAsyncContextManager[None]:
        """Stop the run's clock for the block."""
        return self._mailbox.queued()

    async def notify(self, message: str) -> None:
        await self.post(Emit(Notice(message=message)))

    async def commit(self, message: Callable[[trio.MemorySendChannel[None]], Mail]) -> None:
        """Post a message and wait until what it adds is durable."""
        try:
            await self._call(message)
        except trio.EndOfChannel:
            raise StoreError("The store failed.") from None

    async def ask(self, ask: Ask) -> Answer:
        """Wait for a person's answer. An ask that nobody answers is denied."""
        if self._ports.ask:
            return await self._ports.ask(ask)
        answer: Answer | None = None
        why = "The run was stopped before anyone answered."
        try:
            with trio.move_on_after(self._ask_seconds):
                answer = await self._call(lambda channel: AskPerson(ask=ask, answered=channel))
            why = f"Nobody answered within {self._ask_seconds:g} seconds."
            if not self._ports.attended:
                why = "Nobody is here to answer."
            return answer or Deny(why)
        finally:
            resolved = PermissionResolved(
                request_id=ask.request_id,
                allowed=isinstance(answer, Reply if isinstance(ask, QuestionAsked) else Allow),
                text=words_of(answer) if answer else why,
                unanswered=answer is None,
            )
            await self.post(AskEnded(resolved))

    async def _call(self, message: Callable[[trio.MemorySendChannel[T]], Mail]) -> T:
        """Post a message that carries a one-slot reply channel, and wait for the reply."""
        send, receive = trio.open_memory_channel[T](1)
        self._waiting.append(send)
        try:
            await self.post(message(send))
            if not self._open:
                raise trio.EndOfChannel
            return await receive.receive()
        finally:
            self._waiting.remove(send)
