"""One seed: a session's whole life, over several runs and processes, with every invariant checked on the way."""

import logging
import random
from collections import Counter
from contextlib import closing
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

import trio
from attrs import evolve

from quintet.cluster import stored_answers
from quintet.host import start_messages
from quintet.host.fork import copy_session
from quintet.options.prompt import prompt_of
from quintet.options.session import Settings
from quintet.store.records import RUNNING, SUSPENDED
from quintet.util.codec import to_json
from quintet_actors.events import Allow, Deny
from quintet_actors.messages import CompactNow
from quintet_actors.state.checkpoint import Contract, RunSpec, Verifier
from quintet_actors.state.checks import Check
from quintet_actors.state.ledger import Capabilities, Price
from quintet_actors.state.policy import PROFILES, Budget
from quintet_actors.state.transcript import ToolCall
from tests.simulation import invariants
from tests.simulation.invariants import require
from tests.simulation.process import ACTORS, COMMANDS, Process
from tests.simulation.scheduler import EachStep, run_seeded
from tests.simulation.store import FAILURES, InlineStore, open_database
from tests.simulation.world import PROTECTED, Disk

SESSION, SETTINGS = "session", to_json(Settings())
PRICE = Price(input=1, output=5, cache_read=0.1, cache_write=1)
ERRANDS = [CompactNow(), ToolCall(id="", name="shell", arguments='{"command": "build"}')]
# What each kind of mishap is timed by, and about how many of those a session has.
CLOCKS = (
    dict.fromkeys([*COMMANDS, "kill"], "step") | dict.fromkeys(FAILURES, "write") | {actor: actor for actor in ACTORS}
)
SPANS = {"step": 300, "write": 60} | dict(zip(ACTORS, (3000, 200, 600, 100, 60), strict=True))


class Mishap(NamedTuple):
    """`kind` happens at that step, that write to the store or that call of an actor, counted over the session."""

    kind: str
    at: int

    def __str__(self):
        return f"{self.kind}:{self.at}"


class Dice(random.Random):
    """Each seed has its own rate of faults, and its own share of waits that take no time."""

    def __init__(self, seed):
        super().__init__(seed)
        self._faults, self._instant = self.choice([0, 0.02, 0.05, 0.12]), self.choice([0.2, 0.6, 0.95])

    def fault(self, weight=1):
        return self.random() < self._faults * weight

    async def delay(self, most=1):
        if (roll := self.random()) > self._instant / 2:
            await trio.sleep(0 if roll < self._instant else self.random() * most)


def mishaps_of(seed):
    dice = random.Random(f"mishaps {seed}")
    kinds = dice.choices([*CLOCKS, "kill", "kill", "kill", "steer"], k=dice.choice([0, 1, 2, 4, 8]))
    return [Mishap(kind, dice.randrange(SPANS[CLOCKS[kind]])) for kind in kinds]


def sweep(seed, kind, stride=1):
    """One session again and again, with one mishap at each moment in turn. Run each before taking the next."""
    for at in count(0, stride):
        yield (simulation := Simulation(seed, [Mishap(kind, at)]))
        if simulation.clocks[CLOCKS[kind]] <= at:
            return


