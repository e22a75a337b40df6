"""Reading replies, from a scripted server."""

import itertools
import json
import random

import msgspec
import pytest
import trio

from quintet.providers import exchange, sse
from quintet.providers.client import FORMATS
from quintet.providers.faults import Fault
from quintet.providers.formats import reply
from quintet.providers.formats.request import BodyEncoder, RequestOptions
from quintet.providers.presets import PRESETS, Dialect
from quintet_actors.events import ReasoningDelta, ReplyRestarted, TextDelta
from quintet_actors.ports.model import Ending, Failure
from quintet_actors.state.ledger import Tokens
from quintet_actors.state.transcript import ToolCall, User
from tests.providers import kit
from tests.providers.kit import ARGUMENTS, OK, PROVIDERS, STREAMS, TEXT, Answer, chat, chunk, client, part

A, B = '{"path": "a"}', '{"path": "b"}'


def parse(provider, *pieces):
    events, parsed = sse.EventParser(), FORMATS[PRESETS[provider].format].reply()
    for data in [*(data for piece in pieces for data in events.feed(piece)), *events.close()]:
        parsed.feed(data)
    return parsed.completion("here")


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_each_format_gives_the_same_reply(nursery, provider):
    async with client(nursery, [STREAMS[provider]], f"{provider}:m") as c:
        done = await c.ask()
    assert (done.message.text, done.reasoning, done.ending) == (TEXT, "Hm.", Ending.COMPLETE)
    assert done.message.calls == (ToolCall(id="c1", name="read", arguments=ARGUMENTS),)
    assert done.tokens == Tokens(input=30, output=5, cache_read=20)
    assert c.deltas == [ReasoningDelta(text="Hm."), TextDelta(text=TEXT)]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_stream_may_be_split_at_any_byte(provider, newline):
    body = STREAMS[provider].replace(b"\\u4f60", "你".encode()).replace(b"\n\n", b"\n\n: ping\n\nevent: x\n")
    body = b"\xef\xbb\xbf" + body.replace(b', "', b',\ndata:"', 3).replace(b"\n", newline)
    whole = parse(provider, STREAMS[provider])
    assert parse(provider, *(bytes([byte]) for byte in body)) == whole
    assert all(parse(provider, body[:at], body[at:]) == whole for at in range(0, len(body), 7))


