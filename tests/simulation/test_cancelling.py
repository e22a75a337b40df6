"""A caller may be cancelled at any scheduler step, against the real host and SQLite, and no session stays busy."""

import threading
from contextlib import contextmanager
from itertools import count

import pytest
import trio

import quintet
from quintet.testing import ScriptedModel, call, finish
from quintet_actors.state.transcript import ToolResult
from tests.simulation.invariants import of_prompt
from tests.simulation.scheduler import EachStep
from tests.support import events_of


@quintet.tool
async def act() -> str:
    await trio.lowlevel.checkpoint()
    return "Done."


def reply(prompt):
    of_prompt(prompt.messages)
    return finish() if isinstance(prompt.messages[-1], ToolResult) else call("act")


OPTIONS = {"model": ScriptedModel(reply, record=False), "tools": [act], "builtin_tools": False}


@contextmanager
def cancelled_at(step):
    steps = count()
    instrument = EachStep(lambda task: next(steps) == step and scope.cancel())
    with trio.CancelScope() as scope:
        trio.lowlevel.add_instrument(instrument)
        try:
            yield scope
        finally:
            trio.lowlevel.remove_instrument(instrument)


async def goes_on(host, name):
    """Each run of the session has ended, and it takes another."""
    session = await host.open_session(name, **OPTIONS)
    kinds = [event.type for event in await events_of(session)]
    assert kinds.count("run_started") == kinds.count("stop_reason_decided")
    assert (await session.run("Again.")).reason == "completed"


@pytest.mark.parametrize("method", ["start", "run", "resume"])
async def test_a_cancelled_call_leaves_its_session_free_for_any_host(host, workspace, tmp_path, method):
    async with quintet.open_host(tmp_path / "store.db") as other:
        for step in count():
            session = await host.create_session(workspace if method == "start" else None, **OPTIONS)
            if method == "resume":
                await session.run("Go.", budget=quintet.Budget(max_turns=1))
            with cancelled_at(step) as scope:
                made = await getattr(session, method)("Go.", budget=quintet.Budget(max_turns=9))
            if method == "start" and not scope.cancelled_caught:
                await made.result()
            assert (session.active_run, host.active_runs) == (None, 0)
            await goes_on(other, session.id)
            if not scope.cancel_called:
                break
    assert step > 5


async def test_a_cancelled_host_leaves_no_thread_and_no_busy_session(host, tmp_path):
    writers = store_threads()
    for step in count():
        with cancelled_at(step) as scope:
            async with quintet.open_host(tmp_path / "store.db") as doomed:
                run = await (await doomed.create_session(id=f"s{step}", **OPTIONS)).start("Go.")
                await run.result()
        assert store_threads() == writers
        if f"s{step}" in {info.id for info in await host.list_sessions(limit=1)}:
            await goes_on(host, f"s{step}")
        if not scope.cancel_called:
            break
    assert step > 20


def store_threads():
    return {thread for thread in threading.enumerate() if thread.name == "quintet-store"}
