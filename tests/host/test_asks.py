"""Asks outlive their process, and a run that waits on one holds nothing. The model is scripted."""

import gc
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest
import trio

import quintet
from quintet import Allow, Deny, Policy, Reply
from quintet.host import parking
from quintet.testing import ScriptedModel, call, finish, together
from quintet_actors.session.actor import SessionActor
from tests.security.kit import needs_sandbox
from tests.support import CHECK, PYTHON, events_of, fix, plan, read, shell, write

ASK = quintet.Rules(ask=["tool(refund)"])
REFUND = call("refund", cents=5)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(parking, "GRACE_SECONDS", 0)
    monkeypatch.setattr(parking, "PATIENCE_SECONDS", 0)


class Service:
    """One session in a store, which hosts come to and leave."""

    def __init__(self, folder):
        self.folder, self.store, self.paid = folder, folder / "0.db", []

        @quintet.tool
        async def refund(cents: int) -> str:
            """Refund a customer."""
            self.paid.append(cents)
            return "Refunded."

        self.tools = [refund]

    @asynccontextmanager
    async def open(self, *script):
        async with quintet.open_host(self.store, data_dir=None) as self.host:
            self.model = ScriptedModel(script)
            yield await self.host.open_session("s", model=self.model, tools=self.tools)

    async def leave_waiting(self, how, script, workspace=None, rules=ASK, sandbox=None, **options):
        """Run up to an ask. A crash is the store as it was at that moment."""
        async with quintet.open_host(self.store) as host:
            model = ScriptedModel(script)
            session = await host.create_session(
                workspace, id="s", model=model, tools=self.tools, rules=rules, sandbox=sandbox
            )
            await session.start("Do it.", interactive=True, **options)
            async with session.events() as events:
                async for event in events:
                    if isinstance(event.payload, quintet.Ask):
                        break
            assert isinstance(event.payload, quintet.Ask)
            while how == "parked" and not host.parked_runs:
                await trio.sleep(0.01)
            with closing(sqlite3.connect(self.store)) as live, closing(sqlite3.connect(":memory:")) as copy:
                live.backup(copy)
                image = copy.serialize()
        if how == "crash":
            for file in self.folder.glob("0.db-[ws]??"):
                file.unlink()
            self.store.write_bytes(image)
        return event.payload


@pytest.fixture
def service(tmp_path):
    (tmp_path / "store").mkdir()
    return Service(tmp_path / "store")


@pytest.fixture(params=["suspend", "parked", "crash"])
def how(request):
    return request.param


async def parked(host, count=1):
    while host.parked_runs != count:
        await trio.sleep(0.01)


async def resolutions(session):
    return [event.payload for event in await events_of(session) if event.type == "permission_resolved"]


async def test_an_ask_keeps_its_id_through_restarts_and_its_call_runs_once(service, how):
    ask = await service.leave_waiting(how, [together(REFUND, call("todo_write", todos=[]))])
    assert ask.arguments == '{"cents": 5}'
    async with service.open() as session:
        run = await session.recover(interactive=True)
        await parked(service.host)
        assert list(run.asks.values()) == [ask]
    async with service.open(finish()) as session:
        assert await session.asks() == (ask,)
        run = await session.recover(interactive=True)
        assert await session.answer(ask.request_id, Allow())
        assert not await session.answer(ask.request_id, Deny())
        assert ((await run.result()).reason, service.paid) == ("completed", [5])
        assert [m.text for m in await session.messages() if m.role == "tool"] == ["Refunded.", "There are no todos."]
        assert [(each.request_id, each.allowed) for each in await resolutions(session)] == [(ask.request_id, True)]


@pytest.mark.parametrize(("answer", "paid"), [(Allow(), [5]), (Deny("Too much."), [])])
async def test_an_ask_can_be_answered_while_no_process_has_its_run(service, how, answer, paid):
    ask = await service.leave_waiting(how, [REFUND])
    async with quintet.open_host(service.store) as host:
        session = await host.open_session("s")
        assert not await session.steer("Hello?")
        assert [await session.answer(ask.request_id, each) for each in (answer, Allow())] == [True, False]
        assert await session.asks() == ()
    async with service.open(finish()) as session:
        assert ((await session.resume()).reason, service.paid) == ("completed", paid)
        assert ("Too much." in service.model.seen()) == (not paid)
        assert [each.unanswered for each in await resolutions(session)] == [False]