SHAPES = {
    "no index": [part("read", A[:4], id="1"), part(None, A[4:]), part("read", B, id="2")],
    "no index, and the id repeated": [part("read", "", id="1"), part("read", B, id="2"), part(None, A, id="1")],
    "no id": [part("read", A, index=0), part("read", B, index=1)],
    "no id and no index": [part("read", A), part("read", B)],
    "one index for all": [part("read", A, index=0, id="1"), part("read", B, index=0, id="2")],
    "one id for all": [part("read", A, index=0, id="1"), part("read", B, index=1, id="1")],
    "interleaved": [part("read", A[:4], index=1), part("read", B, index=2), part(None, A[4:], index=1)],
    "name after id": [part(index=0, id="1"), part("read", A, index=0), part("read", B, index=1)],
    "name in pieces": [part("re", index=0, id="1"), part("ad", A, index=0), part("read", B, index=1)],
    "name repeated": [part("read", A[:4], index=0), part("read", A[4:], index=0), part("read", B, index=1)],
    "a new id on each piece": [part("read", A[:4], index=0, id="1"), part("", A[4:], index=0, id="2"), part("read", B)],
    "objects": [part("read", json.loads(A), index=0), part("read", json.loads(B), index=1)],
    "empty chunks": [{}, {"choices": [{"index": 0}]}, chunk(tool_calls=None), part("read", A), part("read", B)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_calls_are_understood_however_they_are_sent(shape):
    done = parse("openai", chat(*SHAPES[shape]))
    assert [(call.name, call.arguments) for call in done.message.calls] == [("read", A), ("read", B)]


def test_empty_arguments_are_an_empty_object_only_in_a_complete_reply():
    calls = [parse("openai", chat(part("read", ""), finish=end)).message.calls[0] for end in ("stop", "length")]
    assert [call.arguments for call in calls] == ["{}", ""]


@pytest.mark.parametrize(
    ("provider", "body", "ending"),
    [
        ("openai", kit.sse(chunk(content="x"), b"[DONE]"), Ending.COMPLETE),
        ("openai", kit.sse(chunk("stop", content="x")).rstrip(), Ending.COMPLETE),
        ("openai", chat(finish="length"), Ending.CUT),
        ("openai", chat(chunk("length")), Ending.CUT),
        ("openai", chat(finish="content_filter"), Ending.FILTERED),
        ("openai", chat(chunk(refusal="No.")), Ending.REFUSED),
        ("anthropic", kit.anthropic(stop="max_tokens"), Ending.CUT),
        ("anthropic", kit.anthropic(stop="refusal"), Ending.REFUSED),
        ("openai-responses", kit.responses(status="incomplete"), Ending.CUT),
        ("openai-responses", kit.responses({"type": "message", "content": [{"refusal": "No."}]}), Ending.REFUSED),
    ],
)
def test_the_ending_is_told(provider, body, ending):
    assert parse(provider, body).ending is ending


def test_content_may_be_a_list_of_blocks():
    blocks = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Yes."}]
    done = parse("openai", chat(chunk(content=blocks)))
    assert (done.reasoning, done.message.text) == ("Hm.", "Yes.")


def test_the_whole_items_of_a_response_outweigh_its_deltas():
    body = kit.responses({"type": "message", "content": [{"text": "One two."}]}, deltas=[("output_text", " two.")])
    assert parse("openai-responses", body).message.text == "One two."


def test_reasoning_details_are_joined_with_their_signature():
    details = [{"text": "H"}, {"text": "m."}, {"signature": "S"}]
    chunks = [chunk(reasoning=d.get("text"), reasoning_details=[{"type": "reasoning.text", **d}]) for d in details]
    sealed = {"type": "reasoning.encrypted", "data": "E"}
    done = parse("openai", chat(*chunks, chunk(reasoning_details=[sealed])))
    joined = {"type": "reasoning.text", "text": "Hm.", "signature": "S"}
    assert (done.reasoning, done.message.opaque.data["fields"]) == ("Hm.", {"reasoning_details": [joined, sealed]})


def test_split_surrogates_are_joined_and_lone_ones_replaced():
    pieces = chunk(content="\ud83d"), chunk(content="\ude00 \ud83d"), chunk(reasoning_content="\udc00")
    done = parse("openai", chat(*pieces, part("read", '{"path": "\ud800"}')))
    assert (done.message.text, done.message.calls[0].arguments) == ("😀 \ufffd", '{"path": "\ufffd"}')
    assert done.message.opaque.data["fields"] == {"reasoning_content": "\ufffd"}


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 20}, Tokens(input=9, output=11)),
        (
            {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 4},
            Tokens(input=9, output=2, cache_read=4),
        ),
        ({"prompt_tokens": "many", "completion_tokens": 2}, None),
        ({"prompt_tokens": 10**30, "completion_tokens": float("nan")}, None),
        ([], None),
    ],
)
def test_odd_usage_never_costs_the_reply(usage, tokens):
    assert parse("openai", kit.sse(chunk("stop", content="x"), {"usage": usage})).tokens == tokens


@pytest.mark.parametrize(
    ("provider", "document"),
    [
        ("openai", {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}]}),
        ("anthropic", {"type": "message", "content": [{"type": "text", "text": "Yes."}], "stop_reason": "end_turn"}),
        ("openai-responses", {"status": "completed", "output": [{"type": "message", "content": [{"text": "Yes."}]}]}),
    ],
)
async def test_a_server_that_does_not_stream_is_understood(nursery, provider, document):
    async with client(nursery, [json.dumps(document, indent=1).encode()], f"{provider}:m") as c:
        assert (await c.ask()).message.text == "Yes."


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("then", ["cut", "end"])
async def test_a_stream_that_stops_early_is_retried_and_nothing_of_it_is_kept(nursery, provider, then):
    body = STREAMS[provider]
    half = Answer([body[: body.index(b"\n\n", body.index(b".txt")) + 2]], then=then)
    async with client(nursery, [half, body], f"{provider}:m") as c:
        done = await c.ask()
    assert (done.message.text, len(done.message.calls)) == (TEXT, 1)
    assert [type(delta) for delta in c.deltas[-3:]] == [ReplyRestarted, ReasoningDelta, TextDelta]


async def test_text_is_shown_before_the_reply_ends(nursery):
    shown = trio.Event()

    async def on_delta(_):
        shown.set()

    script = [Answer([kit.sse(chunk(content="A")), shown, chat(chunk(content="B"))])]
    async with client(nursery, script) as c:
        assert (await c.connection.complete(kit.prompt(), on_delta)).message.text == "AB"


