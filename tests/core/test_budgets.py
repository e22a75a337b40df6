"""Budgets, the ledger and estimation."""

from itertools import count

import pytest
import trio
from attrs import evolve

import quintet
from quintet import Allow, Budget, ConfigError, Price, Tokens
from quintet.testing import ScriptedModel, call, finish, together
from quintet_actors.state.ledger import cost_of, reconcile
from tests.support import play

PRICE = Price(input=1000, output=2000, cache_read=100, cache_write=1250)


@quintet.tool
async def act(on: int) -> str:
    return "ok"


def acts(tokens=None):
    return (evolve(call("act", on=number), tokens=tokens) for number in count())


@pytest.mark.parametrize(
    ("budget", "reason", "turns", "limit"),
    [
        (Budget(max_turns=3), "budget_hard_turn", 3, "3 turns"),
        (Budget(max_tool_calls=2), "budget_tool_calls", 3, "2 tool calls"),
        (Budget(max_tokens=2200), "budget_observed_tokens", 2, "2,200 tokens"),
        (Budget(max_cost=3), "budget_cost", 3, "$3"),
        (Budget(context_window=200), "budget_estimated_prompt", 0, "holds 200"),
        (Budget(max_turns=1, max_tokens=1), "budget_hard_turn", 1, "1 turns"),
    ],
)
async def test_each_budget_stops_the_run_and_names_its_limit(host, budget, reason, turns, limit):
    model = ScriptedModel(acts(Tokens(input=1000, output=100)), price=PRICE)
    played = await play(host, model, tools=[act], budget=budget)
    assert (played.result.reason, played.result.outcome, played.turns) == (reason, "incomplete", turns)
    assert limit in played.result.message
    assert "--" not in played.result.message


async def test_the_call_limit_holds_inside_a_batch_and_finish_is_free(host):
    batch = together(*(call("act", on=n) for n in range(4)))
    played = await play(host, [batch], tools=[act], budget=Budget(max_tool_calls=2))
    assert [output[:7] for output in played.outputs] == ["ok", "ok", "Not run", "Not run"]
    played = await play(host, [batch, finish()], tools=[act], budget=Budget(max_tool_calls=4))
    assert played.result.reason == "completed"


async def test_the_deadline_cuts_a_stalled_model(host):
    played = await play(host, [lambda prompt: trio.sleep_forever()], budget=Budget(max_seconds=0.05))
    assert (played.result.reason, "0.05 seconds" in played.result.message) == ("budget_wall_time", True)


async def test_waiting_for_a_person_does_not_count_as_wall_time(host):
    async def slow_person(ask):
        await trio.sleep(1.1)
        return Allow()

    options = {"tools": [act], "rules": quintet.Rules(ask=["tool(act)"]), "budget": Budget(max_seconds=1)}
    played = await play(host, [call("act", on=1), finish()], on_ask=slow_person, **options)
    assert (played.result.reason, played.outputs) == ("completed", ["ok"])


async def test_a_cost_limit_needs_a_price(host):
    with pytest.raises(ConfigError, match="No price"):
        await play(host, [], budget=Budget(max_cost=1))


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "3"])
def test_a_limit_must_be_above_zero(limit):
    with pytest.raises(ConfigError, match="max_turns"):
        Budget(max_turns=limit)


ESTIMATE = Tokens(input=1000, output=50)


@pytest.mark.parametrize(
    ("observed", "believed", "anomaly"),
    [
        (Tokens(input=1250, output=900), True, False),
        (None, False, False),
        (Tokens(input=0, output=0), False, True),
        (Tokens(input=10**9, output=5), False, True),
        (Tokens(input=1000, output=-5), False, True),
        (Tokens(input=1000, output=5, cache_read=2000), False, True),
    ],
)
def test_usage_is_believed_unless_missing_or_absurd(observed, believed, anomaly):
    entry = reconcile("turn", ESTIMATE, observed, ())
    assert (entry.observed, entry.anomaly, entry.cost) == (observed, anomaly, None)
    expected = (observed, "high", 0.2) if believed else (ESTIMATE, "low", None)
    assert (entry.reconciled, entry.confidence, entry.error_ratio) == expected


def test_cost_follows_the_cache_and_the_tier():
    tiers = (PRICE, evolve(PRICE, input=3000, above=2000))
    assert cost_of(Tokens(input=2000, output=100, cache_read=1000, cache_write=400), tiers) == pytest.approx(1.4)
    assert cost_of(Tokens(input=3000, output=0), tiers) == pytest.approx(9)


async def test_missing_usage_still_counts_against_the_limit(host):
    played = await play(host, acts(), tools=[act], budget=Budget(max_tokens=5000))
    assert played.result.reason == "budget_observed_tokens"
    assert played.result.usage.tokens == sum(
        e.entry.estimated.input + e.entry.estimated.output for e in played.of("ledger_reconciled")
    )


async def test_estimates_that_stay_wrong_are_corrected_and_reported_once(host):
    options = {"tools": [act], "builtin_tools": False, "budget": Budget(max_turns=12)}
    played = await play(host, acts(Tokens(input=1500, output=5)), **options)
    assert len(played.of("estimation_degraded")) == 1
    last = played.of("budget_checked")[-1]
    assert last.estimate.total < 1500 < last.prompt_tokens
