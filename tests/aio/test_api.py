"""The public API through `quintet.aio`, with a scripted model."""

import asyncio
import contextvars
import inspect
import random
import threading
from contextlib import asynccontextmanager

import anyio
import pytest

import quintet
from quintet import aio
from quintet.aio import bridge
from quintet.host.subscription import QUEUE_SIZE
from quintet.testing import ScriptedModel, call, finish, say
from tests.aio.kit import Stall, on_asyncio
from tests.support import CHECK, fix, play

TENANT = contextvars.ContextVar("tenant", default="nobody")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@on_asyncio
async def test_a_run_edits_files_and_is_verified(store, workspace):
    async with aio.open_host(store) as host:
        played = await play(host, [fix(), finish()], workspace=workspace, checks=[CHECK])
        assert (played.result.reason, played.result.verified_by) == ("completed", "caller")
        assert "+    return a + b" in await played.session.diff()
        assert [info.id for info in await host.list_sessions()] == [played.session.id]


@on_asyncio
async def test_handles_have_the_types_and_signatures_of_the_trio_api(store):
    assert inspect.signature(aio.open_host) == inspect.signature(quintet.open_host)
    async with aio.open_host(store) as host:
        session = await host.create_session(model=ScriptedModel([Stall()]))
        run = await session.start("Go")
        assert session.active_run == run
        for handle, kind in ((host, quintet.Host), (session, quintet.Session), (run, quintet.Run)):
            assert isinstance(handle, kind)
            for name, method in inspect.getmembers(kind, inspect.iscoroutinefunction):
                assert ["self", *inspect.signature(getattr(handle, name)).parameters] == [
                    *inspect.signature(method).parameters
                ]


@on_asyncio
async def test_errors_arrive_bare(store):
    with pytest.raises(quintet.ConfigError, match="max_runs"):
        async with aio.open_host(store, max_runs=0):
            pass
    with pytest.raises(quintet.SessionNotFound):
        async with aio.open_host(store) as host:
            await host.open_session("absent")


@on_asyncio
async def test_tools_asks_observers_and_the_model_run_on_the_loop_with_the_starters_context(store):
    loop, seen = asyncio.get_running_loop(), set()

    def note(what):
        seen.add((what, TENANT.get(), asyncio.get_running_loop() is loop))

    @quintet.tool
    async def look() -> str:
        note("tool")
        return "ok"

    async def on_ask(ask):
        note("ask")
        return quintet.Allow()

    async def step(prompt):
        await asyncio.sleep(0)
        note("model")
        return call("look")

    async def serve(tenant):
        TENANT.set(tenant)
        await play(host, [step, finish()], tools=[look], rules=quintet.Rules(ask=["tool(look)"]), on_ask=on_ask)

    async with aio.open_host(store) as host:
        host.observe(lambda event: note("observer"))
        await asyncio.gather(serve("a"), serve("b"))
    assert seen == {(what, tenant, True) for what in ("tool", "ask", "model", "observer") for tenant in "ab"}


@on_asyncio
async def test_a_sync_tool_runs_in_a_thread_and_what_it_returns_is_awaited_on_the_loop(store):
    @quintet.tool
    def where():
        place = f"{TENANT.get()} {threading.current_thread().name in ('MainThread', 'quintet')}"
        return asyncio.sleep(0.001, place)

    TENANT.set("a")
    async with aio.open_host(store) as host:
        assert (await play(host, [call("where"), finish()], tools=[where])).outputs == ["a False"]


@on_asyncio
async def test_a_tool_may_call_back_into_the_api_and_ask_the_user(store):
    mine = {}

    @quintet.tool
    async def delegate(context: quintet.ToolContext) -> str:
        assert context.context is mine
        reply = await context.ask(quintet.events.QuestionAsked(request_id="q", question="Which?"))
        return (await play(host, [say(reply.text)])).result.answer

    async with aio.open_host(store) as host:
        script = [call("delegate"), finish()]
        played = await play(host, script, tools=[delegate], context=mine, on_ask=lambda _: quintet.Reply("This."))
    assert played.outputs == ["This."]


@pytest.mark.parametrize("error", [ValueError("no luck"), SystemExit(1), asyncio.CancelledError()], ids=repr)
@on_asyncio
async def test_whatever_a_tool_raises_is_a_result_for_the_model(store, error):
    @quintet.tool
    async def fail() -> str:
        raise error

    async with aio.open_host(store) as host:
        played = await play(host, [call("fail"), finish()], tools=[fail])
    assert [each.error for each in played.of("tool_finished")] == [True]
    assert played.result.reason == "completed"


def stalling_tool(stall, **options):
    @quintet.tool(**options)
    async def wait() -> str:
        await stall()

    return wait


@on_asyncio
async def test_a_timeout_cancels_the_tool_on_the_loop(store):
    async with aio.open_host(store) as host:
        played = await play(host, [call("wait"), finish()], tools=[stalling_tool(stall := Stall(), timeout=0.2)])
        assert stall.cleaned
        assert "Timed out" in played.outputs[0]


@on_asyncio
async def test_a_tool_that_ignores_cancellation_cannot_hold_the_run(store, monkeypatch, caplog):
    monkeypatch.setattr(bridge, "GRACE_SECONDS", 0.1)

    async def stubborn():
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            await asyncio.Future()

    async with aio.open_host(store) as host:
        played = await play(host, [call("wait"), finish()], tools=[stalling_tool(stubborn, timeout=0.2)])
    assert played.result.reason == "completed"
    assert "after it was cancelled" in caplog.text


