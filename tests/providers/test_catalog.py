"""Capabilities, their cache, and token estimates. Discovery asks a scripted server."""

import itertools
import json
import subprocess
import sys

import pytest
import trio

from quintet.providers import calibration, catalog
from quintet.providers.model import Model
from quintet.providers.registry import Providers
from quintet.util.tokens import count_message, count_text, count_tools
from quintet_actors.errors import StoreError
from quintet_actors.state.ledger import Capabilities, Confidence, Price
from quintet_actors.state.transcript import Assistant, Image, Opaque, ToolCall, User
from tests.providers.kit import READ, Answer, Memory, refusal, serve

FALLBACK = Capabilities(window=32_000, max_output=32_000, guessed=True)


def listing(id="m", **fields):
    return json.dumps({"data": [{"id": "other", "context_length": 1}, {"id": id, **fields}]}).encode()


class Idle:
    """The nursery of a host that is left before its background work starts."""

    def start_soon(self, *_):
        pass


class Broken:
    async def get(self, key):
        raise StoreError("The disk is full.")

    async def put(self, key, value):
        raise StoreError("The disk is full.")


async def test_the_table_knows_a_vendors_model_and_an_override_beats_it(nursery):
    providers = Providers(Memory(), nursery)
    known = await providers.describe(Model("anthropic:claude-sonnet-4-5"))
    assert (known.window.chain, known.window.confidence) == (("override", "table"), Confidence.HIGH)
    assert known.window.value >= 200_000
    assert 0 < known.prices.value[0].cache_read < known.prices.value[0].input < known.prices.value[0].output
    small = await providers.capabilities(Model("anthropic:claude-sonnet-4-5", context_window=8000, max_output=5000))
    assert small == Capabilities(window=8000, max_output=5000, prices=known.prices.value)


async def test_a_vendors_unknown_model_gets_a_guess_from_the_preset(nursery):
    providers = Providers(Memory(), nursery)
    assert await providers.capabilities(Model("anthropic:new")) == Capabilities(
        window=200_000, max_output=32_000, guessed=True
    )
    assert await providers.capabilities(None) == FALLBACK


@pytest.mark.parametrize("fields", [{"max_model_len": 9000}, {"meta": {"n_ctx": 9000}}, {"max_input_tokens": 9000}])
async def test_the_window_is_discovered_from_the_model_list(nursery, fields):
    server = await serve(nursery, [listing(**fields)])
    found = await Providers(Memory(), nursery).capabilities(Model("openai:m", base_url=server.url))
    assert (found, server.requests[0].target) == (Capabilities(window=9000, max_output=32_000), "/v1/models")


async def test_prices_and_the_output_limit_are_discovered(nursery):
    pricing = {"prompt": "0.000002", "completion": "0.000008"}
    server = await serve(nursery, [listing(context_length=9000, max_completion_tokens=99, pricing=pricing)])
    found = await Providers(Memory(), nursery).capabilities(Model("openai:m", base_url=server.url))
    assert (found.max_output, found.prices) == (99, (Price(input=2, output=8, cache_read=2, cache_write=2),))


async def test_an_endpoints_own_word_beats_a_match_by_name(nursery):
    server = await serve(nursery, [listing("gpt-4o", max_model_len=9000)])
    found = await Providers(Memory(), nursery).describe(Model("openai:gpt-4o", base_url=server.url))
    assert (found.window.value, found.prices.chain[-1], found.prices.confidence) == (9000, "table", Confidence.LOW)


@pytest.mark.parametrize(
    "answer",
    [refusal(404, ""), None, b"<html>", b"[1]", listing(context_length=-1, pricing=3), Answer([], then="hang")],
)
async def test_failed_discovery_gives_the_fallback_and_is_not_repeated(nursery, answer, monkeypatch):
    monkeypatch.setattr("quintet.providers.transport.FETCH_SECONDS", 0.3)
    server, kv = await serve(nursery, itertools.repeat(answer)), Memory()
    for _ in range(2):
        assert await Providers(kv, nursery).capabilities(Model("openai:m", base_url=server.url)) == FALLBACK
    assert len(server.requests) == 1


async def test_concurrent_first_calls_share_one_lookup_even_if_its_caller_is_cancelled(nursery):
    first = trio.CancelScope()
    server = await serve(nursery, [lambda _: first.cancel() or Answer([], then="hang"), listing(max_model_len=9000)])
    providers, model, windows = Providers(Memory(), nursery), Model("openai:m", base_url=server.url), []

    async def ask(scope):
        with scope:
            windows.append((await providers.capabilities(model)).window)

    async with trio.open_nursery() as runs:
        runs.start_soon(ask, first)
        await trio.lowlevel.checkpoint()
        await trio.lowlevel.checkpoint()
        for _ in range(200):
            runs.start_soon(ask, trio.CancelScope())
    assert (windows, len(server.requests)) == ([9000] * 200, 2)
    assert await providers.open(model) is await providers.open(Model("openai:m", base_url=server.url))


