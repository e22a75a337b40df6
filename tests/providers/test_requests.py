"""What is sent, as a scripted server sees it."""

import json
import re

import pytest
from attrs import evolve

from quintet_actors.state.transcript import Assistant, Image, ToolCall, ToolResult, User
from tests.providers import kit
from tests.providers.kit import ARGUMENTS, KEY, OK, PROVIDERS, SIGNATURE, STREAMS, TEXT, anthropic, client, refusal

HI, RESULT = User(text="Hi"), ToolResult(call_id="c1", text="Found.")
IMAGE = Image(media_type="image/png", data="UE5H")
CACHE = {"cache_control": {"type": "ephemeral"}}


def calling(*ids, name="read", arguments="{}"):
    return Assistant(calls=tuple(ToolCall(id=id, name=name, arguments=arguments) for id in ids))


async def round_trip(nursery, provider, **settings):
    async with client(nursery, [STREAMS[provider]] * 2, f"{provider}:m", **settings) as c:
        await c.ask(HI, (await c.ask(HI)).message, RESULT)
    assert c.server.connections == 1
    return c.server.requests[1]


async def sent(nursery, name, *messages, **settings):
    async with client(nursery, [STREAMS.get(name, OK)], f"{name}:m", **settings) as c:
        await c.ask(*messages)
    return c.server.bodies[0]


async def test_a_chat_completions_round_trip(nursery):
    request = await round_trip(nursery, "openai", reasoning_effort="High")
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": ARGUMENTS}}
    signed = call | {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
    function = {"name": "read", "description": "Read a file.", "parameters": {"type": "object"}}
    assert (request.target, request.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert request.body == {
        "model": "m",
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_tokens": 4000,
        "reasoning_effort": "high",
        "tools": [{"type": "function", "function": function}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": TEXT, "reasoning_content": "Hm.", "tool_calls": [signed]},
            {"role": "tool", "tool_call_id": "c1", "content": "Found."},
        ],
    }


async def test_an_anthropic_round_trip(nursery):
    request = await round_trip(nursery, "anthropic", reasoning_effort="high")
    reply = [
        {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE},
        {"type": "text", "text": TEXT},
        {"type": "tool_use", "id": "c1", "name": "read", "input": json.loads(ARGUMENTS)},
    ]
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Found."}]}
    assert (request.target, request.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert request.body == {
        "model": "m",
        "stream": True,
        "max_tokens": 4000,
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": "high"},
        "tools": [{"name": "read", "description": "Read a file.", "input_schema": {"type": "object"}}],
        "system": [{"type": "text", "text": "Be brief.", **CACHE}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "Hi", **CACHE}]},
            {"role": "assistant", "content": reply},
            {"role": "user", "content": [{**result, "is_error": False, **CACHE}]},
        ],
    }


async def test_a_responses_round_trip(nursery):
    request = await round_trip(nursery, "openai-responses")
    body, content = request.body, TEXT
    assert (request.target, body["store"], body["include"]) == ("/v1/responses", False, ["reasoning.encrypted_content"])
    assert (body["instructions"], body["tools"][0]["strict"]) == ("Be brief.", False)
    assert body["input"] == [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [{"text": "Hm."}], "encrypted_content": SIGNATURE},
        {"type": "message", "role": "assistant", "content": content, "phase": "commentary"},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c1", "output": "Found."},
    ]


async def test_there_are_never_more_than_three_cache_breakpoints_and_none_in_a_summary_request(nursery):
    async with client(nursery, [STREAMS["anthropic"]] * 6, "anthropic:m") as c:
        for turns in range(5):
            await c.ask(HI, *[calling("c1"), RESULT] * turns)
        await c.ask(HI, tools=(), epoch=1)
    assert [json.dumps(body).count("cache_control") for body in c.server.bodies] == [2, 3, 3, 3, 3, 0]
    assert "tools" not in c.server.bodies[-1]


async def test_the_vendors_own_tool_blocks_keep_their_place(nursery):
    use, found = {"type": "server_tool_use", "id": "s", "name": "search"}, {"type": "search_result", "content": []}
    one, two = ({"type": "text", "text": text} for text in ("One.", "Two."))
    stream = anthropic([one], [{**use, "input": {}}, {"partial_json": '{"q": 1}'}], [found], [two])
    async with client(nursery, [stream] * 2, "anthropic:m") as c:
        reply = (await c.ask()).message
        await c.ask(HI, reply, HI)
    assert (reply.text, reply.calls) == ("One.Two.", ())
    assert c.server.bodies[1]["messages"][1]["content"] == [one, {**use, "input": {"q": 1}}, found, two]