@pytest.mark.parametrize("going_on", ["resume", "run"])
async def test_with_nobody_to_answer_an_old_ask_is_closed_as_unanswered(service, how, going_on):
    ask = await service.leave_waiting(how, [REFUND])
    async with service.open(finish()) as session:
        with pytest.raises(quintet.SessionBusy, match="waits on an ask"):
            await session.compact()
        assert ((await getattr(session, going_on)("Go on.")).reason, service.paid) == ("completed", [])
        assert [(each.request_id, each.unanswered) for each in await resolutions(session)] == [(ask.request_id, True)]
        assert "Not run" in service.model.seen()
        assert "denied" not in service.model.seen()
        assert not await session.answer(ask.request_id, Allow())


async def test_a_plan_and_a_question_outlive_their_process(service, how):
    ask = await service.leave_waiting(how, [plan()], plan=True)
    async with service.open(call("ask_user", question="Which?")) as session:
        assert await session.answer(ask.request_id, Allow())
        await session.recover(interactive=True)
        await parked(service.host)
        (question,) = await session.asks()
    async with service.open(finish()) as session:
        assert await session.answer(question.request_id, Reply("The red one."))
        await session.resume()
        assert "The plan is approved." in service.model.seen()
        assert "The red one." in service.model.seen()


async def test_a_sub_agent_goes_on_from_its_ask(service, how, project):
    script = [call("spawn_agent", role="coder", task="Pay."), write("a.txt"), together(write("b.txt"), REFUND)]
    ask = await service.leave_waiting(how, script, project.root)
    async with service.open() as session:
        await session.recover(interactive=True)
        await parked(service.host)
    async with service.open(finish("CHILD DONE"), finish()) as session:
        assert await session.answer(ask.request_id, Allow())
        result = await session.resume()
        assert (result.reason, result.changed_files, result.usage.turns) == ("completed", ("a.txt", "b.txt"), 5)
        assert (service.paid, "CHILD DONE" in service.model.seen()) == ([5], True)
        started = [event.payload.tool for event in await events_of(session) if event.type == "tool_started"]
        assert started.count("write_file") == 2


async def test_a_run_parks_only_when_its_other_sub_agents_are_done_and_keeps_their_reports(project):
    project.put({".env": "A=1"})
    release, slow_turns = trio.Event(), []

    async def model(prompt):
        task, first = prompt.messages[0].text, not any(m.role == "assistant" for m in prompt.messages)
        if task == "SLOW":
            slow_turns.append(1)
            await release.wait()
        elif first:
            spawns = (call("spawn_agent", role="researcher", task=task) for task in ("SLOW", "NOSY"))
            return read(".env") if task == "NOSY" else together(*spawns)
        return finish()

    run = await (await project.host.create_session(project.root, model=ScriptedModel(model))).start(
        "Go.", interactive=True
    )
    while not (run.asks and slow_turns):
        await trio.sleep(0.01)
    await trio.sleep(0.1)
    assert not project.host.parked_runs
    release.set()
    await parked(project.host)
    assert await run.answer(*run.asks, Allow())
    assert ((await run.result()).reason, slow_turns) == ("completed", [1])


async def test_an_ask_about_a_claim_outlives_its_process(service, how, project):
    project.put({"quintet.toml": f"checks = [{CHECK!r}]"})
    ask = await service.leave_waiting(how, [fix(), finish("Mended.")], project.root, sandbox="off")
    async with service.open() as session:
        assert await session.answer(ask.request_id, Allow())
        result = await session.resume()
    assert (result.reason, result.verified_by, result.answer) == ("completed", "caller", "Mended.")


async def test_the_ask_about_changed_tests_outlives_its_process(service, project):
    test = "import calc, unittest\nclass T(unittest.TestCase):\n    def test(self): assert calc.add(2, 3) == {}\n"
    project.put({"test_calc.py": test.format(5)})
    script = [write("test_calc.py", test.format(-1)), finish(), finish()]
    ask = await service.leave_waiting("parked", script, project.root, checks=[f"{PYTHON} -B -m unittest"])
    assert isinstance(ask, quintet.events.TestChangesRequested)
    async with service.open() as session:
        assert await session.answer(ask.request_id, Allow())
        result = await session.resume()
    assert (result.reason, result.verified_by) == ("completed", "caller")


@needs_sandbox
@pytest.mark.parametrize("line", [{"command": "echo once >> ran", "network": True}, {"command": "git tag once"}])
async def test_an_ask_for_the_network_or_for_git_outlives_its_process(service, project, line):
    ask = await service.leave_waiting("parked", [call("shell", **line)], project.root)
    async with service.open(finish()) as session:
        assert await session.answer(ask.request_id, Allow())
        await session.resume()
        assert [event.payload.error for event in await events_of(session) if event.type == "tool_finished"] == [False]
    assert project.get("ran") == "once\n" or project.get(".git/refs/tags/once")


