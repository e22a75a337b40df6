"""Many runs draw on one budget. The model is scripted."""

import itertools

import pytest
import trio
from attrs import evolve

import quintet
from quintet.testing import ScriptedModel, call, finish, together

PRICE = quintet.Price(input=0, output=1000, cache_read=0, cache_write=0)  # a dollar for each reply below


@quintet.tool(read_only=True)
async def look(number: int) -> str:
    """Look at something."""
    return str(number)


def spender(price=PRICE):
    numbers = itertools.count()

    async def reply(_):
        await trio.sleep(0.001)
        return evolve(call("look", number=next(numbers)), tokens=quintet.Tokens(input=500, output=1000))

    return ScriptedModel(reply, price=price, record=False)


async def run_many(host, budget, count):
    results = []

    async def one():
        session = await host.create_session(model=spender(), tools=[look])
        results.append(await session.run("Look.", shared_budget=budget))

    async with trio.open_nursery() as nursery:
        for _ in range(count):
            nursery.start_soon(one)
    return results


@pytest.mark.parametrize(
    ("limit", "reason", "turns"),
    [
        ({"max_cost": 30}, "budget_cost", 30),
        ({"max_tokens": 45_000}, "budget_observed_tokens", 30),
        ({"max_turns": 30}, "budget_hard_turn", 30),
        ({"max_cost": 30, "spent": quintet.Usage(cost=25)}, "budget_cost", 5),
        ({"max_cost": 30, "spent": quintet.Usage(cost=30)}, "budget_cost", 0),
    ],
)
async def test_fifty_runs_at_once_stop_at_the_limit(host, limit, reason, turns):
    results = await run_many(host, quintet.SharedBudget(**limit), 50)
    assert {result.reason for result in results} == {reason}
    assert sum(result.usage.turns for result in results) == turns
    assert "Shared budget" in results[0].message


async def test_tool_calls_are_shared_and_every_budget_is_charged(host):
    calls, money = quintet.SharedBudget(max_tool_calls=7), quintet.SharedBudget(max_cost=1000)
    results = await run_many(host, [calls, money], 5)
    assert {result.reason for result in results} == {"budget_tool_calls"}
    assert sum(result.usage.tool_calls for result in results) == money.spent.tool_calls == 7
    assert money.spent.cost == sum(result.usage.cost for result in results)


async def test_a_sub_agent_is_charged_once(host, tmp_path):
    budget = quintet.SharedBudget(max_turns=100)
    script = [
        call("spawn_agent", role="researcher", task="Look."),
        together(call("look", number=1)),
        finish(),
        finish(),
    ]
    session = await host.create_session(tmp_path, model=ScriptedModel(script, price=PRICE), tools=[look])
    result = await session.run("Look.", shared_budget=budget)
    assert result.usage.turns == 4
    assert budget.spent == result.usage


async def test_an_interrupt_frees_what_was_set_aside(host):
    budget, asked = quintet.SharedBudget(max_turns=1), trio.Event()

    async def hang(_):
        asked.set()
        await trio.sleep_forever()

    first = await (await host.create_session(model=ScriptedModel(hang))).start("Wait.", shared_budget=budget)
    await asked.wait()
    second = await (await host.create_session(model=ScriptedModel([finish()]))).start("Go.", shared_budget=budget)
    await first.interrupt()
    assert (await second.result()).reason == "completed"


async def test_a_shared_cost_limit_needs_a_price(host):
    session = await host.create_session(model=spender(None))
    with pytest.raises(quintet.ConfigError, match="No price"):
        await session.run("Look.", shared_budget=quintet.SharedBudget(max_cost=1))


async def test_a_session_with_a_shared_budget_does_not_run_without_it(host):
    budget = quintet.SharedBudget(max_turns=1)
    await host.create_session(id="s", model=ScriptedModel([]), shared_budget=budget)
    with pytest.raises(quintet.ConfigError, match="shared_budget"):
        await (await host.open_session("s", model=ScriptedModel([finish()]))).run("Go.")
    again = await host.open_session("s", model=ScriptedModel([finish()]), shared_budget=budget)
    assert [(await again.run("Go.")).reason for _ in range(2)] == ["completed", "budget_hard_turn"]
