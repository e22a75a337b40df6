"""What can go wrong with a store that is a server. The model is scripted."""

import signal
import traceback
from contextlib import suppress
from functools import partial

import psycopg
import pytest
import trio

import quintet
from quintet import ConfigError, SessionBusy, StoreError
from quintet.store import postgres as adapter
from quintet.store import sql as shared
from quintet.store.opening import open_store
from quintet.testing import ScriptedModel, call, finish
from tests.cluster.services import PASSWORD, free_port
from tests.store.kit import commit, hang, has_status, leased, other_process, sql, stored, until
from tests.support import events_of


class Wire:
    """A loopback relay to the server. It can cut a connection at its next COMMIT, or stay down."""

    def __init__(self, port):
        self._port, self.cut, self.down, self._scopes = port, None, False, []

    def go_down(self):
        self.down = True
        for scope in self._scopes:
            scope.cancel()

    async def serve(self, client):
        if self.down:
            return
        async with await trio.open_tcp_stream("127.0.0.1", self._port) as server, trio.open_nursery() as nursery:
            self._scopes.append(nursery.cancel_scope)
            nursery.start_soon(self._pump, client, server, "request", nursery.cancel_scope)
            nursery.start_soon(self._pump, server, client, "reply", nursery.cancel_scope)

    async def _pump(self, source, sink, direction, scope):
        with suppress(trio.BrokenResourceError):
            async for data in source:
                if self.cut == direction and b"COMMIT\0" in data:
                    self.cut = None
                    break
                await sink.send_all(data)
        scope.cancel()


@pytest.fixture
async def wire(nursery, postgres, database):
    wire = Wire(postgres.port)
    (listener,) = await nursery.start(partial(trio.serve_tcp, wire.serve, 0, host="127.0.0.1"))
    wire.url = f"{postgres.url(database, listener.socket.getsockname()[1])}?lease=2"
    return wire


async def refusal(url, kind=StoreError):
    with pytest.raises(kind) as raised:
        async with quintet.open_host(url):
            pass
    assert "\n" not in str(raised.value)
    assert "sesame" not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


async def test_trouble_in_connecting_is_one_line_without_the_password(postgres):
    assert "password authentication failed" in await refusal(postgres.url().replace(PASSWORD, "wrong-sesame"))
    assert "refused" in await refusal(postgres.url(port=free_port()))
    assert "does not exist" in await refusal(postgres.url("absent"))
    with postgres.database("ENCODING 'LATIN1' TEMPLATE template0") as latin:
        assert "UTF8" in await refusal(postgres.url(latin))


@pytest.mark.parametrize("password", ["a@sesame", "1/sesame", "%sesame", "a sesame%", "a/?sesame"])
async def test_a_password_that_breaks_the_url_is_not_shown(postgres, password):
    assert "%40" in await refusal(postgres.url().replace(PASSWORD, password), ConfigError)


@pytest.mark.parametrize("query", ["lease=0", "lease=soon", "lease=nan", "leese=5"])
async def test_a_wrong_option_in_the_url_is_refused(postgres, query):
    await refusal(f"{postgres.url()}?{query}", ConfigError)


async def test_a_url_as_people_write_it_opens_beside_another_programs_tables(postgres, database):
    with psycopg.connect(url := postgres.url(database), autocommit=True) as theirs:
        theirs.execute("CREATE TABLE sessions (theirs TEXT)")
        for form in (f" {url}\r\n", url.replace("postgresql", "Postgres"), f"{url}?lease=2.5&sslmode=disable"):
            async with quintet.open_host(form) as host:
                await host.create_session(model=ScriptedModel([]))
        assert theirs.execute("SELECT count(*) FROM sessions").fetchall() == [(0,)]
        assert theirs.execute("SELECT count(*) FROM quintet.sessions").fetchall() == [(3,)]


@pytest.mark.parametrize("lost", ["request", "reply"])
async def test_a_commit_whose_outcome_is_unknown_takes_effect_once(wire, lost):
    async with open_store(wire.url) as store:
        wire.cut = lost
        lease = await leased(store)  # made twice, the session would exist already
        for text in ("one", "two"):
            assert wire.cut is None
            wire.cut = lost
            await commit(store, lease, text)
        assert await stored(store) == ["one", "two"]


