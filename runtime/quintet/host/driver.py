"""Holding a session, and driving one run of it from its start to its last commit."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError, QuintetError, SessionBusy, StoreError
from quintet_actors.events import Answer
from quintet_actors.messages import Interrupt, Start
from quintet_actors.ports import OpenModel
from quintet_actors.run import run_actors
from quintet_actors.state.result import Result, StopReason

from ..cluster import queued_runs
from ..cluster.control import RunControl
from ..cluster.stored_answers import store_answer
from ..options.run import AskOptions
from ..options.session import SessionSpec
from ..store.records import Lease, Saved, Ticket
from . import parking
from .attempts import LaunchAttempt, SessionAttempts
from .build_run import RunBuilder
from .command_hooks import CommandHooks
from .models import open_models
from .resources import Resources
from .run import Run, RunJournal
from .subscription import Feeds

log = logging.getLogger("quintet")


class Drivers:
    """The sessions that a host holds. Each has one driver: in the host by this table, and across hosts by a lease."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self.feeds = resources, Feeds(resources.store, resources.nursery)
        self.held: dict[str, Driver] = {}
        self.control = RunControl(resources.store, resources.nursery, self.held, self.end_submitted, self._store_answer)
        self.closed, self.parked = False, 0

    @asynccontextmanager
    async def hold(self, session_id: str) -> AsyncIterator["Driver"]:
        """Hold the session for the block, or until the end of a run that the block starts."""
        while other := self.held.get(session_id):
            if not other.closing:
                raise SessionBusy(f"The session {session_id!r} has a run already. Wait for it, or interrupt it.")
            await other.released.wait()  # its last event is out, so the caller is right to think it free
        if self.closed:
            raise StoreError("The host is closed. Use it only inside `async with open_host()`.")
        driver = self.held[session_id] = Driver(self, session_id)
        try:
            yield driver
        finally:
            if driver.run is None:
                await driver.release()

    async def end_submitted(self, session_id: str, run_id: str, reason: StopReason, message: str) -> bool:
        """Give its result to a submitted run that nobody drives. False if it has ended. It can be resumed."""
        async with self.hold(session_id) as driver:
            lease, saved = await driver.acquire(submitted=True)
            if not (lease.ticket and lease.ticket.run_id == run_id):
                return False
            store, workspaces = self.resources.store, self.resources.workspaces
            event = await queued_runs.end(store, workspaces, lease, saved, run_id, reason, message)
        self.feeds.publish(session_id, (event,))
        return True

    async def _store_answer(self, session_id: str, request_id: str, answer: Answer) -> bool:
        async with self.hold(session_id) as driver:
            return await store_answer(self.resources.store, await driver.take(submitted=True), request_id, answer)

    async def close(self) -> None:
        """Suspend every run, and wait for them."""
        self.closed = True
        async with trio.open_nursery() as nursery:
            for driver in self.held.values():
                nursery.start_soon(driver.stop, Interrupt(suspend=True))


