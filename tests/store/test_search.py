import sqlite3
from contextlib import closing

import pytest

import quintet
from quintet.store.search import add_stored_sessions
from quintet.testing import ScriptedModel, call, finish
from tests.store.freeze import FOLDER
from tests.store.kit import sql, until
from tests.support import forever


async def found(host, words):
    return [info.id for info in await host.list_sessions(search=words)]


async def test_sessions_are_found_by_all_the_words_of_any_of_their_prompts(location):
    async with quintet.open_host(location) as host:
        first, second = [await host.create_session(id=id, model=ScriptedModel(forever(finish()))) for id in "ab"]
        await first.run("Repair the invoice. " + "And so on. " * 50 + "Die STRASSE, 修理发票")
        await first.run("Now round 100% of the cents.")
        await second.run("Print an invoice")
        assert await found(host, "Invoice") == ["b", "a"]
        assert await found(host, "cent,  invoice") == await found(host, "straße 发票") == ["a"]
        assert await found(host, "print cents") == await found(host, "%") == await found(host, "inv_ice'x") == []
        with pytest.raises(quintet.ConfigError, match="32 words"):
            await found(host, " ".join(map(str, range(33))))
        await host.delete_session("a")
        await host.create_session(id="a", model=ScriptedModel([]))
        assert await found(host, "cents") == []


async def test_the_migration_reads_the_prompts_out_of_the_events(location):
    async with quintet.open_host(location) as host:
        session = await host.create_session(id="a", model=ScriptedModel(forever(finish())))
        await session.run("Repair the invoice.")
        await session.run("Round the cents.")
        await sql(host.store, "DELETE FROM words")
        assert await found(host, "cents") == []
        await host.store.writer.call(add_stored_sessions)
        assert await found(host, "cents invoice") == ["a"]


async def test_sessions_are_listed_as_waiting_and_give_a_part_of_their_history(location):
    async with quintet.open_host(location) as host:
        await host.create_session(id="idle", model=ScriptedModel([]))
        session = await host.create_session(id="a", model=ScriptedModel([call("ask_user", question="Which?")]))
        await session.start("Ask me.", interactive=True)
        await until(lambda: host.list_sessions(waiting=True))
        assert [info.id for info in await host.list_sessions(waiting=True)] == ["a"]
        assert [event.seq for event in await session.history(1, 3)] == [2, 3]
        assert [event.payload.question for event in await session.history(0, 99, types=["question_asked"])] == [
            "Which?"
        ]


async def test_the_prompts_of_an_older_store_are_found(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((FOLDER / "format1.sql").read_text())
    async with quintet.open_host(tmp_path / "old.db") as host:
        assert await found(host, "due pay") == ["frozen"]
