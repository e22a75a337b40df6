"""Rules that one vendor or another documents, each applied by a scripted server."""

import gzip
import itertools
import json

import pytest

import quintet
from quintet import Ending, Failure, Model, Overflow, User
from quintet.providers.registry import Providers
from tests.providers import kit
from tests.providers.kit import OK, STREAMS, TEXT, Answer, Memory, chat, chunk, client, refusal, serve

CLAUDE = "anthropic:claude-sonnet-5-5"
LOST = chunk(content="I'll fix it now.")


async def run(host, nursery, name, script, prompts=("Hi",), budget=None, **settings):
    server = await serve(nursery, script)
    settings = {"context_window": 100_000, "price": {"input": 1, "output": 1}} | settings
    session = await host.create_session(model=Model(name, base_url=server.url, **settings))
    return server, [await session.run(prompt, budget=budget) for prompt in prompts]


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", chat(LOST, finish="function_call_filter: MALFORMED_FUNCTION_CALL")),
        ("openai", chat(LOST, finish="a_new_reason")),
        ("openai", chat(LOST, finish="tool_calls")),
        (
            "openai",
            kit.sse(LOST, {"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
        ),
        ("anthropic", kit.anthropic([{"type": "text", "text": "So."}], stop="a_new_reason")),
        ("openai-responses", kit.sse({"type": "response.done", "response": {"status": "in_progress", "output": []}})),
    ],
)
async def test_a_reply_without_a_known_good_ending_is_asked_for_again(nursery, provider, body):
    async with client(nursery, [body, STREAMS[provider], *[body] * 7], f"{provider}:m") as c:
        assert (await c.ask()).message.text == TEXT
        assert "ended the reply" in (await c.ask()).message


