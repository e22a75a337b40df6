"""Hosting: many sessions at once, their subscribers, and the caller's own tools."""

import gc
import subprocess
import sys
import threading
import weakref
from datetime import timedelta

import pytest
import trio

import quintet
from quintet import Allow, Budget, ConfigError, Deny, Policy, Rules, SessionBusy, SessionNotFound, ToolContext
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.support import events_of, fix, play


@quintet.tool
async def act(on: int) -> str:
    return "ok"


def stalled():
    return ScriptedModel(lambda prompt: trio.sleep_forever())


async def test_one_session_crashes_alone(host):
    def broken(prompt):
        raise RuntimeError("a bug")

    models = [ScriptedModel([call("act", on=1), broken if n == 7 else finish()]) for n in range(50)]
    runs = [await (await host.create_session(model=model, tools=[act])).start("Go.") for model in models]
    results = [await run.result() for run in runs]
    assert [n for n, result in enumerate(results) if result.reason != "completed"] == [7]
    assert (results[7].reason, "a bug" in results[7].error) == ("fatal_error", True)


async def test_a_session_has_one_run_at_a_time_in_any_host(host, tmp_path):
    session = await host.create_session(model=stalled(), id="s")
    run = await session.start("Go.")
    async with quintet.open_host(tmp_path / "store.db") as other:
        elsewhere = await other.open_session("s", model=ScriptedModel([say("Hi.")]))
        for attempt in (session.start, elsewhere.start, host.delete_session, other.delete_session):
            with pytest.raises(SessionBusy):
                await attempt("s")
        await run.interrupt()
        await events_of(run)
        assert (await elsewhere.run("Again.")).reason == "completed"


async def test_a_session_is_free_as_soon_as_its_last_event_is_seen(project):
    session = await project.host.create_session(project.root, model=ScriptedModel([fix(), finish(), say("Hi.")]))
    await events_of(await session.start("One."))
    assert (await session.run("Two.")).answer == "Hi."


async def test_runs_past_the_bound_wait_and_their_wait_is_not_wall_time(tmp_path):
    async with quintet.open_host(tmp_path / "s.db", max_runs=1) as host:
        first = await (await host.create_session(model=stalled())).start("Go.")
        sessions = [await host.create_session(model=ScriptedModel([say("Hi.")])) for _ in range(2)]
        waiting, abandoned = [await each.start("Go.", budget=Budget(max_seconds=0.5)) for each in sessions]
        await trio.sleep(0.6)
        assert (host.active_runs, host.queued_runs) == (1, 2)
        await abandoned.interrupt()
        assert (await abandoned.result()).reason == "user_interrupt"
        await first.interrupt()
        assert (await waiting.result()).reason == "completed"


async def test_cancelling_run_interrupts_and_cancelling_result_does_not(host):
    session = await host.create_session(model=stalled())
    with trio.move_on_after(0.3):
        await session.run("Go.")
    assert (await session.info()).status in ("user_interrupt", "new")
    run = await session.start("Go.")
    with trio.move_on_after(0.05):
        await run.result()
    assert not run.done


async def test_the_callers_own_exception_leaves_the_host_bare(tmp_path):
    async def fail_inside():
        async with quintet.open_host(tmp_path / "s.db") as host:
            await (await host.create_session(model=stalled(), id="s")).start("Go.")
            raise KeyError("theirs")

    with pytest.raises(KeyError):
        await fail_inside()
    async with quintet.open_host(tmp_path / "s.db") as host:
        assert [info.status for info in await host.list_sessions()] == ["suspended"]


async def test_a_stalled_reader_holds_up_nothing_and_misses_no_stored_event(host):
    model = ScriptedModel([*(together(say("Hm."), call("act", on=n)) for n in range(200)), finish()])
    run = await (await host.create_session(model=model, tools=[act])).start("Go.")
    async with run.events() as events:
        await run.result()
        seen = [event async for event in events]
    assert [event.seq for event in seen if event.seq] == list(range(1, run.seq + 1))
    assert 0 < sum(event.type == "text_delta" for event in seen) < 200
    assert await events_of(run, after=run.seq - 1) == seen[-1:]