@pytest.mark.parametrize(
    ("how", "delegated", "isolate"),
    [
        ("parked", False, False),
        ("parked", True, False),
        ("crash", True, False),
        ("suspend", False, True),
        ("crash", True, True),
    ],
)
async def test_what_the_user_edits_while_a_run_waits_is_not_the_runs(service, project, how, delegated, isolate):
    before = [call("spawn_agent", role="coder", task="Pay.")] if delegated else []
    ask = await service.leave_waiting(how, [write("a.txt"), *before, REFUND], project.root, isolate=isolate)
    project.put({"mine.txt": "The user's."})
    async with service.open(finish(), finish()) as session:
        assert await session.answer(ask.request_id, Allow())
        assert ((await session.resume()).changed_files, project.get("a.txt")) == (("a.txt",), "x")
        await session.undo()
    assert (project.get("mine.txt"), project.get("a.txt")) == ("The user's.", None)


@pytest.mark.parametrize("how", ["suspend", "crash"])
async def test_an_attempts_ask_keeps_its_id(service, how, project):
    options = {"attempts": 2, "checks": [CHECK]}
    ask = await service.leave_waiting(how, [REFUND] * 2, project.root, **options)
    async with service.open() as session:
        run = await session.recover(interactive=True)
        while not (ask.request_id in run.asks or run.done):
            await trio.sleep(0.01)
        assert ask.request_id in run.asks


async def test_an_approval_does_not_cover_an_edit_that_has_become_another(service, project):
    rules = quintet.Rules(ask=["write(**)"])
    ask = await service.leave_waiting("suspend", [fix()], project.root, rules)
    project.put({"calc.py": (now := f"import os\n{project.get('calc.py')}")})
    async with service.open(finish()) as session:
        assert await session.answer(ask.request_id, Allow())
        await session.resume()
    assert project.get("calc.py") == now


async def test_an_ask_expires_only_if_ask_seconds_is_set(service, host):
    assert Policy().ask_seconds is None
    session = await host.create_session(model=ScriptedModel([REFUND, finish()]), tools=service.tools, rules=ASK)
    assert (await session.run("Pay.", interactive=True, profile=Policy(ask_seconds=0.3))).reason == "completed"
    assert [(each.unanswered, "0.3 seconds" in each.text) for each in await resolutions(session)] == [(True, True)]


async def test_a_parked_run_can_be_steered_and_interrupted(service, host):
    session = await host.create_session(model=ScriptedModel([REFUND]), tools=service.tools, rules=ASK)
    run = await session.start("Pay.", interactive=True)
    await parked(host)
    assert await run.steer("Be quick.")
    await run.interrupt()
    assert (await run.result()).reason == "user_interrupt"
    kinds = [event.type for event in await events_of(run)]
    assert [kinds.count(each) for each in ("run_started", "permission_requested", "permission_resolved")] == [1, 1, 1]
    assert [m.text for m in await session.messages()][-2:] == ["Not run: the run was stopped first.", "Be quick."]


async def test_a_run_keeps_its_jobs_while_no_other_wants_its_place(service, project):
    script = [shell("sleep 60", background=True), REFUND, finish()]
    async with quintet.open_host(":memory:", max_runs=1) as host:
        rules, model = ASK + quintet.Rules(allow=["shell(*)"]), ScriptedModel(script)
        session = await host.create_session(project.root, model=model, tools=service.tools, rules=rules)
        run = await session.start("Pay.", interactive=True)
        while not run.asks:
            await trio.sleep(0.01)
        await trio.sleep(0.1)
        assert not host.parked_runs
        await (await host.create_session(model=ScriptedModel([finish()]))).run("Hello.")
        await run.answer(*run.asks, Allow())
        await run.result()
    assert "background jobs were ended" in model.seen()


async def test_many_runs_wait_with_no_actors_and_all_finish_after_a_restart(service):
    model = ScriptedModel(lambda prompt: REFUND if len(prompt.messages) == 1 else finish(), record=False)
    names, options = [f"s{n}" for n in range(60)], {"model": model, "tools": service.tools}
    async with quintet.open_host(service.store, max_runs=3) as host:
        for name in names:
            await (await host.create_session(id=name, rules=ASK, **options)).start("Pay.", interactive=True)
        await parked(host, len(names))
        gc.collect()
        assert not [each for each in gc.get_objects() if type(each) is SessionActor and each._start.session_id in names]
        assert host.active_runs == 0
    async with quintet.open_host(service.store, max_runs=3) as host:
        runs = [await (await host.open_session(name, **options)).recover(interactive=True) for name in names]
        assert all([await run.answer(*run.asks, Allow()) for run in runs])
        assert {(await run.result()).reason for run in runs} == {"completed"}
    assert service.paid == [5] * len(names)
