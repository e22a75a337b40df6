"""One session does not hurt the others of its host. The model is scripted."""

import os
import resource
import threading

import pytest
import trio

import quintet
from quintet.testing import ScriptedModel, call, finish
from tests.support import write


async def test_a_writing_run_holds_few_descriptors_however_deep_its_workspace(host, tmp_path):
    counts, waiting = [], trio.Semaphore(0)

    async def wait(_):
        waiting.release()
        await trio.sleep_forever()

    for number in range(6):
        (workspace := tmp_path / "a/b/c/d" / str(number)).mkdir(parents=True)
        await (await host.create_session(workspace, model=ScriptedModel([write("a"), wait]))).start("Write.")
        await waiting.acquire()
        counts.append(len(os.listdir("/dev/fd")))
    assert counts[-1] - counts[0] <= 5 * 6


async def test_runs_wait_for_descriptors_and_do_not_fail(tmp_path):
    reasons, limits = [], resource.getrlimit(resource.RLIMIT_NOFILE)

    async def one(host, number):
        async def once_all_have_started(_):
            while len(reasons) + host.active_runs + host.queued_runs < 50:
                await trio.sleep(0.01)
            return finish()

        (workspace := tmp_path / str(number)).mkdir()
        session = await host.create_session(workspace, model=ScriptedModel([write("a"), once_all_have_started]))
        reasons.append((await session.run("Write.")).reason)

    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 140, limits[1]))
    try:
        async with quintet.open_host(":memory:") as host, trio.open_nursery() as nursery:
            for number in range(50):
                nursery.start_soon(one, host, number)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert reasons == ["completed"] * 50


@pytest.mark.parametrize("waiter", ["callback", "tool"])
async def test_a_hundred_waiting_sync_functions_do_not_hold_up_a_sync_tool(host, waiter):
    waiting, over = [], threading.Event()

    def wait(*_):
        waiting.append(True)
        over.wait()
        return quintet.Deny()

    @quintet.tool
    def work(slow: bool) -> str:
        return wait() if slow else "Done."

    try:
        for _ in range(100):
            rules = {"ask": ["tool(work)"] if waiter == "callback" else []}
            model = ScriptedModel([call("work", slow=True)])
            session = await host.create_session(model=model, tools=[work], rules=rules)
            await session.start("Work.", on_ask=wait)
        with trio.fail_after(30):
            while len(waiting) < 100:
                await trio.sleep(0.01)
            session = await host.create_session(model=ScriptedModel([]), tools=[work])
            assert (await session.call_tool("work", {"slow": False})).output == "Done."
    finally:
        over.set()
