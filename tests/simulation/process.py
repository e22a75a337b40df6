"""One simulated process: it drives one run of the real actors, and can die at any step."""

import sys
from copy import copy
from datetime import UTC, datetime
from inspect import CO_COROUTINE, CO_GENERATOR
from math import inf
from unittest.mock import patch

import trio

from quintet.context.run_context import RunContext
from quintet_actors.errors import StoreError
from quintet_actors.events import Allow, Ask, Deny, Reply
from quintet_actors.mailbox import Mailbox
from quintet_actors.messages import Interrupt, Park, Respond, Steer
from quintet_actors.ports import OpenModel, Ports
from quintet_actors.ports.context import Opening
from quintet_actors.ports.plugins import Plugins
from quintet_actors.run import run_actors
from quintet_actors.session import actor as session_actor
from quintet_actors.session.notes import note
from quintet_actors.session.run_state import RunState
from quintet_actors.state.transcript import KEEP_RUN
from tests.simulation.hooks import dice_hooks
from tests.simulation.model import DiceModel
from tests.simulation.store import FAILURES, failure
from tests.simulation.world import TOOLS, Workspace

ACTORS = ("SessionActor", "ProviderActor", "ToolActor", "AcceptanceActor", "ProgressActor")
COMMANDS = {"interrupt": Interrupt(), "suspend": Interrupt(suspend=True), "steer": Steer(text="Also do this.")}
# An interrupt waits for the commits that are under way, and for nothing else.
GRACE_SECONDS = 1


class PlantedCrash(Exception):
    pass


class Process:
    """It is also the run's Journal and Calibration."""

    mean_error = 0.0

    def __init__(self, simulation, store, lease, start):
        self.dice, self.start, self._simulation, self._store, self._lease = (
            simulation.dice,
            start,
            simulation,
            store,
            lease,
        )
        self.dead = self.store_failed = self.crashed = self._store_lost = False
        self.result = self.live = None
        self.published, self.quiet_from = [], inf
        self.tasks_before = trio.lowlevel.current_statistics().tasks_living
        self._inbox = Mailbox()

    @property
    def parked(self):
        return self._inbox.parked

    async def run(self):
        async with trio.open_nursery() as self._people:
            for record in self.start.checkpoint.asks if self.start.woken else ():
                self._people.start_soon(self._answer, record)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._play, name="SessionActor")
            self._people.cancel_scope.cancel()

    async def _play(self):
        with patch.object(session_actor, "RunState", self._watched_record):
            try:
                self.result = await run_actors(self.start, self._ports(), self._inbox)
            except* PlantedCrash:  # as the run was set up or ended, which leaves it as a dead process would
                self.dead = True

    def _watched_record(self, start, ports):
        record = RunState(start, ports)
        self.live = self.live or record
        return record

    def _ports(self):
        simulation = self._simulation
        workspace = Workspace(self, simulation.disk)
        return Ports(
            models=(OpenModel(DiceModel(self, simulation.real_window), simulation.capabilities, self),),
            context=RunContext(self._gather, None),
            journal=self,
            guard=workspace,
            environment=workspace,
            examiner=workspace,
            now=lambda: datetime.fromtimestamp(trio.current_time(), UTC),
            new_id=simulation.new_id,
            attended=self.dice.random() < 0.8 or self.start.woken,
            on_idle=self._on_idle,
            plugins=dice_hooks(self.dice) if simulation.hooked else Plugins(),
        )

    def _on_idle(self, idle):
        if idle and self.dice.random() < 0.5:
            self._people.start_soon(self._park)

    async def _park(self):
        await self.dice.delay(20)
        await self._inbox.send(Park())

    async def _gather(self, notify):
        await self.dice.delay(3)
        notes = () if self.start.resumed_from or self.start.one_off else (note("The terms.", KEEP_RUN),)
        return Opening(system="You are simulated.", tools=TOOLS, notes=notes)

    def record(self, error_ratio):
        self.mean_error = (self.mean_error + error_ratio) / 2

    # Mishaps

    def before_step(self, task):
        for kind in self._simulation.due("step"):
            self.dead |= kind == "kill"  # from here on it reaches nothing, and the interrupt only clears it away
            if kind != "steer":
                self.quiet_from = min(self.quiet_from, trio.current_time() + GRACE_SECONDS)
            self._inbox.offer(COMMANDS.get(kind, Interrupt()))
        self._actor = task.name.rpartition(".")[2]
        if self._simulation.awaits(self._actor):
            sys.setprofile(self._before_call)

    def after_step(self, task):
        sys.setprofile(None)

    def _before_call(self, frame, event, argument):
        """An actor's steps, for a crash, are the calls that it makes of the core's plain functions."""
        if event == "call" and not frame.f_code.co_flags & (CO_COROUTINE | CO_GENERATOR):
            core = frame.f_globals.get("__name__", "").startswith("quintet_actors")
            if core and self._simulation.due(self._actor):
                self.crashed = True
                raise PlantedCrash(frame.f_code.co_qualname)

    # The Journal

    async def commit(self, step):
        due = set(self._simulation.due("write")).intersection(FAILURES)
        self._store_lost |= "store_lost" in due
        with trio.CancelScope(shield=True):
            await self.dice.delay(0.1)
            try:
                if self.dead or self._store_lost or "write_refused" in due:
                    raise failure()
                await self._store.commit(self._lease if not due else copy(self._lease), step)
                self._simulation.committed(step)
                await self.dice.delay(0.1)
                if due:
                    raise failure()
            except StoreError:
                self.store_failed = True
                raise

    def publish(self, events):
        for event in () if self.dead else events:
            self._simulation.published(event)
            self.published.append(event)
            if isinstance(event.payload, Ask):
                self._people.start_soon(self._answer, event.payload)

    async def _answer(self, ask):
        """A person may take longer than an ask lasts, and may answer twice."""
        for _ in range(self.dice.choice([1, 1, 2])):
            await self.dice.delay(40)
            answer = self.dice.choice([Allow(), Allow(), Allow(remember=True), Deny("No."), Reply("This one.")])
            await self._inbox.send(Respond(request_id=ask.request_id, answer=answer))

    # What the world sees

    def watch(self, holds, broken):
        self._simulation.violations += [] if holds else [broken]

    def prompted(self, prompt):
        return 0 if self.dead else self._simulation.prompted(prompt)

    def began_writing(self, context):
        if not self.dead:
            self._simulation.began_writing(context.run_id, context.call_id)