@pytest.mark.parametrize("field", ["content", "reasoning_content"])
@pytest.mark.parametrize("passage", ["a", "Wait, I should check that once more. ", " ".join(map(str, range(900)))])
async def test_a_reply_is_cut_soon_after_it_begins_to_repeat_itself(nursery, field, passage):
    piece = kit.sse(chunk(**{field: passage * (1 + 500 // len(passage))}))
    async with client(nursery, [Answer(itertools.repeat(piece))]) as c:
        assert (await c.ask()).ending is Ending.REPEATING
    assert 10_000 < sum(len(delta.text) for delta in c.deltas) < 30_000


async def test_a_long_table_and_a_repetitive_file_are_not_cut(nursery):
    rows = [chunk(content=f"| row {n} | the same words on every line |\n") for n in range(1500)]
    async with client(nursery, [chat(*rows, kit.part("read", json.dumps({"text": "0," * 30_000})))]) as c:
        assert (await c.ask()).ending is Ending.COMPLETE


async def test_a_refusal_comes_with_its_details(nursery):
    delta = {"stop_reason": "refusal", "stop_details": {"category": "cyber", "explanation": "Declined."}}
    async with client(nursery, [kit.sse({"type": "message_delta", "delta": delta})], CLAUDE) as c:
        done = await c.ask()
    assert (done.ending, done.why) == (Ending.REFUSED, "Declined. (category: cyber)")


@pytest.mark.parametrize(
    ("words", "thinking"),
    [
        (
            'To turn thinking off, send "thinking": {"type": "between_tools"} instead of {"type": "disabled"}.',
            "between_tools",
        ),
        (
            '"thinking.type.disabled" is not supported for this model. Use "thinking.type.between_tools".',
            "between_tools",
        ),
        ('"thinking.type.disabled" is not supported for this model. Use "thinking.type.adaptive".', "adaptive"),
    ],
)
async def test_effort_none_becomes_the_least_that_the_model_takes(nursery, words, thinking):
    async with client(nursery, [refusal(400, words), STREAMS["anthropic"]], CLAUDE, reasoning_effort="none") as c:
        await c.ask()
    body = c.server.bodies[-1]
    assert body["thinking"]["type"] == thinking
    assert body.get("output_config") == ({"effort": "low"} if thinking == "adaptive" else None)


@pytest.mark.parametrize(
    ("name", "shown"),
    [("claude-sonnet-5-5", True), ("claude-fable-5", True), ("claude-haiku-4-5", False), ("claude-3-5-haiku", False)],
)
async def test_the_notes_of_a_model_that_thinks_unasked_are_shown(nursery, name, shown):
    async with client(nursery, [STREAMS["anthropic"]], f"anthropic:{name}") as c:
        await c.ask()
    assert c.server.bodies[0].get("thinking") == ({"type": "adaptive", "display": "summarized"} if shown else None)


async def test_rejected_thinking_is_dropped_for_good(host, nursery):
    signed = kit.anthropic(
        [{"type": "thinking", "thinking": "", "signature": "OLD"}], [{"type": "text", "text": "Hi."}], stop="max_tokens"
    )
    plain = kit.anthropic([{"type": "text", "text": "Hello."}])
    script = [signed, refusal(400, "Invalid `signature` in `thinking` block."), plain, plain]
    server, _ = await run(host, nursery, CLAUDE, script, ["One", "Two"])
    assert ["OLD" in json.dumps(body) for body in server.bodies] == [False, True, False, False]


@pytest.mark.parametrize(
    ("effort", "window", "limit"), [(None, 200_000, 32_000), ("max", 200_000, 64_000), (None, None, 8000)]
)
async def test_the_reply_limit_follows_the_runs_window_and_the_effort(host, nursery, effort, window, limit):
    script, budget = [refusal(404, ""), chat(chunk(content="Hi."))], {"context_window": window}
    server, _ = await run(
        host, nursery, "openai:m", script, budget=budget, context_window=None, reasoning_effort=effort
    )
    assert server.bodies[-1]["max_tokens"] == limit


@pytest.mark.parametrize(("provider", "keys"), [("mistral", 2), ("groq", 0)])
async def test_each_session_has_one_cache_key_where_it_is_wanted(host, nursery, provider, keys):
    sent = []
    for _ in range(2):
        server, _ = await run(host, nursery, f"{provider}:m", [chat(chunk(content="Hi."))] * 2, ["One", "Two"])
        sent += [body.get("prompt_cache_key") for body in server.bodies]
    assert len(set(filter(None, sent))) == keys


@pytest.mark.parametrize(
    ("provider", "usage", "cost"),
    [
        ("openrouter", {"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ("openrouter", {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ("openrouter", {"cost": 0}, 0),
        ("openrouter", {"cost": -1}, 0.001),
        ("groq", {"cost": 0.25}, 0.001),
    ],
)
async def test_the_cost_that_openrouter_reports_is_believed(host, nursery, provider, usage, cost):
    body = kit.sse(chunk("stop", content="Hi.") | {"usage": {"prompt_tokens": 990, "completion_tokens": 10} | usage})
    _, (result,) = await run(host, nursery, f"{provider}:m", [body])
    assert result.usage.cost == pytest.approx(cost)


async def test_openrouter_is_asked_for_what_the_credit_affords_while_that_is_of_use(nursery):
    script = [refusal(402, "You can only afford 3000."), OK, refusal(402, "You can only afford 12.")]
    async with client(nursery, script, "openrouter:m") as c:
        assert (await c.ask()).message.text == TEXT
        assert isinstance(await c.ask(), Failure)
    assert [body["max_tokens"] for body in c.server.bodies] == [4000, 2700, 2700]


@pytest.mark.parametrize("output", [[], [{"type": "logs"}], "text"])
async def test_an_event_with_an_output_field_does_not_end_the_reply(nursery, output):
    body = kit.sse({"type": "response.shell_call_output_content.done", "output": output}) + STREAMS["openai-responses"]
    async with client(nursery, [body], "openai-responses:m") as c:
        assert (await c.ask()).message.text == TEXT


async def test_a_compressed_reply_is_read_or_named_as_the_cause(nursery):
    packed, zipped = gzip.compress(OK[:50]) + gzip.compress(OK[50:]), {"Content-Encoding": "gzip"}
    script = [
        Answer([packed[:9], 0.01, packed[9:]], headers=zipped),
        Answer([gzip.compress(b'{"error": "No such field."}')], 400, zipped),
        Answer([b"?"], headers={"content-encoding": "br"}),
        Answer([gzip.compress(bytes(17 << 20))], headers=zipped),
    ]
    async with client(nursery, script) as c:
        assert (await c.ask()).message.text == TEXT
        for cause in "No such field", "compressed with br", "unpacks to over":
            assert cause in (await c.ask()).message


@pytest.mark.parametrize(
    ("status", "words", "expected"),
    [
        (400, "Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", (7424, 15028, False)),
        (
            400,
            "Trying to keep the first 10136 tokens when context the overflows. "
            "However, the model is loaded with context length of only 7866 tokens",
            (7866, 10136, False),
        ),
        (
            400,
            "Reached context length of 4096 tokens, but this model does not support mid-generation overflow",
            (4096, None, False),
        ),
        (413, "Request exceeds the maximum allowed number of bytes.", (None, None, True)),
        (400, "Request payload size exceeds the limit: 31457280 bytes.", (None, None, True)),
        (413, "Request too large on tokens per minute (TPM): Limit 6000, Requested 9000", (6000, None, False)),
    ],
)
async def test_a_limit_on_tokens_is_told_from_one_on_bytes(nursery, status, words, expected):
    async with client(nursery, [refusal(status, words)]) as c:
        found = await c.ask()
    assert (found.window, found.size, found.in_bytes) == expected


def counted(tokens):
    return kit.sse(chunk("stop", content="Hi.") | {"usage": {"prompt_tokens": tokens, "completion_tokens": 1}})


def loaded(window):
    return json.dumps(
        {"models": [{"name": "other", "context_length": 1}, {"name": "m:latest", "context_length": window}]}
    ).encode()


async def test_ollama_is_asked_for_its_window_once_the_model_is_loaded(nursery):
    async with client(nursery, [counted(40), loaded(8192), counted(5000)], "ollama:m") as c:
        assert (await c.ask()).window == 8192
        cut = await c.ask(User(text="Hi"), User(text="many words " * 4000))
    assert (type(cut), cut.window, c.server.requests[1].target) == (Overflow, 8192, "/api/ps")


@pytest.mark.parametrize(("then", "cut"), [(5400, False), (4200, True)])
async def test_a_prompt_that_ollama_cut_shows_in_the_usage(nursery, then, cut):
    async with client(nursery, [counted(4200), refusal(404, ""), counted(then)], "ollama:m") as c:
        first = User(text="many words " * 1800)
        assert (await c.ask(first)).ending is Ending.COMPLETE
        assert isinstance(await c.ask(first, User(text="more words " * 500)), Overflow) == cut


async def test_a_run_that_ollamas_window_cannot_hold_says_how_to_raise_it(host, nursery):
    _, (result,) = await run(host, nursery, "ollama:m", [counted(2048), loaded(2048)], ["many words " * 2000])
    assert (result.reason, result.answer) == (quintet.StopReason.BUDGET_ESTIMATED_PROMPT, "")
    assert "OLLAMA_CONTEXT_LENGTH" in result.message


@pytest.mark.parametrize(
    "answer", [refusal(529, "Overloaded", {"retry-after": "500"}), refusal(429, "", {"retry-after": "500"})]
)
async def test_a_wait_that_one_model_is_told_of_holds_for_all_on_its_key(nursery, answer):
    server, providers = await serve(nursery, [answer]), Providers(Memory(), nursery)
    first, same_key, other_key = [
        await providers.open(Model(name, base_url=server.url, api_key=key))
        for name, key in [("openai:a", kit.KEY), ("openai:b", kit.KEY), ("openai:a", "another-key")]
    ]

    async def stop(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        async with first.connect() as connection:
            await connection.complete(kit.prompt(), stop)
    assert (same_key.limiter.wait > 300, other_key.limiter.wait) == (True, 0)


@pytest.mark.parametrize(
    "name",
    [
        "bedrock:us.anthropic.claude-sonnet-5-5",
        "bedrock:arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-5-5",
        "vertex:claude-sonnet-5-5",
        "azure:gpt-6-sol",
        "openai:bedrock/global.anthropic.claude-sonnet-5-5-v1:0",
        "anthropic:us.anthropic.claude-sonnet-5-5",
        "openai:vertex_ai/claude-sonnet-5-5@default",
        "openai:azure/gpt-6-sol",
    ],
)
async def test_a_clouds_model_name_gets_its_window_and_price_under_any_provider(nursery, name):
    server = await serve(nursery, [refusal(404, "")])
    found = await Providers(Memory(), nursery).capabilities(Model(name, base_url=server.url))
    assert found.window >= 1_000_000
    assert 2 <= found.prices[0].input <= 2.2
