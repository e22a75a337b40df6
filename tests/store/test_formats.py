"""Stores of every released format still open.

`freeze.py` made `formatN.sql`. Release 0.1.0 made `format1-full.sql` and its snapshots, with a scripted model: three
sessions that between them hold every stored type of event, a queued run, and a run that crashed during an ask.
"""

import hashlib
import json
import sqlite3
from contextlib import closing
from itertools import chain

import pytest

import quintet
from quintet.store.history import find_events
from quintet.store.opening import open_store
from quintet.store.schema import MIGRATIONS
from quintet.testing import ScriptedModel, call, finish
from tests.store.freeze import FOLDER
from tests.support import allow, events_of, todos


def keeps(now, then):
    """Whether `now` has all that `then` had. Fields may have been added."""
    if isinstance(then, dict):
        return all(name in now and keeps(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(keeps, now, then))
    return now == then


@pytest.mark.parametrize("number", range(1, len(MIGRATIONS) + 1))
async def test_a_frozen_store_with_a_crashed_run_opens_replays_and_resumes(location, number):
    payments = []

    @quintet.tool
    def pay() -> str:
        """Pay."""
        payments.append(1)
        return "Paid."

    with closing(sqlite3.connect(location)) as connection:
        connection.executescript((FOLDER / f"format{number}.sql").read_text())
        rows = connection.execute("SELECT events FROM steps ORDER BY step")
        frozen = [event for (data,) in rows for event in json.loads(data)]
    model = ScriptedModel([todos({"id": "pay", "status": "completed"}), finish()])
    async with quintet.open_host(location) as host:
        (info,) = await host.list_sessions()
        assert (info.id, info.status, info.metadata) == ("frozen", "crashed", {"team": "billing"})
        session = await host.open_session("frozen", model=model, tools=[pay])
        assert keeps(json.loads(quintet.to_json(await events_of(session))), frozen)
        result = await session.resume()
        started, cut_off, *_ = await events_of(session, after=info.seq)
    assert (result.reason, result.run_id, result.usage.turns) == ("completed", frozen[-1]["run_id"], 5)
    assert started.payload.terms.budget.max_turns == 9
    assert (cut_off.payload.tool, cut_off.payload.error, payments) == ("pay", True, [])
    assert "Invoice 7 is due." in model.seen(0)


FROZEN_ROOT = "/tmp/frozen/workspace"
FROZEN_FILES = {
    "total.txt": "total: 6\n",
    "notes.txt": "Totals are in total.txt.\n",
    "check.sh": "echo ran >> runs.log\ngrep -q 'total: 5' total.txt\n",
    "runs.log": "ran\nran\n",
    ".agents/skills/sums/SKILL.md": "---\nname: sums\ndescription: How to add.\n---\nCarry the one.\n",
}


def load_dump(dump, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(dump)


@pytest.fixture
def full_store(tmp_path):
    """The full store and its snapshots, with their workspace moved to `tmp_path / "workspace"`."""
    root, path = tmp_path.resolve() / "workspace", tmp_path / "full.db"
    for name, content in FROZEN_FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    dump = (FOLDER / "format1-full.sql").read_text().replace(FROZEN_ROOT, str(root))
    load_dump(dump.replace(FROZEN_ROOT.encode().hex().upper(), bytes(root).hex()), path)
    snapshots = tmp_path / "full.db.d" / hashlib.sha256(bytes(root)).hexdigest()[:40] / "snapshots-1.db"
    load_dump((FOLDER / "format1-full-snapshots.sql").read_text(), snapshots)
    return path


def column(path, sql, session_id):
    with closing(sqlite3.connect(path)) as connection:
        return [json.loads(data) for (data,) in connection.execute(sql, (session_id,))]


def as_json(value):
    return json.loads(quintet.to_json(value))


async def test_the_full_frozen_store_opens_with_every_field(full_store):
    types = set()
    async with open_store(full_store) as store:
        for name in "ended", "queued", "asking":
            steps = column(full_store, "SELECT events FROM steps WHERE session = ? ORDER BY step", name)
            frozen = list(chain.from_iterable(steps))
            types |= {event["type"] for event in frozen}
            assert keeps(as_json(await find_events(store, name, types)), frozen)
            (checkpoint,) = column(full_store, "SELECT checkpoint FROM sessions WHERE id = ?", name)
            assert keeps(as_json(await store.checkpoint(name)), checkpoint)
        (ticket,) = column(full_store, "SELECT ticket FROM sessions WHERE id = ?", "queued")
        assert keeps(as_json((await store.info("queued")).ticket), ticket)
    assert len(types) == 24  # all of that release's types but the three deltas, which are never stored
    assert all(checkpoint["work"][part] for part in ("facts", "leavings", "plan", "todos", "grants"))


async def test_a_frozen_run_that_crashed_in_an_ask_resumes_to_acceptance_and_is_undone(full_store, tmp_path):
    model = ScriptedModel([call("edit_file", path="total.txt", old="6", new="5"), finish()])
    async with quintet.open_host(full_store) as host:
        session = await host.open_session("asking", model=model)
        assert (await session.info()).status == "crashed"
        result = await session.resume(on_ask=allow)
        assert (result.reason, result.verified_by, result.usage.turns) == ("completed", "caller", 8)
        assert result.changed_files == ("total.txt",)
        assert "-total: 4\n+total: 5" in await session.diff()
        await session.undo()
    assert "Is it 5?" in model.seen(0)
    assert (tmp_path / "workspace/total.txt").read_text() == "total: 4\n"


async def test_a_frozen_queued_run_starts_with_its_terms_and_its_steer(full_store):
    model = ScriptedModel([finish(), finish()])
    async with quintet.open_host(full_store) as host:
        session = await host.open_session("queued", model=model)
        ticket = (await session.info()).ticket
        result = await (await session.recover()).result()
        started, *_ = await events_of(session)
    assert (result.reason, result.run_id) == ("completed", ticket.run_id)
    assert (started.payload.prompt, started.payload.terms.budget.max_turns) == ("Say hello.", 7)
    assert "In French." in model.seen()


async def test_a_frozen_compacted_session_goes_on(full_store):
    model = ScriptedModel([finish()])
    async with quintet.open_host(full_store) as host:
        session = await host.open_session("ended", model=model)
        assert (await session.run("Anything else?")).reason == "completed"
    assert "What is the total?" in model.seen()
