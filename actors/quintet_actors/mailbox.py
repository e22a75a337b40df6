"""The channel into a run's SessionActor, which the caller and the other four actors write to."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from .messages import CallerMessage, Interrupt, Mail, Queued, Steer

# Room for a burst of reports from one batch. A sender waits when it is full.
SIZE = 64


class Mailbox:
    """A bounded channel, with the cancel scope of the request that is out."""

    __slots__ = ("_sender", "parked", "receiver", "scope", "steerable")

    def __init__(self) -> None:
        self._sender, self.receiver = trio.open_memory_channel[Mail](SIZE)
        self.scope: trio.CancelScope | None = None
        self.steerable = True  # until the run has decided to stop
        self.parked = False  # the actors have ended, but mail is kept for the run's waking

    async def send(self, message: CallerMessage) -> bool:
        """Deliver a message of the caller's. False if the run is over, or would no longer read the steering."""
        if isinstance(message, Steer) and not self.steerable:
            return False
        if isinstance(message, Interrupt) and self.scope:
            self.scope.cancel()  # from here, since the SessionActor reads no mail while it waits for the store
        return await self.post(message)

    async def post(self, message: Mail) -> bool:
        """Deliver a message even when cancelled. False if the run is over."""
        try:
            try:
                self._sender.send_nowait(message)
            except trio.WouldBlock:
                with trio.CancelScope(shield=True):
                    await self._sender.send(message)
        except trio.BrokenResourceError:
            return False
        return True

    def offer(self, message: Mail) -> None:
        """Deliver a message if there is room, and otherwise drop it."""
        with suppress(trio.WouldBlock, trio.BrokenResourceError):
            self._sender.send_nowait(message)

    @asynccontextmanager
    async def queued(self) -> AsyncIterator[None]:
        """Stop the run's clock for the block, in which it waits in one of the host's queues."""
        await self.post(Queued(True))
        try:
            yield
        finally:
            await self.post(Queued(False))

    def close(self) -> None:
        self.receiver.close()
