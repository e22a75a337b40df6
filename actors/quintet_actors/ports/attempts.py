"""The attempts port: runs that try one task side by side, each in a session and a private copy of its own."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from ..events import Answer, Ask
from ..state.checkpoint import Checkpoint
from ..state.result import Attempt
from ..state.transcript import Message


class Attempts(Protocol):
    def plan(self, count: int) -> tuple[Attempt, ...]:
        """Name the attempts, and give each its model."""

    async def race(
        self,
        state: Checkpoint,
        messages: tuple[Message, ...],
        ask: Callable[[Ask, Attempt], Awaitable[Answer]],
        ended: Callable[[Attempt], Awaitable[object]],
    ) -> None:
        """Run those of `state.attempts` that have not ended, until one is accepted, and then interrupt the rest.

        Cancellation interrupts them all. Either way it waits for each, and reports it to `ended`.
        """

    async def outcome(self, attempt: Attempt) -> tuple[Checkpoint | None, tuple[Message, ...]]:
        """An attempt's last state, and its transcript."""
