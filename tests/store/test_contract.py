"""What every store promises. These cases run on SQLite here, and on PostgreSQL with the cluster tests."""

import re
import threading
from contextlib import AsyncExitStack, suppress

import pytest
import trio
from attrs import evolve

import quintet
from quintet import ConfigError, SessionBusy, SessionNotFound, StoreError
from quintet.store.opening import open_store
from quintet.store.schema import MIGRATIONS, migrate
from quintet.testing import ScriptedModel, finish
from tests.store.kit import SETTINGS, add_sessions, commit, has_status, leased, other_process, sql, step, stored, until
from tests.support import events_of


@pytest.fixture
async def store(location):
    async with open_store(location) as store:
        yield store


@pytest.fixture
async def other(location):
    async with open_store(location) as store:
        yield store


async def test_what_was_committed_is_there_for_the_next_host(location):
    texts = ["plain", "nul \0 inside", "汉字 🙂", "? $1 %s '); --", "x" * 3_000_000]
    async with open_store(location) as store:
        lease = await leased(store)
        await commit(store, lease, *texts[:2])
        await commit(store, lease, *texts[2:], last=True, status="completed")
    async with open_store(location) as store:
        lease = await store.acquire("s")
        saved = await store.load(lease)
        assert await stored(store) == [message.text for message in saved.messages] == texts
        assert (lease.status, lease.seq, saved.checkpoint.answer) == ("completed", 5, texts[-1])


async def test_nul_and_lone_surrogates_pass_through_a_whole_run(location):
    async with quintet.open_host(location) as host:
        model = ScriptedModel([finish("a\0b")])
        model.name = "scripted\0"
        session = await host.create_session(model=model, metadata={"k\0": "v\0"})
        result = await session.run("nul \0 and \ud800")
        assert (result.reason, (await events_of(session))[-1].payload.answer) == ("completed", "a\0b")
        assert (await session.info()).metadata == {"k\0": "v\0"}
        assert await host.list_sessions(status="\0") == []


async def test_a_step_is_stored_whole_or_not_at_all(store):
    lease = await leased(store)
    await commit(store, lease, "first")
    await sql(
        store, "INSERT INTO steps VALUES ('s', 2, 2, 0, ?, ?, NULL)", b"[]", b"[]"
    )  # the next row's place is taken
    with pytest.raises(StoreError):
        await commit(store, lease, "second", status="completed")
    info = await store.info("s")
    assert (info.seq, info.status, (await store.checkpoint("s")).answer) == (1, "running", "first")


async def test_a_bad_commit_fails_alone_in_its_group(store):
    leases = [await leased(store, f"s{n}") for n in range(20)]
    leases[7].step = 5
    failed, held = [], threading.Event()

    async def attempt(lease):
        try:
            await commit(store, lease, lease.session_id)
        except StoreError:
            failed.append(lease.session_id)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(store.writer.call, lambda _: held.wait())
        await trio.testing.wait_all_tasks_blocked()
        for lease in leases:
            nursery.start_soon(attempt, lease)
        await trio.testing.wait_all_tasks_blocked()
        held.set()
    assert failed == ["s7"]
    assert [await stored(store, f"s{n}") for n in range(20)] == [[f"s{n}"] * (n != 7) for n in range(20)]


async def test_a_cancelled_commit_is_not_torn(store):
    lease = await leased(store)
    with trio.CancelScope() as scope:
        scope.cancel()
        await commit(store, lease, "one")
    await commit(store, lease, "two")
    assert await stored(store) == ["one", "two"]


async def test_a_session_has_one_holder_until_its_last_step_or_its_release(store, other):
    lease = await leased(store)
    for refused in (other.acquire, other.delete):
        with pytest.raises(SessionBusy):
            await refused("s")
    await commit(store, lease, "one", last=True)
    theirs = await other.acquire("s")
    await store.release(lease)  # no longer its to release
    with pytest.raises(SessionBusy):
        await store.acquire("s")
    await other.release(theirs)
    assert (await store.acquire("s")).seq == 1