async def test_a_runs_events_stop_at_its_end_and_a_sessions_can_follow_another_host(host, tmp_path):
    session = await host.create_session(model=ScriptedModel([say("One."), say("Two.")]), id="s")
    first = await session.start("Go.")
    await first.result()
    async with quintet.open_host(tmp_path / "store.db") as other:
        elsewhere = await other.open_session("s")
        async with elsewhere.events(first.seq, follow=True) as events:
            second = await session.run("Again.")
            async for event in events:
                if event.type == "stop_reason_decided":
                    break
    assert event.payload == second
    assert {event.run_id for event in await events_of(first)} == {first.id}
    assert await events_of(first, after=first.seq) == []


async def test_a_finished_run_is_freed_without_the_garbage_collector(host):
    gc.disable()
    try:
        model = weakref.ref((await play(host, [call("act", on=1), finish()], tools=[act])).model)
        with trio.move_on_after(20):
            while model():
                await trio.sleep(0.01)
    finally:
        gc.enable()
    assert (model(), host.active_runs) == (None, 0)


async def test_sessions_are_listed_paged_deleted_and_pruned(host, workspace):
    for number in range(5):
        await host.create_session(
            workspace if number == 1 else None, model=stalled(), id=f"s{number}", metadata={"n": number}
        )
    page = await host.list_sessions(limit=2)
    rest = await host.list_sessions(after=page[-1].cursor)
    assert [info.metadata["n"] for info in page + rest] == [4, 3, 2, 1, 0]
    assert [info.id for info in await host.list_sessions(workspace=workspace)] == ["s1"]
    await host.delete_session("s0")
    with pytest.raises(SessionNotFound):
        await host.open_session("s0")
    assert (await host.prune(timedelta(days=1))).sessions == 0
    assert (await host.prune(timedelta(0))).sessions == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": None}, "No model"),
        ({"model": "nobody:x"}, "Unknown provider"),
        ({"workspace": "/no/such/folder"}, "not a folder"),
        ({"id": "a/b"}, "session id"),
        ({"tools": [print]}, "not a tool"),
        ({"tools": [act, act]}, "taken"),
        ({"metadata": {"x": object()}}, "JSON"),
        ({"rules": ["shell(*)"]}, "Rules"),
    ],
)
async def test_a_wrong_session_is_refused_with_its_cause(host, options, words):
    with pytest.raises(ConfigError, match=words):
        await host.create_session(**{"model": stalled()} | options)


async def test_custom_tools_may_be_sync_take_a_context_fail_and_time_out(host):
    @quintet.tool(read_only=True)
    def where(context: ToolContext) -> dict:
        return {"main": threading.current_thread() is threading.main_thread(), "tenant": context.context}

    @quintet.tool
    def crash() -> str:
        raise SystemExit("bye")

    @quintet.tool(timeout=0.01)
    async def hang() -> str:
        await trio.sleep_forever()

    script = [together(call("where"), call("crash"), call("hang")), finish()]
    played = await play(host, script, tools=[where, crash, hang], context="acme", builtin_tools=False)
    assert played.outputs[:2] == ['{"main":false,"tenant":"acme"}', "SystemExit: bye"]
    assert played.outputs[2].startswith("Timed out")
    assert [spec.name for spec in played.model.prompts[0].tools] == ["finish", "where", "crash", "hang"]