@pytest.mark.parametrize("maker", PROVIDERS)
@pytest.mark.parametrize("reader", PROVIDERS)
async def test_opaque_fields_go_to_no_other_provider(nursery, maker, reader):
    async with client(nursery, [STREAMS[maker]], f"{maker}:m") as c:
        reply = (await c.ask()).message
    body = json.dumps(await sent(nursery, reader, HI, reply, RESULT), ensure_ascii=False)
    assert (SIGNATURE in repr(reply), SIGNATURE in body, "Hm." in body, TEXT in body) == (True, False, False, True)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_reply_whose_calls_were_removed_goes_back_without_them(nursery, provider):
    async with client(nursery, [STREAMS[provider]] * 2, f"{provider}:m") as c:
        await c.ask(HI, evolve((await c.ask()).message, calls=()), HI)
    assert "c1" not in json.dumps(c.server.bodies[1])


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("arguments", ['{"path": "bro', "[1]", "", '{"a": NaN}'])
async def test_a_broken_call_goes_back_in_a_form_that_providers_accept(nursery, provider, arguments):
    broken = await sent(nursery, provider, HI, calling("c1", name="read file!", arguments=arguments), RESULT)
    assert broken == await sent(nursery, provider, HI, calling("c1", name="read_file_"), RESULT)


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_no_message_is_empty_and_lone_surrogates_are_replaced(nursery, provider):
    messages = HI, Assistant(text=" "), User(text="bad \udc80"), calling("c1"), ToolResult(call_id="c1", text="")
    body = json.dumps(await sent(nursery, provider, *messages))
    assert ('""' in body, '" "' in body, "bad ?" in body) == (False, False, True)


@pytest.mark.parametrize(("provider", "pattern"), [("anthropic", r"[\w-]+"), ("mistral", "[a-zA-Z0-9]{9}")])
async def test_another_providers_call_ids_are_made_acceptable(nursery, provider, pattern):
    ids = "functions.read:0", "functions.read:1"
    body = await sent(nursery, provider, HI, calling(*ids), *(evolve(RESULT, call_id=id) for id in ids))
    one, two, *answered = re.findall(r'id": "([^"]*)"', json.dumps(body))
    assert one != two
    assert [one, two] == answered
    assert re.fullmatch(pattern, one)


async def test_mistral_gets_no_user_message_right_after_a_result(nursery):
    async with client(nursery, [OK] * 2, "mistral:m") as c:
        await c.ask(HI, calling("c1"), RESULT)
        await c.ask(HI, calling("c1"), RESULT, HI)
    assert [message["role"] for message in c.server.bodies[1]["messages"][-3:]] == ["tool", "assistant", "user"]


async def test_calls_from_elsewhere_get_what_thinking_models_insist_on(nursery):
    gemini, deepseek = [await sent(nursery, name, HI, calling("c1"), RESULT) for name in ("gemini", "deepseek")]
    assert "thought_signature" in gemini["messages"][2]["tool_calls"][0]["extra_content"]["google"]
    assert deepseek["messages"][2]["reasoning_content"] == " "


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize(("images", "count"), [(None, 2), (False, 0)])
async def test_images_go_only_to_a_model_that_takes_them(nursery, provider, images, count):
    messages = evolve(HI, images=(IMAGE,)), calling("c1"), evolve(RESULT, images=(IMAGE,))
    body = json.dumps(await sent(nursery, provider, *messages, images=images))
    assert (body.count(IMAGE.data), body.count("left out")) == (count, 2 - count)


async def test_an_image_never_comes_between_the_results_of_one_reply(nursery):
    results = evolve(RESULT, images=(IMAGE,)), evolve(RESULT, call_id="c2")
    body = await sent(nursery, "openai", HI, calling("c1", "c2"), *results)
    assert [message["role"] for message in body["messages"][-3:]] == ["tool", "tool", "user"]


async def test_a_new_epoch_replaces_the_history(nursery):
    async with client(nursery, [OK] * 3) as c:
        await c.ask(HI)
        await c.ask(HI, User(text="More"))
        await c.ask(User(text="A"), User(text="B"), epoch=1)
    texts = [[message["content"] for message in body["messages"][1:]] for body in c.server.bodies]
    assert texts == [["Hi"], ["Hi", "More"], ["A", "B"]]


async def test_the_users_headers_and_fields_win(nursery):
    extra = {"temperature": 0, "max_tokens": None, "stream_options": {"x": 1}, "messages": []}
    request = await round_trip(nursery, "openai", headers={"Authorization": "Own", "X-Title": " Q "}, extra_body=extra)
    assert (request.headers["authorization"], request.headers["x-title"]) == ("Own", "Q")
    assert (request.body["temperature"], request.body["stream_options"]) == (0, {"include_usage": True, "x": 1})
    assert ("max_tokens" in request.body, len(request.body["messages"])) == (False, 4)


