"""The other actors' link to the SessionActor: their replies, reports, commits and asks."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

import trio

from .errors import StoreError
from .events import Answer, Ask, Notice
from .mailbox import Mailbox
from .messages import AskAbandoned, AskPerson, CommitWaiting, Done, Emit, Envelope, Mail
from .ports import Ports

T = TypeVar("T")


class SessionLink:
    __slots__ = ("_mailbox", "_open", "_ports", "_waiting")

    def __init__(self, mailbox: Mailbox, ports: Ports) -> None:
        self._mailbox, self._ports = mailbox, ports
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

    async def ask(self, ask: Ask, repeatable: bool = True, *, call_id: str = "") -> Answer:
        """Wait for a person's answer. If nobody gives one, it is a `Deny` that is `unanswered`.

        A `repeatable` ask outlives the process: its call or claim is then taken from the top, up to an equal ask.
        """
        if self._ports.ask:
            if repeatable:
                await self.commit(CommitWaiting)
            return await self._ports.ask(ask, repeatable)
        channels: list[trio.MemorySendChannel[Answer]] = []

        def message(channel: trio.MemorySendChannel[Answer]) -> Mail:
            channels.append(channel)
            return AskPerson(ask=ask, call_id=call_id, repeatable=repeatable, answered=channel)

        try:
            return await self._call(message)
        except trio.Cancelled:
            await self.post(AskAbandoned(*channels))
            raise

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
