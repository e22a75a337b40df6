"""Real workers, Temporal and PostgreSQL. The model is scripted."""

import asyncio
import json
import signal
import sys
from collections import Counter

import pytest
import trio
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError

import quintet
from quintet import aio
from quintet.frontends.worker import activities
from quintet.frontends.worker.dispatch import open_dispatcher
from quintet.frontends.worker.workflow import connect
from tests.cluster.kit import KEY, ending, whole_story
from tests.cluster.services import PASSWORD, free_port
from tests.server.kit import frames
from tests.store.kit import has_status, is_running, sql, until
from tests.support import events_of

LINGER = "echo $$ > ../pid.tmp; mv ../pid.tmp ../pid; exec sleep 600"


async def lingering(cluster):
    await until((cluster.folder / "pid").exists)
    return int((cluster.folder / "pid").read_text())


async def test_only_ids_reach_temporal_and_a_second_attempt_starts_nothing(cluster):
    await cluster.start_workers(1)
    session, ticket = await cluster.run("s", "echo private-words | tee -a ran")
    result = await ending(session, ticket)
    assert (result.reason, result.answer, result.changed_files) == ("completed", "Ok!", ("ran",))
    assert await cluster.workflow(ticket, lambda handle: handle.result()) == "completed"
    history = await cluster.workflow(ticket, lambda handle: handle.fetch_history())
    raw = b"".join(event.SerializeToString() for event in history.events)
    assert ticket.run_id.encode() in raw
    assert [secret for secret in (KEY, PASSWORD, "step0.sh", "private-words", "Ok!") if secret.encode() in raw] == []

    events = await whole_story(session, ticket)
    await session.submit('["sh step0.sh"]')  # a later run, which is not this workflow's to start
    await cluster.dispatch(ticket)
    assert await cluster.workflow(ticket, lambda handle: handle.result()) == "completed"
    assert await events_of(session) == events
    assert (cluster.folder / "s/ran").read_text() == "private-words\n"


async def test_cancelling_the_workflow_interrupts_the_run_even_on_a_full_worker(cluster):
    await cluster.start_workers(1, "--max-runs", "1")
    running = await cluster.run("running", LINGER)
    pid = await lingering(cluster)
    waiting = await cluster.run("waiting", "touch never")
    for session, ticket in (waiting, running):
        await cluster.workflow(ticket, lambda handle: handle.cancel())
        assert (await ending(session, ticket)).reason == "user_interrupt"
    assert not is_running(pid)
    assert not (cluster.folder / "waiting/never").exists()
    with pytest.raises(WorkflowFailureError) as failure:
        await cluster.workflow(running[1], lambda handle: handle.result())
    assert isinstance(failure.value.cause, CancelledError)


async def test_a_worker_that_shuts_down_hands_its_run_on(cluster):
    (first,) = await cluster.start_workers(1)
    session, ticket = await cluster.run("s", "echo 1 >> ran", LINGER, "echo 3 >> ran")
    pid = await lingering(cluster)
    first.send_signal(signal.SIGTERM)
    assert await first.wait() == 0
    assert not is_running(pid)
    assert await has_status(session, "queued")
    await cluster.start_workers(1)
    assert (await ending(session, ticket)).reason == "completed"
    await whole_story(session, ticket)
    assert (cluster.folder / "s/ran").read_text() == "1\n3\n"


async def test_a_run_taken_from_a_paused_worker_writes_nothing_until_that_worker_has_let_go(cluster):
    async def waits_for_the_lock():
        return any(e.type == "notice" and "Waiting for another" in e.payload.message for e in await events_of(session))

    (first,) = await cluster.start_workers(1)
    session, ticket = await cluster.run("s", LINGER, "kill -0 $(cat ../pid) || echo alone > ran")
    await lingering(cluster)
    first.send_signal(signal.SIGSTOP)
    await cluster.start_workers(1)
    await until(waits_for_the_lock)
    first.send_signal(signal.SIGCONT)
    assert (await ending(session, ticket)).reason == "completed"
    await whole_story(session, ticket)
    assert (cluster.folder / "s/ran").read_text() == "alone\n"


async def test_one_replica_starts_a_run_on_a_worker_and_another_streams_answers_and_interrupts_it(cluster):
    (workspace := cluster.folder / "work").mkdir()
    (workspace / "step.sh").write_text(LINGER)
    await cluster.start_workers(1)
    async with cluster.replica() as first, cluster.replica() as second:
        (await first.post("/v1/sessions", json={"id": "s", "workspace": "work"})).raise_for_status()
        (await first.post("/v1/sessions/s/runs", json={"prompt": '["sh step.sh"]'})).raise_for_status()
        async with second.stream("GET", "/v1/sessions/s/events") as stream:
            async for frame in frames(stream):
                event = json.loads(frame.get("data", '{"type": "comment"}'))
                if event["type"] == "permission_requested":
                    answer = {"request_id": event["payload"]["request_id"], "allow": True}
                    (await second.post("/v1/sessions/s/answer", json=answer)).raise_for_status()
                    pid = await lingering(cluster)
                    (await second.post("/v1/sessions/s/interrupt")).raise_for_status()
                elif event["type"] == "stop_reason_decided":
                    break
    assert event["payload"]["reason"] == "user_interrupt"
    assert not is_running(pid)
    assert "session s started" in cluster.log(0)


