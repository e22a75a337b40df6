"""What can go wrong with a store that is a file."""

import sqlite3
import stat
import sys
from contextlib import closing
from pathlib import Path

import pytest

import quintet
from quintet import ConfigError, StoreError
from quintet.testing import ScriptedModel, call, finish
from tests.store.kit import sql
from tests.support import events_of


async def refusal(location, kind=StoreError):
    with pytest.raises(kind) as raised:
        async with quintet.open_host(location):
            pass
    assert "\n" not in str(raised.value)
    return str(raised.value)


async def test_a_full_disk_ends_the_run_clearly_and_loses_nothing_committed(location):
    @quintet.tool(read_only=True)
    async def fill() -> str:
        """Leave SQLite no page to grow into, which it reports as it does a full disk."""
        await sql(host.store, "PRAGMA max_page_count = 1")
        return "x" * 20_000

    async with quintet.open_host(location) as host:
        session = await host.create_session(model=ScriptedModel([call("fill"), finish()]), tools=[fill])
        events = await events_of(await session.start("Go."))
        assert (events[-1].seq, events[-1].payload.reason) == (None, "fatal_error")
        assert "disk is full" in events[-1].payload.error
    async with quintet.open_host(location) as host:
        session = await host.open_session(session.id, model=ScriptedModel([finish()]))
        assert await events_of(session) == events[:-1]
        assert (await session.resume()).reason == "completed"


async def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Dear diary, " * 100)
    with closing(sqlite3.connect(theirs := tmp_path / "theirs.db")) as connection:
        connection.execute("CREATE TABLE sessions (id)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "not a database" in await refusal(notes)
    assert "another program's" in await refusal(theirs)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


async def test_a_place_that_cannot_hold_a_store_is_named(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "sessions.db"):
        assert str(place) in await refusal(place)


@pytest.mark.parametrize("url", ["mysql://user:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2", ""])
async def test_what_is_neither_a_path_nor_a_postgresql_url_is_refused_without_its_password(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "hunter2" not in await refusal(url, ConfigError)


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "quintet.store.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "quintet-runtime[postgres]" in await refusal("postgresql://127.0.0.1/db", ConfigError)


async def test_a_new_store_is_private(location):
    async with quintet.open_host(location):
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in Path(location).parent.glob("sessions.db*")} == {0}