class Simulation:
    def __init__(self, seed, mishaps):
        self.seed, self.mishaps = seed, mishaps
        self.dice = dice = Dice(seed)
        self.connection, self.disk = open_database(), Disk()
        self.real_window = dice.choice([1500, 4000, 4000, 8000, 8000, 100_000, 100_000])
        window = dice.choice([self.real_window, 2 * self.real_window])
        self.capabilities = Capabilities(window=window, max_output=500, guessed=dice.random() < 0.2, prices=(PRICE,))
        self.hooked = dice.random() < 0.3
        self.clocks = Counter()
        self.processes, self.log, self.trace = [], [], []  # `log` holds the events that were committed
        self.intents, self.writes = set(), set()  # each a run's id and a call's
        self.violations = []
        self._ids, self._calls, self._process = count(1), count(1), None

    def run(self):
        """Raises Violation or Hang."""
        with (
            closing(self.connection),
            patch.object(start_messages, "new_id", self.new_id),
            patch.object(logging.getLogger("quintet"), "disabled", True),
        ):
            run_seeded(self.live, self.seed, EachStep(self.before_step, self.after_step))
        return self

    @property
    def replay(self):
        return " ".join(map(str, ["--replay", self.seed, *self.mishaps]))

    def new_id(self):
        return f"id{next(self._ids)}"

    def due(self, clock):
        """Move a clock on, and give the kinds of mishap whose time it is."""
        self.clocks[clock] += 1
        return [kind for kind, at in self.mishaps if at == self.clocks[clock] - 1 and CLOCKS[kind] == clock]

    def awaits(self, clock):
        return any(CLOCKS[kind] == clock and at >= self.clocks[clock] for kind, at in self.mishaps)

    def before_step(self, task):
        if self._process:
            self._process.before_step(task)

    def after_step(self, task):
        if self._process:
            self._process.after_step(task)

    # The session's life

    async def live(self):
        """A run, then some of: a resume, an errand, another run. Whatever was cut off is taken up again in the end."""
        await (store := InlineStore(self.connection, "maker")).create(SESSION, None, SETTINGS)
        status, wishes = "new", self.dice.choice([1, 1, 2, 3])
        while (wishes := wishes - 1) >= 0 or status in (RUNNING, SUSPENDED):
            status = await self._drive(InlineStore(self.connection, self.new_id()), wishes >= 0)
        invariants.of_session(self, await store.all_events(SESSION))

    async def _drive(self, store, free_to_choose):
        lease = await store.acquire(SESSION)
        lease = await self._answer_meanwhile(store, lease)
        start = await self._start(store, lease, await store.load(lease), free_to_choose)
        self.processes.append(process := Process(self, store, lease, start))
        self._process, files = process, dict(self.disk.files)
        await process.run()
        self._process = None
        require(not self.violations, *self.violations[:1])
        lease = await store.acquire(SESSION)
        invariants.of_run(process, lease.status, await store.load(lease), self.disk, files)
        await self._fork(store, lease)
        return lease.status

    async def _fork(self, store, lease):
        """However the run was left, a fork at any event is a whole transcript, and the last is the session's own."""
        at, name = self.dice.choice([lease.seq, self.dice.randint(0, lease.seq)]), self.new_id()
        await copy_session(store, SESSION, at, name, None, SETTINGS)
        invariants.of_transcript(forked := await store.messages(name))
        own = await store.messages(SESSION)
        require(at < lease.seq or forked[: len(own)] == own, "a fork at the last event is not the session's transcript")

    async def _answer_meanwhile(self, store, lease):
        """A person may answer while no process has the run."""
        last = await store.checkpoint(SESSION)
        for request_id in last.open_asks(trio.current_time()) if last else ():
            if self.dice.random() < 0.5:
                with patch.object(stored_answers, "time", trio.current_time):
                    await stored_answers.store_answer(store, lease, request_id, self.dice.choice([Allow(), Deny()]))
                lease = await store.acquire(SESSION)
        return lease

    async def _start(self, store, lease, saved, free_to_choose):
        last, dice = saved.checkpoint, self.dice
        if (before := self.processes[-1:]) and before[0].parked and not before[0].dead:
            return evolve(await start_messages.resumed_run(store, lease, saved, last, last.terms, None), woken=True)
        choices = ["resume", "resume", "run", *([] if last and last.waiting else ["errand"])]
        choice = dice.choice(choices) if free_to_choose else "resume"
        if not last or choice == "run":
            return start_messages.new_run(lease, saved, self._terms(), prompt_of("Make the code good."))
        if choice == "errand":
            task = dice.choice(ERRANDS)
            task = evolve(task, id=self.new_id()) if isinstance(task, ToolCall) else task
            return start_messages.one_off(lease, saved, RunSpec(), task)
        terms, words = last.terms, dice.choice([None, None, prompt_of("Go on.")])
        if lease.status not in (RUNNING, SUSPENDED):
            terms = evolve(terms, budget=dice.choice([terms.budget, Budget(max_turns=last.usage.turns + 6)]))
        return await start_messages.resumed_run(store, lease, saved, last, terms, words)

    def _terms(self):
        dice = self.dice
        names = dice.choice([[], ["test"], ["test"], ["build", "test"], ["format", "test"]])
        verifiers = [Verifier(check=Check(n), if_changed=dice.fault(3), untrusted=dice.fault(3)) for n in names]
        protect = dice.choice([(), (PROTECTED,)])
        limits = {"max_seconds": 20, "max_tool_calls": 9, "max_tokens": 15_000, "max_cost": 0.02}
        budget = {name: limit for name, limit in limits.items() if dice.random() < 0.12}
        policy = dice.choice(
            [*PROFILES.values(), PROFILES["balanced"], evolve(PROFILES["safe"], repeats=2, no_progress_limit=2)]
        )
        return RunSpec(
            contract=Contract(verifiers=tuple(verifiers), protect=protect, require_change=dice.random() < 0.2),
            policy=evolve(policy, ask_seconds=dice.choice([30, 30, None]), auto_compactions=dice.choice([0, 1, 20])),
            budget=Budget(max_turns=dice.choice([3, 8, 14]), **budget),
            approve_plan=dice.random() < 0.08,
        )

    # What the world sees. A violation is kept, since the actors would catch it as an exception.

    def _watch(self, check, *arguments):
        try:
            check(*arguments)
        except invariants.Violation as violation:
            self.violations.append(str(violation))

    def committed(self, step):
        self.log += step.events
        self.intents |= {(event.run_id, event.payload.call_id) for event in step.events if event.type == "tool_started"}

    def published(self, event):
        self.trace.append(to_json(event))
        if event.seq is not None:
            self._watch(require, self.log[event.seq - 1 : event.seq] == [event], "an event left before its commit")

    def prompted(self, prompt):
        self._watch(invariants.of_prompt, prompt.messages)
        self._watch(require, trio.current_time() < self._process.quiet_from, "the model was called after an interrupt")
        return next(self._calls)

    def began_writing(self, *call):
        self._watch(require, call in self.intents, "a write started without a committed intent")
        self._watch(require, call not in self.writes, "a write started twice")
        self._watch(require, trio.current_time() < self._process.quiet_from, "a write started after an interrupt")
        self.writes.add(call)
