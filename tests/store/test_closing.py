"""What becomes of reads that are under way when a host closes."""

import time

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import quintet
from quintet.store.sql import READERS
from quintet.testing import ScriptedModel, say
from tests.store.kit import until


async def test_a_subscriber_that_is_catching_up_hears_that_the_host_has_closed(tmp_path):
    begun, answers = [], []

    def slow(connection):
        begun.append(connection)
        while not host.store.writer._closed:
            time.sleep(0.01)
        time.sleep(0.1)
        answers.extend(connection.execute("SELECT 1").fetchone())

    async def subscribe():
        with pytest.raises(quintet.StoreError, match="The host is closed"):
            async with session.events() as events:
                await anext(events)

    async with trio.open_nursery() as nursery, quintet.open_host(tmp_path / "store.db") as host:
        session = await host.create_session(model=ScriptedModel([say("Hi.")]))
        await session.run("Hello.")
        for _ in range(READERS):
            nursery.start_soon(host.store.read, slow)
        await until(lambda: len(begun) == READERS)
        nursery.start_soon(subscribe)
        await wait_all_tasks_blocked()
    assert answers == [1] * READERS
