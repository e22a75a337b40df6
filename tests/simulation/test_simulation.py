"""The real actors keep their promises under seeded delays and faults, and the simulation can tell when they do not.

Some sweeps here take strides, for speed. `python -m tests.simulation --sweep SEED` leaves no moment out.
"""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
import trio
from attrs import evolve

from quintet_actors.acceptance.kinds import by_trials
from quintet_actors.acceptance.kinds.base import PASS
from quintet_actors.messages import Interrupt
from quintet_actors.session.inbox import SessionInbox
from quintet_actors.session.run_state import RunState
from quintet_actors.session_link import SessionLink
from quintet_actors.state.result import StopReason
from quintet_actors.tool.batch import Batch
from tests.simulation.invariants import Violation
from tests.simulation.process import ACTORS, COMMANDS
from tests.simulation.scheduler import run_seeded
from tests.simulation.simulation import Simulation, mishaps_of, sweep
from tests.simulation.store import FAILURES

SEEDS = 200
MOST_EVENTS = 90  # of the session that is swept, whose cost grows with the square of its length
EVENTFUL = {"subagent_finished", "compact_applied", "permission_requested", "check_started"}


def played(simulations):
    for simulation in simulations:
        try:
            yield simulation.run()
        except Exception as error:
            error.add_note(f"python -m tests.simulation {simulation.replay}")
            raise


def seeded(seeds):
    return played(Simulation(seed, mishaps_of(seed)) for seed in range(seeds))


@pytest.fixture(scope="module")
def eventful():
    """The seed of a short session in which all five actors have work. The search begins where it last ended."""
    for simulation in played(Simulation(seed, []) for seed in count(1344)):
        kinds = {event.type for event in simulation.log}
        if kinds >= EVENTFUL and len(simulation.writes) > 1 and len(simulation.log) < MOST_EVENTS:
            return simulation.seed
    raise AssertionError


def test_every_seed_keeps_every_promise():
    processes = [process for simulation in seeded(SEEDS) for process in simulation.processes]
    reasons = {process.result.reason for process in processes if not (process.dead or process.parked)}
    assert len(reasons) >= len(StopReason) - 2, "the seeds no longer reach most ways of stopping"
    assert all(any(getattr(each, fate) for each in processes) for fate in ("dead", "crashed", "store_failed", "parked"))


@pytest.mark.parametrize("kind", [*COMMANDS, "kill", *FAILURES])
def test_a_mishap_at_any_moment_breaks_no_promise(eventful, kind):
    stride = {"kill": 3, "suspend": 5, "steer": 5}.get(kind, 1)
    traces = {tuple(simulation.trace) for simulation in played(sweep(eventful, kind, stride))}
    assert len(traces) > 15


@pytest.mark.parametrize(("actor", "stride"), list(zip(ACTORS, (37, 4, 11, 3, 1), strict=True)))
def test_an_actor_may_crash_at_any_of_its_calls(eventful, actor, stride):
    crashed = [each for simulation in played(sweep(eventful, actor, stride)) for each in simulation.processes]
    errors = [each.result.error for each in crashed if each.crashed and not each.dead]
    assert sum("PlantedCrash" in (error or "") for error in errors) > 10


def test_a_seed_replays_to_the_byte_in_another_process(eventful):
    trace = Simulation(eventful, mishaps_of(eventful)).run().trace
    command = [sys.executable, "-m", "tests.simulation", "--replay", str(eventful)]
    env, root = os.environ | {"PYTHONHASHSEED": "random"}, Path(__file__).parents[2]
    assert subprocess.run(command, cwd=root, env=env, capture_output=True, check=True).stdout.splitlines() == trace


def test_trio_still_takes_its_order_of_tasks_from_our_seed():
    async def race():
        async def arrive(number):
            order.append(number)

        order = []
        async with trio.open_nursery() as nursery:
            for number in range(20):
                nursery.start_soon(arrive, number)
        return tuple(order)

    assert len({run_seeded(race, 1) for _ in range(10)}) == 1
    assert len({run_seeded(race, seed) for seed in range(10)}) == 10


async def not_waiting(link, message):
    await link.post(message(trio.open_memory_channel(1)[0]))


def forgetting_the_crash(batch, hold_back=Batch._hold_back):
    batch.request = evolve(batch.request, recovering=False)
    hold_back(batch)


def deaf_to_interrupts(inbox, message, serve=SessionInbox._serve):
    if not isinstance(message, Interrupt):
        serve(inbox, message)


def publishing_at_once(record, payload, emit=RunState.emit):
    emit(record, payload)
    record._journal.publish(record.unsaved[-1:])


@pytest.mark.parametrize(
    ("owner", "name", "bug", "complaint"),
    [
        (SessionLink, "commit", not_waiting, "without a committed intent"),
        (Batch, "_hold_back", forgetting_the_crash, "started twice"),
        (RunState, "close_calls", lambda record: None, "a call has no result"),
        (RunState, "emit", publishing_at_once, "before its commit"),
        (SessionInbox, "_serve", deaf_to_interrupts, "after an interrupt"),
        (by_trials, "judge_exit", lambda ended: PASS, "the caller's check fails"),
    ],
)
def test_a_planted_bug_is_found(monkeypatch, owner, name, bug, complaint):
    monkeypatch.setattr(owner, name, bug)
    with pytest.raises(Violation, match=complaint):
        list(seeded(SEEDS))