async def test_many_slow_streams_are_read_in_fewer_and_larger_deltas(nursery):
    pieces = [piece for _ in range(40) for piece in (kit.sse(chunk(content="x")), 0.004)]
    counts = []

    async def one():
        async with client(nursery, [Answer([*pieces, chat()])]) as c:
            assert (await c.ask()).message.text == "x" * 40
        counts.append(len(c.deltas))

    async with trio.open_nursery() as runs:
        for _ in range(exchange.POLL_FROM_CALLS * 2):
            runs.start_soon(one)
    assert min(counts) < 40


async def test_a_silent_stream_is_tried_once_more_and_then_fails(nursery, monkeypatch):
    monkeypatch.setattr("quintet.providers.client.SILENCE_SECONDS", 0.2)
    async with client(nursery, itertools.repeat(Answer([kit.sse(chunk(content="x"))], then="hang"))) as c:
        assert await c.ask() == Failure(message=f"{c.server.url} stopped answering: silence for 0.2 seconds.")
    assert len(c.server.requests) == 2


async def test_keep_alives_do_not_hold_a_reply_open_for_ever(nursery, monkeypatch):
    monkeypatch.setattr("quintet.providers.client.SILENCE_SECONDS", 0.2)
    monkeypatch.setattr(exchange, "MAX_REPLY_SECONDS", 0.3)
    async with client(nursery, [Answer(itertools.cycle([b": ping\n\n", 0.01])), OK]) as c:
        assert (await c.ask()).message.text == TEXT
    assert isinstance(c.deltas[0], ReplyRestarted)


@pytest.mark.parametrize("event", [chunk(content="again " * 999), part("read", "x" * 99_999), part("read", "{}")])
async def test_an_endless_reply_is_cut_and_its_calls_are_dropped(nursery, event):
    async with client(nursery, [Answer(itertools.repeat(kit.sse(event) * 20)), OK]) as c:
        done = await c.ask()
        assert (done.ending, done.message.calls) == (Ending.REPEATING if done.message.text else Ending.CUT, ())
        assert len(done.message.text) < 2 * reply.ENDLESS_KEPT
        assert (await c.ask()).message.text == TEXT


async def test_an_endless_line_is_refused(nursery, monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 1 << 20)
    async with client(nursery, [Answer(itertools.repeat(b"x" * 50_000))]) as c:
        assert "larger than 1 MB" in (await c.ask()).message


@pytest.mark.parametrize("then", ["hang", "cut"])
async def test_a_whole_reply_does_not_depend_on_the_end_of_the_body(nursery, then):
    async with client(nursery, [Answer([OK], then=then), OK]) as c:
        assert await c.ask() == await c.ask()
    assert c.server.connections == 2


def test_a_call_of_a_megabyte_arrives_whole():
    arguments = json.dumps({"content": "{}" * 500_000})
    pieces = (part("write", arguments[at : at + 50], index=0) for at in range(0, len(arguments), 50))
    assert [call.arguments for call in parse("openai", chat(*pieces)).message.calls] == [arguments]


JUNK = [None, True, -1, 2**70, 1.5, "", "x", "\ud800", "error", [], [None], [{}], {}, {"slot": "text"}, {"type": []}]


def mutate(value, rng):
    if rng.random() < 0.03:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {key: mutate(item, rng) for key, item in value.items() if rng.random() > 0.02}
    return [mutate(item, rng) for item in value] if isinstance(value, list) else value


def mangled(body, rng):
    events = [line[6:] for line in body.splitlines() if line.startswith(b"data: ")]
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(events))
        events.insert(rng.randrange(len(events)), events[at] if rng.random() < 0.5 else events.pop(at))
    data = bytearray(
        kit.sse(*(mutate(json.loads(e), rng) if e != b"[DONE]" and rng.random() < 0.4 else e for e in events))
    )
    if rng.random() < 0.2:
        data[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(data)


def survives(provider, body):
    """True for a reply that can be stored and sent back, and False for a Fault. Anything else is raised."""
    try:
        done = parse(provider, body)
    except Fault:
        return False
    msgspec.json.encode(done)
    request, options = (
        BodyEncoder(FORMATS[PRESETS[provider].format]),
        RequestOptions(model="m", origin="here", dialect=Dialect()),
    )
    return bool(json.loads(b"".join(request.pieces(kit.prompt(done.message, User(text="On.")), options))))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_mangled_stream_gives_a_reply_or_a_fault(provider):
    outcomes = {survives(provider, mangled(STREAMS[provider], random.Random(seed))) for seed in range(1500)}
    assert outcomes == {True, False}
