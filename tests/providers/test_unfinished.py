"""Requests that give no whole reply are paid for, so they count. The provider is a scripted loopback server."""

import pytest

import quintet
from quintet.testing import ScriptedModel, finish
from quintet_actors.state.ledger import Capabilities, Price
from tests.providers.kit import KEY, Answer, chat, chunk, part, serve, sse
from tests.store.kit import other_process, until
from tests.support import events_of

AT_ONCE = {"retry-after": "0"}
PRICE = {"input": 1, "output": 1, "cache_read": 1, "cache_write": 1}


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("quintet.providers.retry.FIRST_DELAY", 0)


def model_at(server, name="openai:m"):
    return quintet.Model(name, base_url=server.url, api_key=KEY, context_window=90_000, price=PRICE)


async def entries_of(source):
    return [event.payload.entry for event in await events_of(source) if event.type == "ledger_reconciled"]


async def anew(prompt, proceed):
    fields = {name: getattr(prompt, name) for name in ("system", "tools", "messages", "max_output", "epoch")}
    return await proceed(quintet.Prompt(**fields), stream=False)


@pytest.mark.parametrize("hook", [None, anew])
async def test_a_reply_that_broke_off_is_charged_and_a_refusal_is_not(host, nursery, hook):
    broken = Answer([sse(part("write_file", "word " * 2000, id="a", index=0))], then="cut")
    server = await serve(nursery, [Answer([b"{}"], 503, AT_ONCE), broken, chat(chunk(content="Hello"))])
    shared = quintet.SharedBudget(max_cost=5)
    session = await host.create_session(model=model_at(server), around_model=hook, shared_budget=shared)
    result, (lost, whole) = await session.run("Greet."), await entries_of(session)
    assert (lost.purpose, lost.reconciled.output > 1000, whole.purpose) == ("unfinished", True, "turn")
    assert (result.usage.turns, result.usage.cost, shared.spent.cost) == (1, *[lost.cost + whole.cost] * 2)


async def test_a_call_that_fails_for_good_is_charged_as_the_provider_counted_it(host, nursery):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": 1}
    text = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "word " * 200}}
    server = await serve(nursery, [Answer([sse({"type": "message_start", "message": {"usage": usage}}, text)])] * 7)
    result = await (await host.create_session(model=model_at(server, "anthropic:m"))).run("Greet.")
    assert (result.reason, result.usage.input_tokens, result.usage.cached_tokens) == ("fatal_error", 7 * 910, 7 * 900)
    assert result.usage.output_tokens > 7 * 100


@pytest.mark.parametrize("said", [b"", sse(chunk(content="Hel"))])
async def test_an_interrupted_call_is_charged_once(host, nursery, said):
    server, seen = await serve(nursery, [Answer([said], then="hang")]), []
    host.observe(seen.append)
    run = await (await host.create_session(model=model_at(server))).start("Greet.")
    await until(lambda: server.requests and (not said or any(event.type == "text_delta" for event in seen)))
    await run.interrupt()
    result, (entry,) = await run.result(), await entries_of(run)
    assert (result.usage.turns, result.usage.cost) == (0, entry.cost)
    assert entry.cost > 0


async def test_a_call_that_a_kill_cut_off_is_charged_by_the_recovery(tmp_path):
    body = ["model = ScriptedModel([lambda _: os._exit(0)])", "s = await host.create_session(model=model, id='s')"]
    async with other_process(tmp_path / "s.db", [*body, "await s.run('Greet.')"]) as process:
        await process.wait()
    model = ScriptedModel([finish("Hello")])
    model.capabilities = Capabilities(window=90_000, max_output=1000, prices=(Price(**PRICE),))
    async with quintet.open_host(tmp_path / "s.db") as host:
        session = await host.open_session("s", model=model)
        result = await (await session.recover()).result()
        lost, whole = await entries_of(session)
    assert (lost.purpose, lost.reconciled.input) == ("unfinished", whole.estimated.input)
    assert result.usage.cost == lost.cost + whole.cost > whole.cost