async def test_a_restart_longer_than_the_lease_ends_no_run_and_frees_no_session(postgres, location):
    ticks, restarted = [], trio.Event()

    @quintet.tool
    async def tick(n: int) -> str:
        """Count."""
        ticks.append(n)
        return str(n)

    def script(prompt):
        return finish() if restarted.is_set() else call("tick", n=len(ticks))

    async with quintet.open_host(location) as host, quintet.open_host(location) as other:
        session = await host.create_session(model=ScriptedModel(script, record=False), tools=[tick])
        run = await session.start("Go.", budget=quintet.Budget(max_turns=100_000))
        watched = await other.open_session(session.id)
        await until(lambda: len(ticks) > 20)
        await trio.to_thread.run_sync(postgres.restart, 3.5)
        assert await has_status(watched, "running")
        restarted.set()
        assert (await run.result()).reason == "completed"
        events = await events_of(watched)
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert [int(e.payload.output) for e in events if e.type == "tool_finished"] == ticks == list(range(len(ticks)))


async def test_a_host_that_comes_back_first_gives_the_others_time_to(wire, location):
    async with open_store(wire.url) as store, open_store(location) as other:
        await commit(other, await leased(other), "one")
        await sql(other, "INSERT INTO hosts VALUES ('slow', now(), '0 s', 0)")
        await sql(other, "UPDATE sessions SET owner = 'slow'")
        assert (await store.info("s")).status == "crashed"
        wire.cut = "request"
        with pytest.raises(SessionBusy):
            await store.acquire("s")


async def test_a_host_paused_inside_a_transaction_is_taken_over_and_then_fenced(location):
    body = [
        "lease, pauses = await leased(host.store), [signal.SIGSTOP]",
        "append = host.store._append",
        "def pausing(connection, commits):",
        "    done = append(connection, commits)",
        "    print('paused', flush=True)",
        "    os.kill(os.getpid(), pauses.pop())",
        "    return done",
        "host.store._append = pausing",
        "try: await commit(host.store, lease, 'from the past')",
        "except quintet.StoreError as error: print(error, flush=True)",
    ]

    async def take():
        with suppress(SessionBusy):
            return await store.acquire("s")

    async with open_store(location) as store, other_process(location, body) as process:
        await process.stdout.receive_some()
        assert await take() is None
        await commit(store, await until(take), "taken over")
        process.send_signal(signal.SIGCONT)
        assert b"no longer holds" in b"".join([data async for data in process.stdout])
        assert await stored(store) == ["taken over"]


async def test_a_lapsed_host_whose_transaction_the_server_leaves_open_is_evicted(postgres, database, location):
    async with open_store(location) as store:
        await commit(store, await leased(store), "one", last=True)
        await sql(store, "INSERT INTO hosts VALUES ('stuck', now(), '0 s', 0)")
        stuck = psycopg.connect(postgres.url(database), application_name="quintet stuck")
        stuck.execute("UPDATE quintet.sessions SET owner = 'stuck'")
        assert (await store.acquire("s")).seq == 1
        with pytest.raises(psycopg.OperationalError):
            stuck.commit()


async def test_a_host_that_is_cut_off_for_good_stops_its_runs(wire, location, monkeypatch):
    for module in (adapter, shared):
        monkeypatch.setattr(module, "OUTAGE_SECONDS", 0.5)
    async with quintet.open_host(wire.url) as host, quintet.open_host(location) as other:
        session = await host.create_session(model=(model := ScriptedModel([hang])))
        run = await session.start("Go.")
        await until(lambda: model.prompts)
        wire.go_down()
        error = (await run.result()).error
        assert "is away" in error
        assert PASSWORD not in error
        theirs = await other.open_session(session.id, model=ScriptedModel([finish()]))
        await until(lambda: has_status(theirs, "crashed"))
        assert (await (await theirs.recover()).result()).reason == "completed"
