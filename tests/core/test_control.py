"""The caller's interrupts and steering get through at any moment, and a broken model port ends the run."""

import sqlite3
from contextlib import closing

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish, say
from tests.support import BUGGY, CHECK, play


async def test_an_interrupt_stops_a_tool_while_the_store_is_busy(host, tmp_path):
    running, cancelled = trio.Event(), trio.Event()

    @quintet.tool
    async def linger() -> str:
        running.set()
        try:
            await trio.sleep_forever()
        finally:
            cancelled.set()

    session = await host.create_session(model=ScriptedModel([call("linger")]), tools=[linger])
    run = await session.start("Go.")
    await running.wait()
    with closing(sqlite3.connect(tmp_path / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        await run.steer("This is committed, once the store is free.")
        await trio.testing.wait_all_tasks_blocked()
        await run.interrupt()
        with trio.fail_after(20):  # less than the store waits for its lock
            await cancelled.wait()
        assert not run.done
    assert (await run.result()).reason == "user_interrupt"


async def test_steering_is_acknowledged_only_if_the_model_reads_it(project):
    """It is tried at every step of the event loop from the verdict on."""
    model = ScriptedModel(lambda prompt: finish())
    session = await project.host.create_session(project.root, model=model)
    for steps in range(12):
        run = await session.start("Go.", checks=["true"])
        async with run.events() as events:
            async for event in events:
                if event.type == "acceptance_decided":
                    break
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        taken = await run.steer(f"Also {steps}.")
        await run.result()
        assert taken == (f"Also {steps}." in model.seen())


async def test_steering_during_the_last_rejected_claim_is_read(project):
    model = ScriptedModel(lambda prompt: finish())
    session = await project.host.create_session(project.root, model=model)
    run = await session.start("Go.", checks=["sleep 0.3", CHECK], profile=quintet.Policy(repair_rounds=0))
    async with run.events() as events:
        async for event in events:
            if event.type == "check_started":
                break
    taken = await run.steer("Look at the sign.")
    assert ((await run.result()).reason, project.get("calc.py")) == ("acceptance_failed", BUGGY)
    assert taken == ("Look at the sign." in model.seen())


async def test_a_model_port_that_returns_no_reply_ends_the_run(host):
    class Broken(ScriptedModel):
        async def complete(self, prompt, on_delta):
            self.prompts.append(prompt)

    played = await play(host, Broken([say("Unused.")]))
    assert (played.result.reason, played.turns) == ("fatal_error", 1)
    assert "returned NoneType" in played.result.error
