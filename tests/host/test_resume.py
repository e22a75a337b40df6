"""Going on with a run that stopped."""

import pytest
import trio

import quintet
from quintet import Budget, ConfigError, Policy
from quintet.testing import ScriptedModel, call, finish, say
from tests.support import CHECK, events_of, fix, forever, play, todos


@quintet.tool(read_only=True)
async def look() -> str:
    return "the same"


async def test_a_resume_keeps_totals_todos_contract_and_baseline(project):
    played = await project.play([todos({"id": "a", "content": "A"}), fix()], checks=[CHECK], budget=Budget(max_turns=2))
    model = ScriptedModel([finish(), todos({"id": "a", "status": "completed"}), finish()])
    session = await project.host.open_session(played.session.id, model=model)
    assert ((await session.resume()).reason, model.prompts) == ("budget_hard_turn", [])
    result = await session.resume("Please go on.", budget=Budget(max_turns=9))
    assert (result.verified_by, result.usage.turns, result.changed_files) == ("caller", 5, ("calc.py",))
    assert model.seen().count("accepted only if") == 1
    assert "Please go on." in model.seen(0)


async def test_a_deliberate_resume_gets_its_repair_rounds_back_and_a_new_id(project):
    played = await project.play(forever(finish()), checks=[CHECK], profile=Policy(repair_rounds=1))
    result = await played.session.resume()
    assert (result.usage.turns, result.run_id != played.result.run_id) == (4, True)


async def test_a_run_cut_off_by_a_closing_host_is_recovered_with_its_streaks(tmp_path):
    stalled = trio.Event()

    async def stall(prompt):
        stalled.set()
        await trio.sleep_forever()

    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.create_session(model=ScriptedModel([*[call("look")] * 3, stall]), tools=[look], id="s")
        await session.start("Go.")
        await stalled.wait()
    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.open_session("s", model=ScriptedModel(forever(call("look"))), tools=[look])
        result = await (await session.recover()).result()
        assert (result.reason, result.usage.turns) == ("repeat_cycle", 5)
        assert await session.recover() is None


async def test_a_checkpoint_of_an_unknown_version_starts_a_new_run_on_the_transcript(host):
    played = await play(host, [say("Earlier words."), say("Later.")])
    change = "UPDATE sessions SET checkpoint = ?"
    await host.store.writer.call(lambda connection: connection.execute(change, (b'{"version": 99}',)).rowcount)
    run = await played.session.start_resume()
    assert ["unknown version" in e.payload.message for e in await events_of(run) if e.type == "notice"] == [True]
    assert ((await run.result()).usage.turns, "Earlier words." in played.model.seen()) == (1, True)


async def test_there_must_be_a_run_and_a_model_to_resume(host):
    session = await host.create_session(model=ScriptedModel([]))
    with pytest.raises(ConfigError, match="no run to resume"):
        await session.resume()
    with pytest.raises(ConfigError, match="model= again"):
        await (await host.open_session(session.id)).run("Go.")