async def test_of_many_hosts_that_race_for_a_session_one_gets_it(location, store):
    won = []

    async def race(host, session_id):
        with suppress(SessionBusy):
            await host.acquire(session_id)
            won.append(session_id)

    async with AsyncExitStack() as stack:
        hosts = [await stack.enter_async_context(open_store(location)) for _ in range(4)]
        async with open_store(location) as gone:
            for n in range(20):
                await (leased(gone, f"s{n}") if n % 2 else store.create(f"s{n}", None, SETTINGS))
        async with trio.open_nursery() as nursery:
            for n in range(20):
                for host in hosts:
                    nursery.start_soon(race, host, f"s{n}")
    assert sorted(won) == sorted(f"s{n}" for n in range(20))


async def test_a_host_that_lost_a_session_cannot_commit_to_it(store, other):
    stale = await leased(store)
    await commit(store, stale, "mine")
    await sql(other, "UPDATE sessions SET owner = 'dead'")
    theirs = await other.acquire("s")
    with pytest.raises(StoreError, match="no longer holds"):
        await commit(store, stale, "too late")
    await commit(other, theirs, "theirs", last=True)
    await store.acquire("s")
    with pytest.raises(StoreError, match="no longer holds"):  # its own again, but the old lease knows an old state
        await commit(store, stale, "still too late")
    assert await stored(store) == ["mine", "theirs"]


async def test_the_run_of_a_killed_process_shows_as_crashed_and_goes_on_elsewhere(location):
    body = ["await (await host.create_session(id='s', model=ScriptedModel([hang]))).start('Go.')", "print(flush=True)"]
    async with quintet.open_host(location) as host:
        async with other_process(location, [*body, "await trio.sleep_forever()"]) as process:
            await process.stdout.receive_some()
            session = await host.open_session("s", model=ScriptedModel([finish()]))
            with pytest.raises(SessionBusy):
                await session.recover()
        await until(lambda: has_status(session, "crashed"))
        assert not await session.interrupt()
        assert (await (await session.recover()).result()).reason == "completed"
        assert len({event.run_id for event in await events_of(session)}) == 1


async def test_events_come_in_pages_from_any_seq(store):
    lease, texts = await leased(store), []
    for n in range(200):
        texts += (added := [f"{n}.{part}" for part in range(n % 4)])
        await commit(store, lease, *added)
    assert 0 < len(await store.events("s", 0)) < len(texts)
    for after in (0, 1, 2, 95, 96, 97, len(texts) - 1, len(texts)):
        assert await stored(store, after=after) == texts[after:]


async def test_a_compaction_restarts_the_transcript_and_keeps_the_events(store):
    lease = await leased(store)
    await commit(store, lease, "old")
    await store.commit(lease, evolve(step(lease, "summary", restart=True), events=()))
    await commit(store, lease, "new", last=True)
    assert [message.text for message in (await store.load(await store.acquire("s"))).messages] == ["summary", "new"]
    assert await stored(store) == ["old", "new"]


async def test_a_page_of_100_000_sessions_reads_an_index_and_pages_miss_none(location):
    async with quintet.open_host(location) as host:
        await add_sessions(host.store, 100_000)
        explain = "EXPLAIN" if "://" in location else "EXPLAIN QUERY PLAN"
        for where in ("1 = 1", "workspace = '/w3'", "(updated, id) < (9000, 's')", "ticket IS NOT NULL"):
            query = f"SELECT * FROM sessions WHERE {where} ORDER BY updated DESC, id DESC LIMIT 100"
            assert re.search("sessions_(by_|submitted)", str(await sql(host.store, f"{explain} {query}")))
        assert (await host.list_sessions(limit=1))[0].id in {f"s{n}" for n in range(99_995, 100_001)}
        found = []
        while page := await host.list_sessions(workspace="/w3", limit=300, after=found[-1].cursor if found else None):
            found += page
        assert [info.id for info in found] == [f"s{n}" for n in range(99_953, 0, -50)]


