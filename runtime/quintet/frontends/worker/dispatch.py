"""Handing submitted runs to the workers, from Trio."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import trio
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from quintet import Host, QuintetError, SessionBusy, StoreError, Ticket
from quintet.util.tasks import open_background

from ..shared.sessions import find_sessions
from .workflow import CONNECT_SECONDS, QUEUE, RunJob, RunWorkflow, connect

T = TypeVar("T")
Dispatch = Callable[[Ticket], Awaitable[None]]

# How often queued runs are offered again, in case their submitter died before Temporal heard of them.
SWEEP_SECONDS = 60
# Calls to Temporal at once, each in a thread.
MAX_CALLS = 16
log = logging.getLogger("quintet")


@asynccontextmanager
async def open_dispatcher(host: Host, address: str, queue: str = QUEUE) -> AsyncIterator[Dispatch]:
    """Open a function that offers a ticket's run to Temporal. If that fails, it ends the run and raises StoreError."""
    dispatcher = _Dispatcher(host, await _on_asyncio(lambda: connect(address)), queue)
    async with open_background() as nursery:
        nursery.start_soon(dispatcher.sweep)
        yield dispatcher.dispatch


class _Dispatcher:
    def __init__(self, host: Host, client: Client, queue: str) -> None:
        self._host, self._client, self._queue = host, client, queue
        self._calls = trio.CapacityLimiter(MAX_CALLS)

    async def dispatch(self, ticket: Ticket) -> None:
        """Offer a run. This is shielded, or a submitted run would wait for the next sweep."""
        with trio.CancelScope(shield=True):
            try:
                await self._offer(ticket)
            except RPCError as error:
                why = f"Temporal did not take the run: {error.message}"
                session = await self._host.open_session(ticket.session_id)
                with suppress(SessionBusy):  # only the reply was lost, and a worker has the run
                    if await session.give_up(ticket.run_id, why):
                        raise StoreError(why) from None

    async def sweep(self) -> None:
        while True:
            try:
                for info in await find_sessions(self._host, status="queued"):
                    if info.ticket:
                        await self._offer(info.ticket)
            except (RPCError, QuintetError) as error:
                log.warning("Queued runs could not be offered to Temporal again: %s", error)
            await trio.sleep(SWEEP_SECONDS)

    async def _offer(self, ticket: Ticket) -> None:
        """Start a run's workflow. Doing so twice is harmless."""
        await _on_asyncio(
            lambda: self._client.start_workflow(
                RunWorkflow.run,
                RunJob(ticket.session_id, ticket.run_id, ticket.after),
                id=f"quintet/{ticket.session_id}/{ticket.run_id}",
                task_queue=self._queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                rpc_timeout=timedelta(seconds=CONNECT_SECONDS),
            ),
            self._calls,
        )


async def _on_asyncio(call: Callable[[], Coroutine[Any, Any, T]], limiter: trio.CapacityLimiter | None = None) -> T:
    """Run a call of Temporal's client, which belongs to no loop, on a short-lived loop of its own."""
    return await trio.to_thread.run_sync(lambda: asyncio.run(call()), limiter=limiter, abandon_on_cancel=True)
