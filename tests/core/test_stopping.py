"""One reason to stop, and the phase table."""

from itertools import chain, combinations

import pytest
import trio

import quintet
from quintet import Phase, StopReason
from quintet.testing import ScriptedModel, call, finish, together
from quintet_actors.session.phase import Trigger, next_phase
from quintet_actors.session.stop import outcome_of, pick
from tests.support import CHECK, events_of, fix, plan, read

ORDER = """fatal_error budget_hard_turn budget_wall_time budget_tool_calls budget_estimated_prompt
budget_observed_tokens budget_cost no_progress repeat_cycle permission_denied acceptance_failed acceptance_blocked
completed user_interrupt""".split()  # noqa: SIM905
VERDICTS = {"acceptance_failed", "acceptance_blocked", "completed"}
SURVIVE_A_VERDICT = {"fatal_error", "budget_wall_time", "budget_tool_calls", "permission_denied", *VERDICTS}


def test_every_combination_of_signals_gives_exactly_one_reason():
    assert list(StopReason) == ORDER
    assert pick(()) is None
    for signals in chain.from_iterable(combinations(ORDER, size) for size in range(1, len(ORDER) + 1)):
        holding = [name for name in signals if name in SURVIVE_A_VERDICT] if VERDICTS & set(signals) else signals
        assert pick(set(signals)) == holding[0]


def test_only_completed_is_accepted():
    outcomes = {reason: outcome_of(reason) for reason in StopReason if outcome_of(reason) != "incomplete"}
    assert outcomes == {"fatal_error": "failed", "acceptance_failed": "failed", "completed": "accepted"}


def test_the_phase_table():
    moves = {(phase, trigger): next_phase(phase, trigger) for phase in Phase for trigger in Trigger}
    assert {key: phase for key, phase in moves.items() if phase != key[0]} == {
        ("plan", "plan_set"): "execute",
        ("plan", "write"): "execute",
        ("plan", "claim"): "verify",
        ("execute", "claim"): "verify",
        ("verify", "repair"): "execute",
    }


@pytest.mark.parametrize(
    ("first", "phases"),
    [
        (together(read("calc.py"), read("check.py")), ["plan", "plan"]),
        (together(read("calc.py"), fix()), ["execute", "execute"]),
        (call("edit_file", path="calc.py", old="absent", new=""), ["execute"]),
        (call("edit_file", path=3), ["plan"]),
        (plan({"kind": "output_only"}), ["execute"]),
        (plan({"kind": "file_exists", "target": "../out"}), ["plan"]),
    ],
    ids=["parallel reads", "mixed", "failed write", "invalid write", "plan", "refused plan"],
)
async def test_a_batch_belongs_to_its_latest_phase(project, first, phases):
    played = await project.play([first, finish()])
    assert [event.phase for event in played.events if event.type == "tool_finished"] == phases


async def test_a_repair_goes_back_to_execute(project):
    played = await project.play([finish(), fix(), finish()], checks=[CHECK])
    assert [change.phase for change in played.of("phase_changed")] == ["verify", "execute", "verify"]


async def test_cancelled_calls_keep_their_phase_and_order(host):
    waiting = trio.Event()

    @quintet.tool(read_only=True)
    async def look(slow: bool) -> str:
        if slow:
            waiting.set()
            await trio.sleep_forever()
        return "seen"

    @quintet.tool
    async def act() -> str:
        raise AssertionError

    script = [together(call("look", slow=True), call("look", slow=False), call("act"))]
    run = await (await host.create_session(model=ScriptedModel(script), tools=[look, act])).start("Go.")
    await waiting.wait()
    await trio.sleep(0.01)
    await run.interrupt()
    finished = [event for event in await events_of(run) if event.type == "tool_finished"]
    assert [(event.phase, event.payload.output[:7]) for event in finished] == [
        ("execute", "Stopped"),
        ("execute", "seen"),
        ("execute", "Not run"),
    ]
    assert (await run.result()).usage.tool_calls == 2


async def test_cancelled_verification_gives_no_verdict(project):
    session = await project.host.create_session(project.root, model=ScriptedModel([finish("Mine.")]))
    run = await session.start("Go.", checks=["sh -c 'touch began; sleep 30'"])
    while project.get("began") is None:
        await trio.sleep(0.01)
    await run.interrupt()
    result = await run.result()
    assert (result.reason, result.answer, result.checks) == ("user_interrupt", "Mine.", ())
    assert "acceptance_decided" not in [event.type for event in await events_of(run)]
