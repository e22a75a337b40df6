"""Parking: a run that only waits for a person leaves its actors, place and connections, and lives on in the store."""

from contextlib import suppress
from time import time
from typing import cast

import trio
from attrs import evolve

from quintet_actors.mailbox import Mailbox
from quintet_actors.messages import CallerMessage, Interrupt, Park, Start
from quintet_actors.ports import Step
from quintet_actors.ports.environment import Environment
from quintet_actors.state.checkpoint import Checkpoint
from quintet_actors.state.result import Result

from ..store.records import SUSPENDED
from ..store.sql import Store
from . import start_messages
from .places import Places
from .run import RunJournal

# A waiting run is parked as soon as another wants its place, once a program has had this long to answer.
GRACE_SECONDS = 0.1
# Otherwise it is parked after so long. It is longer for an `on_ask` at work, and for jobs, MCP servers and copies.
PATIENCE_SECONDS, ON_ASK_SECONDS, WITH_PROCESSES_SECONDS = 1, 60, 3600


class ParkingTimer:
    """Tells an idle run when to park."""

    def __init__(self, places: Places, mailbox: Mailbox, nursery: trio.Nursery, patience: float) -> None:
        self._places, self._mailbox, self._nursery, self._patience = places, mailbox, nursery, patience
        self._scope: trio.CancelScope | None = None

    def set_idle(self, idle: bool, environment: Environment | None) -> None:
        if self._scope:
            self._scope.cancel()
        self._scope = trio.CancelScope() if idle else None
        if self._scope:
            has_jobs = environment and (environment.commands.has_jobs or environment.origin)
            self._nursery.start_soon(self._wait, self._scope, WITH_PROCESSES_SECONDS if has_jobs else self._patience)

    async def _wait(self, scope: trio.CancelScope, patience: float) -> None:
        with scope:
            with trio.move_on_after(patience):
                await trio.sleep(GRACE_SECONDS)
                await self._places.wanted()
            await self._mailbox.send(Park())


async def wait_parked(store: Store, journal: RunJournal, suspended: Result) -> Start | None:
    """Wait for mail, or for an ask to expire, and give the Start that wakes the run.

    If the host closes first, the run ends as `suspended` without being woken, and this gives None.
    """
    run, lease, receiver = journal.run, journal.lease, journal.run.mailbox.receiver
    run.latest, mail = (), []
    with trio.move_on_after(max(journal.next_expiry - time(), 0) if run.asks else 0):
        mail.append(await receiver.receive())
    with suppress(trio.WouldBlock):
        while True:
            mail.append(receiver.receive_nowait())
    if mail == [Interrupt(suspend=True)]:
        run.mailbox.close()
        event = lease.next_event(suspended, cast(Checkpoint, await store.checkpoint(lease.session_id)))
        await journal.commit(Step(events=(event,), status=SUSPENDED, last=True))
        journal.publish((event,))
        return None
    saved = await store.load(lease)
    last = cast(Checkpoint, saved.checkpoint)
    start = await start_messages.resumed_run(store, lease, saved, last, last.terms, None)
    run.mailbox.parked = False
    return evolve(start, woken=True, mail=cast(tuple[CallerMessage, ...], tuple(mail)))