async def test_reads_run_side_by_side_and_writes_alone_in_order(host):
    trace = []

    async def step(name: str) -> str:
        trace.append(f"+{name}")
        await trio.sleep(0.01)
        trace.append(f"-{name}")
        return name

    tools = [quintet.tool(name="r", read_only=True)(step), quintet.tool(name="w")(step)]
    batch = together(*(call(name[0], name=name) for name in ("r1", "r2", "w1", "w2", "r3")))
    played = await play(host, [batch, finish()], tools=tools)
    assert played.outputs == ["r1", "r2", "w1", "w2", "r3"]
    assert (sorted(trace[:2]), trace[4:]) == (["+r1", "+r2"], ["+w1", "-w1", "+w2", "-w2", "+r3", "-r3"])


ASKS = {"tools": [act], "rules": Rules(ask=["tool(act)"])}


async def test_an_ask_is_answered_through_the_run_and_remembered_for_the_session(host):
    model = ScriptedModel([call("act", on=1), finish(), call("act", on=2), finish()])
    session = await host.create_session(model=model, **ASKS)
    run = await session.start("Go.", interactive=True)
    async with run.events() as events:
        async for event in events:
            if event.type == "permission_requested":
                assert await run.answer(event.payload.request_id, Allow(remember=True))
                assert not await run.answer(event.payload.request_id, Deny())
    await session.run("Again, with nobody to ask.")
    assert [message.text for message in model.prompts[-1].messages if message.role == "tool"] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("on_ask", "words"),
    [
        (None, "Nobody is here"),
        (lambda ask: trio.sleep_forever(), "Nobody answered"),
        (lambda ask: 1 / 0, "on_ask failed"),
        (lambda ask: "yes", "on_ask failed"),
        (lambda ask: Deny("Not today."), "Not today."),
    ],
)
async def test_an_ask_without_a_yes_is_a_denial(host, on_ask, words):
    played = await play(host, [call("act", on=1), finish()], on_ask=on_ask, profile=Policy(ask_seconds=0.5), **ASKS)
    assert words in played.outputs[0]
    assert ([each.allowed for each in played.of("permission_resolved")], played.of("tool_started")) == ([False], [])


@pytest.mark.parametrize(
    ("policy", "reason", "asks"),
    [("retry", "completed", 2), ("degrade", "completed", 1), ("stop", "permission_denied", 1)],
)
async def test_a_denial_leads_to_its_policy(host, policy, reason, asks):
    script = [together(call("act", on=1), call("act", on=2)), finish()]
    played = await play(host, script, tools=[act], rules=Rules(ask=["tool(act)"], on_deny=policy), on_ask=None)
    assert (played.result.reason, len(played.of("permission_requested")), len(played.outputs)) == (reason, asks, 2)


async def test_rules_sandbox_and_budget_may_be_dicts_and_a_wrong_key_is_refused(project):
    options = {"rules": {"deny": ["write(calc.py)"]}, "sandbox": {"mode": "off"}, "budget": {"max_turns": 1}}
    played = await project.play([fix()], **options)
    assert (played.result.reason, played.result.changed_files) == ("budget_hard_turn", ())
    assert played.of("run_started")[0].sandbox == "none"
    for name in options:
        with pytest.raises(ConfigError, match=f"{name} is a quintet"):
            await project.play([], **{name: {"misspelt": 1}})


def test_importing_the_package_is_enough_for_its_public_modules():
    code = "import quintet; quintet.aio.open_host, quintet.testing.ScriptedModel; assert not hasattr(quintet, 'io')"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_the_users_own_call_obeys_the_rules_reaches_the_model_and_keeps_the_last_run(project):
    played = await project.play(
        [fix(), finish(), say("I see.")], rules=Rules(allow=["shell(echo *)"], deny=["shell(rm *)"])
    )
    session = played.session
    assert (await session.call_tool("shell", {"command": "rm calc.py"})).error
    assert "42" in (await session.call_tool("shell", {"command": "echo 4''2"})).output
    assert "+    return a + b" in await session.diff()
    assert list((await session.undo()).restored) == ["calc.py"]
    await session.run("What did I do?")
    assert "42" in played.model.seen()
    assert "undid" in played.model.seen()
