import gc

import trio

from quintet.frontends.cli import process_tuning
from quintet.testing import ScriptedModel


async def test_full_collections_are_rare_only_on_request_and_while_there_are_many_runs(host, monkeypatch):
    def threshold():
        gc.collect(0)
        return gc.get_threshold()

    monkeypatch.setattr(process_tuning, "MANY_RUNS", 4)
    usual = threshold()
    runs = [
        await (await host.create_session(model=ScriptedModel([lambda _: trio.sleep_forever()]))).start("Go.")
        for _ in range(4)
    ]
    assert threshold() == usual
    with process_tuning.rare_full_collections(host):
        assert threshold() == (*usual[:2], process_tuning.RARELY)
        for run in runs:
            await run.interrupt()
            await run.result()
        assert threshold() == usual
