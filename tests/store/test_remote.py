"""Reaching a run that another host drives. These cases run on PostgreSQL too. The model is scripted."""

import pytest
import trio

import quintet
from quintet import Allow, ConfigError, Deny, Reply, SessionBusy
from quintet.cluster import control as remote
from quintet.store import control_messages
from quintet.testing import ScriptedModel, call, finish
from tests.store.kit import gated, hang, has_status, is_running, sql, until
from tests.support import events_of, read, shell


@pytest.fixture
async def here(location):
    async with quintet.open_host(location) as host:
        yield host


@pytest.fixture
async def there(location):
    async with quintet.open_host(location) as host:
        yield host


@pytest.mark.parametrize("same_host", [True, False])
async def test_a_run_is_answered_steered_and_interrupted_from_any_host(here, there, same_host):
    model = ScriptedModel([call("ask_user", question="Which?"), hang])
    session = await there.create_session(model=model)
    handle = await (there if same_host else here).open_session(session.id)
    assert not await handle.interrupt()
    assert not await handle.steer("Nobody hears this.")
    run = await session.start("Go.", interactive=True)
    (ask,) = await until(handle.asks)
    assert ask.question == "Which?"
    assert await handle.steer("And be brief \0.")
    assert not await handle.answer("unknown", Allow())
    assert await handle.answer(ask.request_id, Reply("The second."))
    await until(lambda: len(model.prompts) == 2)
    assert not await handle.answer(ask.request_id, Deny())
    assert await handle.asks() == ()
    assert await handle.interrupt()
    assert (await run.result()).reason == "user_interrupt"
    assert [model.seen().count(text) for text in ("And be brief \0.", "The second.", "Nobody")] == [1, 1, 0]
    assert await sql(here.store, "SELECT * FROM mail") == []


async def test_of_two_answers_at_once_only_the_one_that_counted_is_true(here, there):
    model = ScriptedModel([call("ask_user", question="Which?"), hang])
    run = await (await there.create_session(id="s", model=model)).start("Go.", interactive=True)
    session, taken = await here.open_session("s"), []
    (ask,) = await until(session.asks)

    async def answer(text):
        taken.extend([text] * await session.answer(ask.request_id, Reply(text)))

    async with trio.open_nursery() as nursery:
        for text in ("left", "right"):
            nursery.start_soon(answer, text)
    await run.interrupt()
    assert [event.payload.text for event in await events_of(run) if event.type == "permission_resolved"] == taken


async def test_mail_for_a_run_that_has_ended_never_reaches_the_next(here, there, monkeypatch):
    monkeypatch.setattr(remote, "RECEIPT_SECONDS", 0.5)
    gate = trio.Event()
    session = await there.create_session(model=ScriptedModel([gated(gate, finish()), hang]))
    first = await session.start("One.")
    stale = await control_messages.recipient(here.store, session.id)
    gate.set()
    await first.result()
    second = await session.start("Two.")

    async def look_up(*_):
        monkeypatch.setattr(control_messages, "recipient", real)
        return stale  # as if the first run had ended just after the sender found it

    real = control_messages.recipient
    monkeypatch.setattr(control_messages, "recipient", look_up)
    handle = await here.open_session(session.id)
    assert not await handle.interrupt()
    assert await handle.steer("Still there?")
    assert not second.done


async def test_old_messages_that_no_run_can_take_are_cleared_away(here):
    session = await here.create_session(id="s", model=ScriptedModel([]))
    ticket = await session.submit("Go.")
    for key, run_id, taken in [("stale", "ended", None), ("taken", ticket.run_id, 1), ("waiting", ticket.run_id, None)]:
        await sql(here.store, "INSERT INTO mail VALUES (?, 's', ?, 0, ?, ?)", key, run_id, b"{}", taken)
    await session.steer("New.")
    assert await sql(here.store, "SELECT id FROM mail WHERE sent = 0") == [("waiting",)]


async def test_a_host_asks_the_store_nothing_while_it_has_no_run(there, monkeypatch):
    await (await there.create_session(model=ScriptedModel([finish()]))).run("Go.")
    reads = []
    monkeypatch.setattr(there.store, "read", reads.append)
    await trio.sleep(3 * remote.POLL_SECONDS)
    assert reads == []


async def test_a_host_that_has_lost_a_session_ends_its_run_and_its_processes(here, there, workspace):
    script = [shell("echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 600")]
    lost = await there.create_session(workspace, model=ScriptedModel(script), sandbox="off")
    run = await lost.start("Go.", on_ask=lambda _: Allow())
    await until((workspace / "pid").exists)
    await sql(here.store, "UPDATE sessions SET owner = 'lapsed'")
    session = await here.open_session(lost.id, model=ScriptedModel([finish()]))
    taken = await session.recover()
    assert "no longer holds" in (await run.result()).error
    assert not is_running(int((workspace / "pid").read_text()))
    assert (await taken.result()).reason == "completed"
    assert [e.payload.reason for e in await events_of(session) if e.type == "stop_reason_decided"] == ["completed"]


async def test_a_session_that_could_not_be_released_is_released_later(here, there, monkeypatch):
    async def fail(lease):
        monkeypatch.undo()
        raise quintet.StoreError("away")

    session = await there.create_session(model=ScriptedModel([]))
    monkeypatch.setattr(there.store, "release", fail)
    await session.recover()
    assert not await there.store.lost([session.id])
    await until(lambda: sql(here.store, "SELECT id FROM sessions WHERE owner IS NULL"))