class Driver:
    """A host's hold on one session, and the task that drives its run."""

    def __init__(self, drivers: Drivers, session_id: str) -> None:
        self._drivers, self._resources, self._session_id = drivers, drivers.resources, session_id
        self._lease: Lease | None = None
        self._journal: RunJournal | None = None
        self.released = trio.Event()
        self.launch_attempt: LaunchAttempt | None = None  # for a run of several attempts

    @property
    def run(self) -> Run | None:
        return self._journal.run if self._journal else None

    @property
    def closing(self) -> bool:
        """Whether its run has come to its last commit."""
        return self._journal is not None and self._journal.closing

    async def acquire(self, *, submitted: bool = False) -> tuple[Lease, Saved]:
        """Take the lease and load the session. One whose run was submitted is busy, unless `submitted` is set."""
        lease = await self.take(submitted=submitted)
        return lease, await self._resources.store.load(lease)

    async def take(self, *, submitted: bool) -> Lease:
        self._lease = await self._resources.store.acquire(self._session_id, submitted=submitted)
        return self._lease

    async def submit(self, session: SessionSpec, start: Start, options: AskOptions) -> Ticket:
        """Commit the run for some host to recover."""
        if options.get("on_ask"):
            raise ConfigError("A submitted run cannot call on_ask. Give interactive=True, and use session.answer().")
        if options.get("shared_budget"):
            raise ConfigError("A submitted run cannot keep a shared_budget. Give it to the session, or to recover().")
        resources, interactive = self._resources, options.get("interactive", False)
        storage = await queued_runs.storage_id(resources.workspaces) if session.root else ""
        rules = resources.config.rules
        return await queued_runs.submit(resources.store, self._open_lease(), start, rules, storage, interactive)

    async def drive(self, session: SessionSpec, start: Start, options: AskOptions) -> Run:
        """Start the run here, and return once that is durable. If this is cancelled, the run is interrupted."""
        models = await open_models(self._resources, session)
        lease, feeds, on_ask = self._open_lease(), self._drivers.feeds, options.get("on_ask")
        run = Run(start, feeds)
        self._journal = journal = RunJournal(run, start, lease, feeds, on_ask)
        if session.root:
            self._resources.roots[self._session_id] = session.root
        attended = on_ask is not None or options.get("interactive", bool(lease.ticket and lease.ticket.interactive))
        patience = parking.ON_ASK_SECONDS if on_ask else parking.PATIENCE_SECONDS
        patience = parking.WITH_PROCESSES_SECONDS if session.mcp else patience
        until_parked = partial(self._run_actors, session, models, journal, attended, patience)
        self._resources.nursery.start_soon(self._run, until_parked, start, journal, name=f"run {run.id}")
        self._drivers.control.watch()
        try:
            await journal.begun.wait()
        except BaseException:
            await self.stop(Interrupt())
            raise
        if run.done:
            await run.result()  # raises what kept it from starting
        return run

    async def stop(self, interrupt: Interrupt) -> None:
        with trio.CancelScope(shield=True):
            if self.run:
                await self.run.send(interrupt)
            await self.released.wait()

    async def release(self) -> None:
        if self._lease and not (self._journal and self._journal.released):
            await self._drivers.control.release(self._lease)
        self._resources.roots.pop(self._session_id, None)
        del self._drivers.held[self._session_id]
        self.released.set()

    def _open_lease(self) -> Lease:
        if self._lease is None or self._drivers.closed:
            raise StoreError("The host closed before the run could start.")
        return self._lease

    async def _run_actors(
        self,
        session: SessionSpec,
        models: tuple[OpenModel, ...],
        journal: RunJournal,
        attended: bool,
        patience: float,
        start: Start,
    ) -> Result:
        """Run the actors, until the run ends or is parked. All that they held is let go before this returns."""
        mailbox, result = journal.run.mailbox, None
        async with trio.open_nursery() as nursery:
            timer = parking.ParkingTimer(self._resources.places, mailbox, nursery, patience)
            try:
                async with AsyncExitStack() as stack:
                    builder = RunBuilder(self._resources, session, models, start, stack, nursery)
                    ports = await builder.ports(journal, mailbox.queued, attended=attended)
                    if self.launch_attempt:
                        attempts = SessionAttempts(
                            self._resources,
                            session,
                            start,
                            journal.run,
                            self.launch_attempt,
                            lambda: self._drivers.closed,
                        )
                        ports = evolve(ports, attempts=attempts)
                    ports = evolve(ports, on_idle=partial(timer.set_idle, environment=ports.environment))
                    if journal.lease.ticket and not start.woken:
                        await self._drivers.control.deliver()  # what was sent while it was queued
                    result = await run_actors(start, ports, mailbox)
            except Exception as error:
                if result:
                    log.exception("The run %s could not be cleared away", journal.run.id)
                failure = error  # raised bare below, where the nursery cannot wrap it in a group
            nursery.cancel_scope.cancel()
        if result is None:
            raise failure
        hooks, is_inner = self._resources.config.hooks, start.one_off or start.checkpoint.terms.attempt_of
        if hooks.stop and journal.ended and not is_inner:
            await CommandHooks(hooks, self._resources.processes, session).at_stop(result)
        return await session.answer.typed(result) if session.answer else result

    async def _parked(self, journal: RunJournal, suspended: Result) -> Start | None:
        self._drivers.parked += 1
        try:
            return await parking.wait_parked(self._resources.store, journal, suspended)
        finally:
            self._drivers.parked -= 1

    async def _run(
        self, until_parked: Callable[[Start], Awaitable[Result]], start: Start | None, journal: RunJournal
    ) -> None:
        """Drive the run through any parking to its end. It is shielded: an interrupt ends a run, and never tears it."""
        outcome: Result | Exception = RuntimeError("The host was torn down.")
        try:
            async with trio.open_nursery() as journal.nursery:
                journal.nursery.cancel_scope.shield = True
                try:
                    while start:
                        result, start = await until_parked(start), None
                        if journal.run.mailbox.parked:
                            start = await self._parked(journal, result)
                    outcome = result
                except QuintetError as error:
                    outcome = error
                journal.nursery.cancel_scope.cancel()
        except Exception as error:
            log.exception("The run %s could not be set up or cleared away", journal.run.id)
            outcome = outcome if isinstance(outcome, Result) else error
        finally:
            await self.release()
            journal.run.finish(outcome)
            journal.begun.set()
        if not self._drivers.closed:
            await self._resources.save_soon()
