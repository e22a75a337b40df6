"""Stores of every released format still open. `freeze.py` made them."""

import json
import sqlite3
from contextlib import closing

import pytest

import quintet
from quintet.store.schema import MIGRATIONS
from quintet.testing import ScriptedModel, finish
from tests.store.freeze import FOLDER
from tests.support import events_of, todos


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