LESSONS = [
    ("openai", 400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", '"max_tokens"'),
    ("openai", 400, "Unrecognized request argument supplied: stream_options", "stream_options"),
    ("openai", 400, "max_tokens is too large: 4000. This model supports at most 2048 completion tokens", "4000"),
    ("openai", 400, "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]", "4000"),
    ("openai", 500, "image input is not supported - hint: you may need to provide the mmproj", IMAGE.data),
    ("openai", 404, "No endpoints found that support image input", IMAGE.data),
    ("openai", 400, "<400> InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, 2048]", "4000"),
    ("anthropic", 400, "max_tokens: 4000 > 2048, which is the maximum allowed number of output tokens", "4000"),
    ("anthropic", 400, "adaptive thinking is not supported on this model", "adaptive"),
    ("anthropic", 400, "Could not process image", IMAGE.data),
    ("openai-responses", 400, "Encrypted content is not supported with this model.", "encrypted_content"),
    ("openai-responses", 400, "Your organization must be verified to generate reasoning summaries.", "summary"),
]


@pytest.mark.parametrize(("provider", "status", "words", "refused"), LESSONS)
async def test_what_a_server_refuses_is_left_out_from_then_on(nursery, provider, status, words, refused):
    script = [refusal(status, words), STREAMS[provider], STREAMS[provider]]
    async with client(nursery, script, f"{provider}:m", reasoning_effort="low") as c:
        for messages in [], [HI]:
            assert (await c.ask(evolve(HI, images=(IMAGE,)), *messages)).message.text == TEXT
    assert [refused in json.dumps(body) for body in c.server.bodies] == [True, False, False]


async def test_a_rejected_signature_is_dropped_and_later_ones_are_kept(nursery):
    stream, rejected = STREAMS["anthropic"], refusal(400, "messages.1: Invalid `signature` in `thinking` block")
    async with client(nursery, [stream, rejected, stream, stream], "anthropic:m") as c:
        messages = [HI]
        for _ in range(3):
            messages += (await c.ask(*messages)).message, RESULT
    assert [json.dumps(body).count(SIGNATURE) for body in c.server.bodies] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("words", "signatures", "images"),
    [
        ("Invalid `signature` in `thinking` block. The block is bound to a different conversation.", 0, 1),
        ("messages.2.content.1.image.source.base64: image exceeds 5 MB maximum", 1, 0),
    ],
)
async def test_only_the_kind_of_thing_that_was_rejected_is_dropped(nursery, words, signatures, images):
    stream = STREAMS["anthropic"]
    async with client(nursery, [stream, refusal(400, words), stream], "anthropic:m") as c:
        await c.ask(User(text="A summary"), (await c.ask(HI)).message, evolve(RESULT, images=(IMAGE,)), epoch=1)
    body = json.dumps(c.server.bodies[2])
    assert (body.count(SIGNATURE), body.count(IMAGE.data)) == (signatures, images)


@pytest.mark.parametrize(("images", "marked"), [((), True), ((IMAGE,), False)])
async def test_anthropic_gets_no_image_in_a_result_that_is_marked_as_an_error(nursery, images, marked):
    body = await sent(nursery, "anthropic", HI, calling("c1"), evolve(RESULT, error=True, images=images))
    assert body["messages"][2]["content"][0]["is_error"] is marked


@pytest.mark.parametrize(
    ("name", "tools", "asked"),
    [
        ("openrouter:anthropic/claude", (kit.READ,), True),
        ("openrouter:anthropic/claude", (), False),
        ("openrouter:openai/gpt", (kit.READ,), False),
        ("openai:anthropic/claude", (kit.READ,), False),
    ],
)
async def test_openrouter_is_asked_to_cache_claudes_prompts(nursery, name, tools, asked):
    async with client(nursery, [OK], name) as c:
        await c.ask(tools=tools)
    assert ("cache_control" in c.server.bodies[0]) is asked


async def test_mistrals_thinking_goes_back_as_it_came(nursery):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    stream = kit.chat(kit.chunk(content=[thinking]), kit.chunk(content="Yes."))
    async with client(nursery, [stream] * 2, "mistral:m") as c:
        await c.ask(HI, (await c.ask(HI)).message, HI)
    content = [thinking, {"type": "text", "text": "Yes."}]
    assert c.server.bodies[1]["messages"][2] == {"role": "assistant", "content": content}