async def test_an_expired_record_serves_as_a_guess_while_it_is_renewed(nursery, monkeypatch):
    server, kv = await serve(nursery, [listing(max_model_len=9000), listing(max_model_len=7000)]), Memory()
    model = Model("openai:m", base_url=server.url)
    with monkeypatch.context() as patch:
        patch.setattr(catalog, "DISCOVERY_TTL", -1)
        await Providers(kv, Idle()).describe(model)
    async with trio.open_nursery() as background:
        providers = Providers(kv, background)
        stale = [await providers.capabilities(model) for _ in range(3)]
    assert stale == [Capabilities(window=9000, max_output=32_000, guessed=True)] * 3
    assert await providers.capabilities(model) == Capabilities(window=7000, max_output=32_000)
    assert len(server.requests) == 2


async def test_a_refresh_a_new_version_and_another_model_each_pass_the_cache_by(nursery, monkeypatch):
    server, kv = await serve(nursery, (listing(max_model_len=size) for size in itertools.count(9000))), Memory()

    async def window(name="openai:m", **more):
        return (await Providers(kv, nursery).describe(Model(name, base_url=server.url), **more)).window

    assert (await window()).chain == ("override", "discovery")
    assert (await window()).chain == ("override", "cache", "discovery")
    assert (await window(refresh=True)).value == 9001
    monkeypatch.setattr(catalog, "_version", lambda: "newer")
    assert (await window()).value == 9002
    assert (await window("openai:other")).value == 1


async def test_the_error_window_slides_and_is_stored(nursery):
    kv, model = Memory(), Model("openai:m", context_window=9000, price={"input": 0, "output": 0})
    providers = Providers(kv, nursery)
    assert (await providers.describe(model)).estimation_error is None
    for error in [9.0] * 5 + [0.25] * calibration.WINDOW:
        (await providers.calibration(model.name)).record(error)
    await providers.save()
    stored = await Providers(kv, nursery).describe(model)
    assert (stored.estimation_error, stored.samples) == (0.25, calibration.WINDOW)


async def test_a_broken_store_costs_only_the_cache(nursery):
    server, providers = await serve(nursery, [listing(max_model_len=9000)]), Providers(Broken(), nursery)
    (await providers.calibration("openai:m")).record(0.5)
    await providers.save()
    found = await providers.describe(Model("openai:m", base_url=server.url))
    assert (found.window.value, found.estimation_error) == (9000, 0.5)


async def test_a_local_model_does_not_get_the_window_or_price_of_its_hosted_namesake(nursery):
    server, providers = await serve(nursery, [refusal(404, "None")] * 2), Providers(Memory(), nursery)
    gateway, local = [
        await providers.describe(Model(f"{name}:gpt-5", base_url=server.url)) for name in ("openai", "ollama")
    ]
    assert (gateway.window.chain[-1], gateway.prices.chain[-1]) == ("table", "table")
    assert (local.window.chain[-1], local.prices.value) == ("fallback", ())


def test_importing_the_registry_imports_nothing_heavy():
    code = "import sys, quintet.providers.registry; print({'genai_prices', 'httpcore2', 'email'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("The runtime accepts work only when a check has passed on the files as they are now. ", 19),
        ("def add(a: int, b: int) -> int:\n    return sum(value for value in (a, b) if value is not None)\n", 31),
        ('{"id": 10482, "name": "quintet-runtime", "tags": ["agent", "trio"], "ok": true}', 31),
        ("只有当检查在当前的文件上通过时运行时才会接受这项工作。", 19),
    ],
)
def test_estimates_are_near_the_count_of_o200k_base(text, tokens):
    assert 0.75 < count_text(text) / tokens < 1.5


def test_estimates_add_up_at_any_size():
    assert [count_text(text) for text in ("", "a", "\ud800")] == [0, 1, 1]
    assert count_text("😀7" * 16_000) == 1000 * count_text("😀7" * 16)


def test_calls_reasoning_images_and_schemas_are_counted():
    call, image = (
        ToolCall(id="1", name="write", arguments="x" * 4000),
        Image(media_type="image/png", data="A" * 999_999),
    )
    assert 1000 < count_message(Assistant(calls=(call,))) < 1100
    assert 700 < count_message(Assistant(opaque=Opaque(provider="p", data=["word " * 800]))) < 1000
    assert 500 < count_message(User(text="", images=(image,))) < 2000
    assert count_tools([READ, READ]) == 2 * count_tools([READ]) > 0