async def test_a_submitted_run_begins_elsewhere_just_as_it_would_have_here(here, there, workspace):
    models = [ScriptedModel([finish()]) for _ in range(2)]
    options = {"protect": ["check.py"], "budget": quintet.Budget(max_turns=7)}
    direct = await here.create_session(workspace, model=models[0])
    await direct.run("Look at calc.", **options)
    session = await here.create_session(workspace, model=ScriptedModel([]))
    ticket = await session.submit("Look at calc.", **options)
    assert [(info.id, info.ticket) for info in await there.list_sessions(status="queued")] == [(session.id, ticket)]
    assert await there.list_sessions(status="crashed") == []
    worker = await there.open_session(session.id, model=models[1])
    assert await worker.recover(run_id="another") is None
    result = await (await worker.recover(run_id=ticket.run_id)).result()
    assert (result.reason, result.run_id) == ("completed", ticket.run_id)
    assert models[1].seen() == models[0].seen()
    theirs, ours = await events_of(session), await events_of(direct)
    assert [event.type for event in theirs] == [event.type for event in ours]
    assert theirs[0].payload == ours[0].payload
    assert await worker.recover(run_id=ticket.run_id) is None
    assert (await session.info()).ticket is None


async def test_what_the_submitters_config_denies_is_denied_on_the_worker(location, there, workspace):
    async with quintet.open_host(location, config=quintet.Config(deny=("read(calc.py)",))) as host:
        await (await host.create_session(workspace, id="s", model=ScriptedModel([]))).submit("Go.")
    run = await (await there.open_session("s", model=ScriptedModel([read("calc.py"), finish()]))).recover()
    assert [event.payload.error for event in await events_of(run) if event.type == "tool_finished"] == [True]


async def test_a_queued_session_is_busy_and_keeps_what_it_is_told(here, there):
    session = await here.create_session(model=ScriptedModel([]))
    with pytest.raises(ConfigError, match="on_ask"):
        await session.submit("Go.", on_ask=print)
    await session.submit("Go.")
    for refused in (session.start, session.submit, session.submit_resume):
        with pytest.raises(SessionBusy, match="workers"):
            await refused("Another.")
    for n in range(control_messages.MAX_WAITING):
        assert await session.steer(f"<{n}>")
    with pytest.raises(SessionBusy, match="already wait"):
        await session.steer("Too many.")
    model = ScriptedModel([finish()])
    await (await (await there.open_session(session.id, model=model)).recover()).result()
    places = [model.seen(0).index(text) for text in ["Go.", *(f"<{n}>" for n in range(control_messages.MAX_WAITING))]]
    assert places == sorted(places)


async def test_a_queued_run_is_interrupted_without_a_worker_and_can_be_resumed(here):
    session = await here.create_session(model=(model := ScriptedModel([finish()])))
    ticket = await session.submit("The task.")
    assert await session.interrupt()
    assert not await session.give_up(ticket.run_id, "Too late.")
    assert [(e.seq, e.run_id, e.payload.reason) for e in await events_of(session)] == [
        (1, ticket.run_id, "user_interrupt")
    ]
    again = await session.submit_resume("And more.")
    assert (await (await session.recover(run_id=again.run_id)).result()).reason == "completed"
    started = (await events_of(session, after=again.after))[0].payload
    assert (started.resumed_from, started.prompt) == (ticket.run_id, "And more.")
    assert model.seen().index("The task.") < model.seen().index("And more.")


async def test_a_closing_host_hands_a_submitted_run_on_under_its_own_id(location, here):
    session = await here.create_session(model=ScriptedModel([call("ask_user", question="Which?"), finish()]))
    ticket = await session.submit("Go.", interactive=True)
    async with quintet.open_host(location) as leaving:
        run = await (await leaving.open_session(session.id, model=(model := ScriptedModel([hang])))).recover()
        await until(lambda: model.prompts)
    assert await has_status(session, "queued")
    assert run.seq == (await session.info()).seq
    run = await session.recover()
    (ask,) = await until(session.asks)
    await session.answer(ask.request_id, Reply("That."))
    await run.result()
    events = await events_of(session)
    assert {event.run_id for event in events} == {ticket.run_id}
    assert [event.payload.reason for event in events if event.type == "stop_reason_decided"] == ["completed"]


@pytest.mark.parametrize("unseen", ["workspace", "snapshots", "checkpoint"])
async def test_a_host_refuses_a_submitted_run_whose_parts_it_cannot_see(location, here, workspace, tmp_path, unseen):
    session = await here.create_session(workspace, model=ScriptedModel([]))
    ticket = await session.submit("Go.")
    if unseen == "workspace":
        workspace.rename(tmp_path / "unmounted")
    elif unseen == "checkpoint":
        await sql(here.store, "UPDATE sessions SET checkpoint = ?", b'{"version": 99}')
    async with quintet.open_host(location, data_dir=tmp_path / "own" if unseen == "snapshots" else None) as worker:
        theirs = await worker.open_session(session.id, model=ScriptedModel([]))
        with pytest.raises(ConfigError, match=unseen.replace("checkpoint", "another version")):
            await theirs.recover()
        assert await has_status(session, "queued")
        assert await theirs.give_up(ticket.run_id, "Nobody can.")
    assert [(event.payload.reason, event.payload.error) for event in await events_of(session)] == [
        ("fatal_error", "Nobody can.")
    ]
