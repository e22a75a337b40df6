"""Holding a session, and driving one run of it from its start to its last commit."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import trio

from quintet_actors.errors import QuintetError, SessionBusy, StoreError
from quintet_actors.messages import Interrupt, Start
from quintet_actors.run import run_actors
from quintet_actors.state.result import Result

from ..options.run import AskOptions
from ..options.session import SessionSpec
from ..store.records import Lease, Saved
from . import crowd
from .build_run import OpenModel, Wiring
from .run import Run, RunJournal

if TYPE_CHECKING:
    from .host import Host

log = logging.getLogger("quintet")


class Driver:
    """One session has one driver: in this host by `host.drivers`, and across hosts by the store's lease."""

    def __init__(self, host: "Host", session_id: str) -> None:
        self.root: Path | None = None
        self.journal: RunJournal | None = None
        self._host, self._session_id = host, session_id
        self._lease: Lease | None = None
        self._gone = trio.Event()

    @classmethod
    @asynccontextmanager
    async def holding(cls, host: "Host", session_id: str) -> AsyncIterator[Self]:
        """Hold the session for the block, or until the end of a run that the block launches."""
        while other := host.drivers.get(session_id):
            if not (other.journal and other.journal.closing):
                raise SessionBusy(f"The session {session_id!r} has a run already. Wait for it, or interrupt it.")
            await other._gone.wait()  # its last event is out, so the caller is right to think it free
        if host.closed:
            raise StoreError("The host is closed. Use it only inside `async with open_host()`.")
        driver = host.drivers[session_id] = cls(host, session_id)
        try:
            yield driver
        finally:
            if driver.journal is None:
                await driver._let_go()

    async def acquire(
        self, kit: SessionSpec | None = None, title: str = "", *, submitted: bool = False
    ) -> tuple[Lease, Saved]:
        """Take the lease and load the session. A `kit`'s settings become the stored ones."""
        settings = kit.stored if kit else None
        self._lease = await self._host.store.acquire(self._session_id, settings, title, submitted=submitted)
        return self._lease, await self._host.store.load(self._lease)

    async def launch(self, kit: SessionSpec, model: OpenModel, start: Start, options: AskOptions) -> Run:
        """Returns once the start is durable. If this is cancelled, the run is interrupted."""
        if self._lease is None or self._host.closed:
            raise StoreError("The host closed before the run could start.")
        run, on_ask = Run(start, self._host.feeds), options.get("on_ask")
        self.root, self.journal = kit.root, RunJournal(run, self._lease, self._host.feeds, on_ask)
        ticket = self._lease.ticket
        attended = on_ask is not None or options.get("interactive", bool(ticket and ticket.interactive))
        self._host.nursery.start_soon(self._drive, kit, model, start, self.journal, attended, name=f"run {run.id}")
        self._host.remote.watch()
        try:
            await self.journal.begun.wait()
        except BaseException:
            await self.stop(Interrupt())
            raise
        if run.done:
            await run.result()  # raises what kept it from starting
        return run

    async def stop(self, interrupt: Interrupt) -> None:
        with trio.CancelScope(shield=True):
            if self.journal:
                await self.journal.run.send(interrupt)
            await self._gone.wait()

    async def _drive(
        self, kit: SessionSpec, model: OpenModel, start: Start, journal: RunJournal, attended: bool
    ) -> None:
        """Shielded, because a run is ended by an interrupt and never torn. Nothing escapes to the other runs."""
        outcome: Result | Exception = RuntimeError("The host was torn down.")
        try:
            with trio.CancelScope(shield=True), crowd.joined():
                async with trio.open_nursery() as journal.nursery:
                    try:
                        async with AsyncExitStack() as stack:
                            wiring = Wiring(self._host, kit, model, start, stack, journal.nursery)
                            ports = await wiring.ports(journal, attended=attended)
                            if journal.lease.ticket:
                                await self._host.remote.deliver()  # what was sent while it was queued
                            outcome = await run_actors(start, ports, journal.run.inbox)
                    except QuintetError as error:
                        outcome = outcome if isinstance(outcome, Result) else error
                    journal.nursery.cancel_scope.cancel()
        except Exception as error:
            log.exception("The run %s could not be set up or cleared away", journal.run.id)
            outcome = outcome if isinstance(outcome, Result) else error
        finally:
            await self._let_go()
            journal.run.finish(outcome)
            journal.begun.set()
        await self._host.save_soon()

    async def _let_go(self) -> None:
        if self._lease and not (self.journal and self.journal.released):
            await self._host.remote.release(self._lease)
        del self._host.drivers[self._session_id]
        self._gone.set()