async def test_a_run_that_no_worker_can_see_ends_with_the_cause(cluster, monkeypatch):
    monkeypatch.setattr(activities, "MAX_REFUSALS", 3)

    async def work():
        async with aio.open_host(cluster.location, data_dir=cluster.folder / "unshared") as host:
            client = await connect(cluster.address)
            async with activities.make_worker(host, client, queue=cluster.queue):
                handle = client.get_workflow_handle(f"quintet/s/{ticket.run_id}")
                return await handle.result(), await handle.fetch_history()

    session, ticket = await cluster.run("s", "touch never")
    reason, history = await trio.to_thread.run_sync(lambda: asyncio.run(work()))
    assert reason == "fatal_error"
    assert "--data-dir" in (await ending(session, ticket)).error
    assert max(event.activity_task_started_event_attributes.attempt for event in history.events) == 3
    assert b"unshared" not in b"".join(event.SerializeToString() for event in history.events)


async def test_a_run_whose_submitter_died_before_dispatch_is_offered_by_the_next(cluster):
    await cluster.start_workers(1)
    session, ticket = await cluster.submit("s", "true")
    async with open_dispatcher(cluster.host, cluster.address, cluster.queue):
        assert (await ending(session, ticket)).reason == "completed"


async def test_a_run_that_temporal_does_not_take_ends_and_frees_its_session(cluster, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "absent")
    async with open_dispatcher(cluster.host, cluster.address, cluster.queue) as dispatch:
        session, ticket = await cluster.submit("s", "true")
        with pytest.raises(quintet.StoreError, match="absent"):
            await dispatch(ticket)
    assert await has_status(session, "fatal_error")


async def test_a_worker_without_temporal_says_so_in_one_line(location):
    address = f"127.0.0.1:{free_port()}"
    argv = [sys.executable, "-m", "quintet.frontends.cli", "worker", "--store", location, "--temporal", address]
    done = await trio.run_process(argv, capture_stderr=True, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert f"Cannot reach Temporal at {address}" in done.stderr.decode()


@pytest.mark.timeout(300)
async def test_100_runs_all_finish_through_a_kill_a_pause_and_a_restart(cluster, postgres):
    killed, paused, _ = await cluster.start_workers(3, "--max-runs", "8")
    ran = cluster.folder / "ran"
    ran.touch()
    # However slow the dispatch is, the work must still be there when the faults come.
    step = "until [ -e ../go ]; do sleep 0.2; done; echo s{0} call{1} >> ../ran; sleep 0.3; touch {1}"
    runs = [await cluster.submit(f"s{n}", *(step.format(n, turn) for turn in range(3))) for n in range(100)]

    async def lapsed():
        rows = await sql(cluster.host.store, "SELECT id FROM hosts WHERE beat + lease < now()")
        return len(rows) == 2 and {owner for (owner,) in rows}

    def taken_from_the_paused():
        return any(f"session {name} resumed" in cluster.log(2) for name in orphans if f" {name} " in cluster.log(1))

    async with trio.open_nursery() as nursery:
        for _, ticket in runs:
            nursery.start_soon(cluster.dispatch, ticket)
    (cluster.folder / "go").touch()
    await until(lambda: len(ran.read_text().splitlines()) >= 30)
    killed.kill()
    paused.send_signal(signal.SIGSTOP)
    silent = await until(lapsed)
    owners = await sql(cluster.host.store, "SELECT id, owner FROM sessions")
    orphans = {name: owner for name, owner in owners if owner in silent}
    assert set(orphans.values()) == silent  # both had runs
    await trio.to_thread.run_sync(postgres.restart, 1)
    await until(taken_from_the_paused, patience=240)
    paused.send_signal(signal.SIGCONT)

    results = [await ending(session, ticket) for session, ticket in runs]
    assert Counter(result.reason for result in results) == {"completed": 100}
    stories = {session.id: await whole_story(session, ticket) for session, ticket in runs}
    commands = Counter(ran.read_text().splitlines())
    assert set(commands.values()) == {1}
    for name, events in stories.items():
        started = {f"{name} {e.payload.call_id}" for e in events if e.type == "tool_started"}
        passed = {f"{name} {e.payload.call_id}" for e in events if e.type == "tool_finished" and not e.payload.error}
        assert passed <= {line for line in commands if line.startswith(f"{name} ")} <= started
        assert len(passed) == 3 or (name in orphans and len(passed) == 2)
    assert "no longer holds" in cluster.log(1)
    assert paused.poll() is None
    for _, ticket in runs:
        assert await cluster.workflow(ticket, lambda handle: handle.result()) == "completed"


async def test_a_run_that_waits_for_a_person_frees_its_worker_and_outlives_it(cluster):
    (first,) = await cluster.start_workers(1, "--max-runs", "1")
    (folder := cluster.folder / "asking").mkdir()
    session = await cluster.host.create_session(folder, id="asking", model=cluster.model, sandbox="off")
    ticket = await session.submit(json.dumps(["echo once >> ran"]), interactive=True)
    await cluster.dispatch(ticket)
    await until(session.asks)
    (ask,) = await session.asks()
    assert (await ending(*await cluster.run("other", "true"))).reason == "completed"
    first.kill()
    await cluster.start_workers(1)
    assert await session.asks() == (ask,)
    assert await session.answer(ask.request_id, quintet.Allow())
    assert await cluster.workflow(ticket, lambda handle: handle.result()) == "completed"
    await whole_story(session, ticket)
    assert (folder / "ran").read_text() == "once\n"