async def test_deleting_leaves_no_row_of_the_session_and_all_of_the_others(store):
    for session_id in ("s", "kept"):
        await commit(store, await leased(store, session_id), "text", last=True)
    await sql(store, "INSERT INTO mail VALUES ('m', 's', 'r', 0, ?, NULL)", b"{}")
    await store.delete("s")
    rows = "SELECT id FROM sessions UNION ALL SELECT session FROM steps UNION ALL SELECT session FROM mail"
    assert await sql(store, rows) == [("kept",), ("kept",)]
    for action in (store.delete, store.acquire, store.info):
        with pytest.raises(SessionNotFound):
            await action("s")
    with pytest.raises(ConfigError, match="exists already"):
        await store.create("kept", None, SETTINGS)


async def test_migrations_go_forward_whole_and_a_newer_format_is_refused(location, store):
    await commit(store, await leased(store), "text", last=True)
    added = ["ALTER TABLE sessions ADD COLUMN colour TEXT DEFAULT 'red'"]
    with pytest.raises(StoreError):
        await store.writer.call(lambda c: migrate(c, "it", [*MIGRATIONS, added, ["no SQL at all"]]))
    async with open_store(location):
        pass
    for _ in range(2):
        await store.writer.call(lambda c: migrate(c, "it", [*MIGRATIONS, added]))
    assert await sql(store, "SELECT id, colour FROM sessions") == [("s", "red")]
    with pytest.raises(StoreError, match=f"format {len(MIGRATIONS) + 1}, from a newer Quintet"):
        async with open_store(location):
            pass


async def test_a_checkpoint_of_an_unknown_version_starts_a_new_run_on_the_same_transcript(location):
    async with quintet.open_host(location) as host:
        session = await host.create_session(model=(model := ScriptedModel([finish(), finish()])))
        first = await session.run("The first task.")
        await sql(host.store, "UPDATE sessions SET checkpoint = ?", b'{"version": 99, "work": "reshaped"}')
        assert (await session.resume()).run_id != first.run_id
        assert "The first task." in model.seen()
        assert any(e.type == "notice" and "unknown version" in e.payload.message for e in await events_of(session))


async def test_no_snapshot_is_pruned_while_a_checkpoint_of_an_unknown_version_may_need_it(store):
    await store.create("s", "/w", SETTINGS)
    await sql(store, "UPDATE sessions SET checkpoint = ?", b'{"version": 99, "work": {"from": "run1.tree"}}')
    with pytest.raises(StoreError, match="newer Quintet"):
        await store.snapshots()


async def test_several_processes_open_one_new_store_at_once(location):
    body = ["await (await host.create_session(model=ScriptedModel([finish()]))).run('Go.')"]
    async with AsyncExitStack() as stack:
        processes = [await stack.enter_async_context(other_process(location, body)) for _ in range(4)]
        assert [await process.wait() for process in processes] == [0] * 4
    async with quintet.open_host(location) as host:
        assert [info.status for info in await host.list_sessions()] == ["completed"] * 4


async def test_many_hosts_open_one_new_store_in_the_same_instant(location):
    async def create(n):
        async with open_store(location) as store:
            await store.create(f"s{n}", None, SETTINGS)

    async with trio.open_nursery() as nursery:
        for n in range(12):
            nursery.start_soon(create, n)
    async with open_store(location) as store:
        assert await sql(store, "SELECT count(*) FROM sessions") == [(12,)]
        assert await sql(store, "SELECT count(*) FROM quintet_format") == [(len(MIGRATIONS),)]


async def test_the_cache_keeps_the_last_value(store, other):
    assert await store.get("k") is None
    for value in (b"\0one", b"two"):
        await store.put("k", value)
        assert await other.get("k") == value
