"""How the other four actors reach the SessionActor."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import trio

from .errors import StoreError
from .events import Allow, Answer, Ask, Deny, Notice, PermissionResolved, QuestionAsked, Reply
from .messages import AskEnded, AskPerson, Done, Emit, Mail, Queued, Request
from .ports import Ports

T = TypeVar("T")

# The inbox of the run whose clock this task goes by. Contexts outlive runs, so this holds nothing more.
timekeeper = ContextVar[trio.MemorySendChannel[Mail] | None]("timekeeper", default=None)


class SessionLink:
    __slots__ = ("_ask_seconds", "_inbox", "_open", "_ports", "_waiting")

    def __init__(self, inbox: trio.MemorySendChannel[Mail], ports: Ports, ask_seconds: float) -> None:
        self._inbox, self._ports, self._ask_seconds = inbox, ports, ask_seconds
        self._waiting: set[trio.MemorySendChannel[Any]] = set()
        self._open = True

    def close(self) -> None:
        """The run is over, so nobody may go on waiting for a reply. A sub-agent, which is shielded, would for ever."""
        self._open = False
        for channel in self._waiting:
            channel.close()

    async def serve(self, inbox: trio.MemoryReceiveChannel[Request[T]], handle: Callable[..., Awaitable[Any]]) -> None:
        """An actor's life: answer each request once. `handle` works inside the request's scope."""
        while True:
            try:
                request = await inbox.receive()
            except trio.EndOfChannel:
                return
            await self.post(Done(await handle(request.body, request.scope)))
            del request  # or an idle actor would keep its last one alive

    async def post(self, message: Mail) -> None:
        await _post(self._inbox, message)

    def offer(self, message: Mail) -> None:
        """Deliver a live delta if there is room, and otherwise drop it."""
        with suppress(trio.WouldBlock, trio.BrokenResourceError):
            self._inbox.send_nowait(message)

    async def call(self, message: Callable[[trio.MemorySendChannel[T]], Mail]) -> T:
        """Post a message that carries a one-slot reply channel, and wait for the reply."""
        send, receive = trio.open_memory_channel[T](1)
        self._waiting.add(send)
        try:
            await self.post(message(send))
            if not self._open:
                raise trio.EndOfChannel
            return await receive.receive()
        finally:
            self._waiting.remove(send)

    async def commit(self, message: Callable[[trio.MemorySendChannel[None]], Mail]) -> None:
        """Post a message and wait until what it adds is durable."""
        try:
            await self.call(message)
        except trio.EndOfChannel:
            raise StoreError("The store failed.") from None

    async def notify(self, message: str) -> None:
        await self.post(Emit(Notice(message=message)))

    async def ask(self, ask: Ask) -> Answer:
        """Wait for a person's answer. An ask that expires is denied."""
        if self._ports.ask:
            return await self._ports.ask(ask)
        answer: Answer = Deny("The run was stopped before anyone answered.")
        try:
            with trio.move_on_after(self._ask_seconds) as patience:
                answer = await self.call(lambda channel: AskPerson(ask=ask, answered=channel))
            if patience.cancelled_caught:
                answer = Deny(f"Nobody answered within {self._ask_seconds:g} seconds.")
            return answer
        finally:
            allowed = isinstance(answer, Reply if isinstance(ask, QuestionAsked) else Allow)
            resolved = PermissionResolved(request_id=ask.request_id, allowed=allowed, text=words_of(answer))
            await self.post(AskEnded(resolved))


async def _post(inbox: trio.MemorySendChannel[Mail], message: Mail) -> None:
    """Deliver even when cancelled. The wait is short, because the SessionActor never stops serving its inbox."""
    try:
        inbox.send_nowait(message)
    except trio.WouldBlock:
        with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
            await inbox.send(message)
    except trio.BrokenResourceError:
        pass  # the run is over


@asynccontextmanager
async def queued() -> AsyncIterator[None]:
    """Stop the calling run's clock, if a run is calling, while it waits in one of the host's queues."""
    if inbox := timekeeper.get():
        await _post(inbox, Queued(True))
    try:
        yield
    finally:
        if inbox:
            await _post(inbox, Queued(False))


def words_of(answer: Answer) -> str:
    match answer:
        case Deny(words) | Reply(words):
            return words
    return ""