@on_asyncio
async def test_cancelling_session_run_interrupts_the_run_and_waits_for_it(store):
    async with aio.open_host(store) as host:
        session = await host.create_session(
            model=ScriptedModel([call("wait")]), tools=[stalling_tool(stall := Stall())]
        )
        async with anyio.create_task_group() as group:  # it cancels again and again, as Starlette does
            group.start_soon(session.run, "Go")
            await stall.begun.wait()
            group.cancel_scope.cancel()
        assert stall.cleaned
        assert session.active_run is None
        assert (await session.info()).status == "user_interrupt"


@on_asyncio
async def test_cancelling_run_result_leaves_the_run_alone(store):
    go = asyncio.Event()

    async def step(prompt):
        await go.wait()
        return say("Late.")

    async with aio.open_host(store) as host:
        run = await (await host.create_session(model=ScriptedModel([step]))).start("Go")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(run.result(), 0.02)
        go.set()
        assert (await run.result()).answer == "Late."


@on_asyncio
async def test_a_start_cancelled_at_any_moment_leaves_no_run(store):
    async with aio.open_host(store) as host:
        for delay in range(12):
            session = await host.create_session(model=ScriptedModel(Stall()))
            starting = asyncio.ensure_future(session.start("Go"))
            await asyncio.sleep(0)
            threading.Event().wait(delay**2 / 2000)  # Trio goes on, and may finish unseen
            starting.cancel()
            with pytest.raises(asyncio.CancelledError):
                await starting
            assert host.active_runs == 0


async def start_counting(host):
    @quintet.tool
    async def count(n: int) -> int:
        return n

    model = ScriptedModel([*(call("count", n=n) for n in range(70)), finish()])
    return await (await host.create_session(model=model, tools=[count])).start("Go")


@on_asyncio
async def test_cancelled_reads_lose_no_event(store):
    chance, seqs, cancelled = random.Random(1), [], 0
    async with aio.open_host(store) as host:
        run = await start_counting(host)
        async with run.events() as events:
            while True:
                try:
                    async with asyncio.timeout(chance.choice([0, 0, 0.0002, 0.002])):
                        seqs.append((await anext(events)).seq)
                except TimeoutError:
                    cancelled += 1
                except StopAsyncIteration:
                    break
    assert cancelled
    assert seqs == list(range(1, run.seq + 1))


@on_asyncio
async def test_a_stalled_reader_holds_little_and_then_gets_every_stored_event(store):
    async with aio.open_host(store) as host:
        run = await start_counting(host)
        async with run.events() as events:
            first = await anext(events)
            await run.result()
            assert len(events._subscription._queue) <= QUEUE_SIZE < run.seq
            assert [first.seq, *[event.seq async for event in events]] == list(range(1, run.seq + 1))


@on_asyncio
async def test_an_ask_is_answered_from_the_event_stream(store):
    async with aio.open_host(store) as host:
        model = ScriptedModel([call("ask_user", question="Which?"), finish()])
        run = await (await host.create_session(model=model)).start("Go", interactive=True)
        async with run.events() as events:
            async for event in events:
                if event.type == "question_asked":
                    for request_id in run.asks:
                        assert await run.answer(request_id, quintet.Reply("The blue one."))
    assert "The blue one." in model.seen()


@on_asyncio
async def test_a_models_connection_is_entered_and_left_cleanly_by_one_task(store):
    tasks = []

    class Connected(ScriptedModel):
        @asynccontextmanager
        async def connect(self):
            tasks.append(asyncio.current_task())
            yield self
            await asyncio.sleep(0.01)
            tasks.append(asyncio.current_task())

    async with aio.open_host(store) as host:
        played = await play(host, Connected([say("Hello.")]))
        assert played.result.answer == "Hello."
        assert tasks == [tasks[0]] * 2


@on_asyncio
async def test_an_observer_sees_every_event_until_it_is_removed_and_may_raise(store, caplog):
    seen = []
    async with aio.open_host(store) as host:
        host.observe(lambda event: 1 / 0)
        remove = host.observe(seen.append)
        played = await play(host, [say("One.")])
        remove()
        await play(host, [say("Two.")])
    assert [event for event in seen if event.seq] == [event for event in played.events if event.seq]
    assert "ZeroDivisionError" in caplog.text


@on_asyncio
async def test_after_the_host_has_closed_a_run_has_its_result_and_the_store_refuses(store):
    caught_up = asyncio.Event()

    async def follow(session):
        async with session.events(follow=True) as events:
            async for event in events:
                if event.type == "budget_checked":
                    caught_up.set()
        return event

    async with aio.open_host(store) as host:
        session = await host.create_session(model=ScriptedModel([stall := Stall()]))
        run = await session.start("Go")
        waiting, following = asyncio.create_task(run.result()), asyncio.create_task(follow(session))
        await asyncio.gather(stall.begun.wait(), caught_up.wait())
    assert (await waiting).reason == "user_interrupt"
    assert await run.result() == await waiting
    assert (await following).type == "stop_reason_decided"
    for late in (session.info, lambda: session.run("Again")):
        with pytest.raises(quintet.StoreError, match="closed"):
            await late()


@on_asyncio
async def test_a_host_refuses_another_loop(store):
    async with aio.open_host(store) as host:
        with pytest.raises(RuntimeError, match="loop that opened it"):
            await asyncio.to_thread(asyncio.run, host.list_sessions())
