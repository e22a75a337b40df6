"""Staying inside the context window."""

import random

import pytest

import quintet
from quintet import Assistant, Budget, Failure, Overflow, Policy, ToolCall, ToolResult, User
from quintet.context.compaction import compact
from quintet.testing import ScriptedModel, call, finish, say, together
from quintet.util.tokens import count_message, count_text
from quintet_actors.state.transcript import open_calls
from tests.support import play, todos

WINDOW = 8000


@quintet.tool
async def fetch(page: int, size: int = 4000) -> str:
    return (f"page {page} " * size)[:size]


def pages(number, talk=""):
    return [together(say(talk), call("fetch", page=page)) for page in range(number)]


def size_of(prompt):
    return count_text(prompt.system) + sum(map(count_message, prompt.messages))


async def long_run(host, talk, summary=None, **options):
    script = [todos({"id": "a", "content": "TODO MARK"}), *pages(30, talk), todos({"id": "a", "status": "completed"})]
    model = ScriptedModel([*script, finish()], context_window=WINDOW, summary=summary)
    played = await play(host, model, tools=[fetch], prompt="TASK MARK", **options)
    assert played.result.reason == "completed"
    assert max(map(size_of, model.prompts)) < WINDOW * 0.75
    assert all("TASK MARK" in model.seen(turn) and "TODO MARK" in model.seen(turn) for turn in range(1, played.turns))
    return played, {method for applied in played.of("compact_applied") for method in applied.methods}


async def test_old_output_is_trimmed_before_anything_is_summarised(host):
    played, _ = await long_run(host, "")
    assert played.of("compact_applied")[0].methods == ("trim",)
    assert all(len(output) == 4000 for output in played.outputs[1:-1])  # the store keeps everything


async def test_a_summary_is_charged_and_its_request_is_bounded(host):
    requests = []
    played, methods = await long_run(host, "Let me think. " * 200, lambda p: requests.append(p) or say("GIST"))
    assert "summary" in methods
    assert "GIST" in played.model.seen()
    assert max(map(size_of, requests)) < WINDOW * 0.75
    assert [each.entry.purpose for each in played.of("ledger_reconciled")].count("summary") == len(requests)


@pytest.mark.parametrize("summary", [Failure(message="no"), Overflow(message="no"), say("")])
async def test_a_failed_summary_ends_no_run(host, summary):
    _, methods = await long_run(host, "Let me think. " * 200, summary)
    assert methods & {"drop", "summary"} == {"drop"}


async def test_a_summary_that_rambles_is_cut(host):
    played, _ = await long_run(host, "Let me think. " * 200, say("On and on. " * 50_000))
    assert all(each.tokens_after < each.tokens_before for each in played.of("compact_applied"))


async def test_past_its_budget_compaction_drops_and_keeps_the_last_summary(host):
    played, _ = await long_run(host, "Let me think. " * 200, say("GIST"), profile=Policy(auto_compactions=1))
    assert [each.entry.purpose for each in played.of("ledger_reconciled")].count("summary") == 1
    assert "GIST" in played.model.seen()


async def test_one_result_too_large_for_the_window_is_cut(host):
    model = ScriptedModel([call("fetch", page=1, size=29_000), finish()], context_window=WINDOW)
    played = await play(host, model, tools=[fetch])
    assert (played.result.reason, played.of("compact_applied")[0].methods) == ("completed", ("cut",))


@pytest.mark.parametrize("named", [True, False])
async def test_an_overflow_lowers_the_window_even_below_an_override(host, named):
    script, overflows = iter([*pages(20), finish()]), []

    def small_model(prompt):
        if size_of(prompt) <= WINDOW:
            return next(script)
        overflows.append(prompt)
        return Overflow(message="too long", window=WINDOW if named else None)

    played = await play(host, small_model, tools=[fetch], budget=Budget(context_window=100_000))
    assert (played.result.reason, len(overflows)) == ("completed", 1)
    assert played.of("compact_applied")[0].trigger == "reactive"


async def test_overflows_without_end_stop_the_run(host):
    played = await play(host, lambda prompt: Overflow(message="too long"))
    assert (played.result.reason, played.turns) == ("budget_estimated_prompt", 4)


async def test_a_guessed_window_never_stops_a_run(host):
    model = ScriptedModel([*pages(2), finish()])
    del model.capabilities
    played = await play(host, model, tools=[fetch], prompt="word " * 50_000)
    assert (played.result.reason, played.of("compact_applied")) == ("completed", [])


async def test_a_task_that_cannot_fit_does_not_spoil_the_session(host):
    played = await play(host, ScriptedModel([say("Hi.")], context_window=WINDOW), prompt="word " * 50_000)
    assert (played.result.reason, played.turns) == ("budget_estimated_prompt", 0)
    assert (await played.session.run("Say hi.")).reason == "completed"


async def test_manual_compaction_outlasts_the_process(host):
    played = await play(host, [*pages(5), finish(), say("Hi.")], tools=[fetch])
    applied = await played.session.compact()
    assert (applied.trigger, applied.tokens_after < applied.tokens_before / 2) == ("manual", True)
    await (await host.open_session(played.session.id, model=played.model)).run("Say hi.")
    assert "scripted summary" in played.model.seen()
    assert "page 2" not in played.model.seen()


@pytest.mark.parametrize("seed", range(60))
async def test_any_transcript_comes_out_paired_and_within_its_room(seed):
    rng = random.Random(seed)

    def text():
        return rng.choice("aé中") * rng.choice([0, 10, 500, 20_000])

    task = User(text="the task", keep="task")
    messages = [User(text=text(), keep="task"), task]
    for turn in range(rng.randrange(1, 25)):
        calls = [ToolCall(id=f"{turn}.{n}", name="t", arguments=text()) for n in range(rng.randrange(4))]
        messages += [
            Assistant(text=text(), calls=tuple(calls)),
            *(ToolResult(call_id=c.id, text=text()) for c in calls),
        ]
        messages += [User(text=text(), keep=rng.choice(["", f"skill:{turn}"]))] * (rng.random() < 0.2)

    async def summarize(system, record):
        return rng.choice([None, text()])

    room = rng.choice([2000, 6000, 50_000])
    result = (await compact(messages, "the plan", room, rng.choice([summarize, None]))).messages
    assert sum(map(count_message, result)) <= room
    assert (task in result, "the plan" in result[-1].text, result[0].role) == (True, True, "user")
    for at, message in enumerate(result):
        waiting = [c.id for c in open_calls(result[:at])]
        assert waiting[:1] == ([message.call_id] if message.role == "tool" else [])
