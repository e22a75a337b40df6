"""What compaction must not lose, and what sets it off besides the window."""

import re

import pytest
from attrs import evolve

import quintet
from quintet import Assistant, Budget, Completion, Ending, Failure, Image, Overflow, Price
from quintet.testing import ScriptedModel, call, finish, say, together
from quintet.util.tokens import count_text
from quintet_actors.state.transcript import Opaque
from tests.support import play, shell

FILLER = "The export has one row for each order. " * 60


@quintet.tool
async def fetch(page: int) -> str:
    return f"page {page} " * 400


def work(turns, talk=200):
    return [together(say("Let me think. " * talk), call("fetch", page=page)) for page in range(turns)]


def faithful(prompt):
    return say("Kept: " + " ".join(sorted(set(re.findall("KEEP_[A-Z]+", prompt.system + prompt.messages[0].text)))))


def buried(mark):
    return f"{FILLER} {mark} {FILLER}"


async def test_the_summariser_sees_all_that_was_said_and_agreed(host):
    script = [call("ask_user", question="Which?"), say(buried("KEEP_PLAN")), *work(25), finish()]
    model = ScriptedModel(script, context_window=16_000, summary=faithful)
    session = await host.create_session(model=model, tools=[fetch])
    await session.run(buried("KEEP_SPEC"), on_ask=lambda _: quintet.Reply(buried("KEEP_ANSWER")))
    await session.run("Go ahead.")
    assert "Kept: KEEP_ANSWER KEEP_PLAN KEEP_SPEC" in model.seen()


async def test_a_record_larger_than_the_window_is_read_in_parts(host):
    marks, requests = [f"KEEP_{letter}" for letter in "ABCDEFGHIJKL"], []
    session = await host.create_session(model=ScriptedModel(lambda _: say("Noted.")))
    for mark in marks:
        await session.run(buried(mark))
    small = ScriptedModel([], context_window=8000, summary=lambda prompt: requests.append(prompt) or faithful(prompt))
    applied = await (await host.open_session(session.id, model=small)).compact("Mind KEEP_Z.")
    assert applied.summary == "Kept: " + " ".join([*marks[:-1], "KEEP_Z"])  # the last task stays as it is
    assert max(count_text(request.messages[0].text) for request in requests) < 6000


@pytest.mark.parametrize(
    "summary",
    [Failure(message="Down."), Overflow(message=""), say(""), evolve(say("No."), ending=Ending.REFUSED)],
)
async def test_a_manual_compaction_without_a_summary_fails_and_changes_nothing(host, summary):
    played = await play(host, ScriptedModel([*work(4), finish(), finish()], summary=summary), tools=[fetch])
    before = played.model.prompts[-1].messages
    with pytest.raises(quintet.ModelError, match="not compacted"):
        await played.session.compact()
    await played.session.run("Next.")
    assert played.model.prompts[-1].messages[: len(before)] == before


@pytest.mark.parametrize("bound", [True, False])
async def test_compaction_drops_only_the_reasoning_that_it_invalidates(host, bound):
    opaque = Opaque(provider="p", data="signed", bound=bound)
    script = [Completion(message=evolve(reply.message, opaque=opaque)) for reply in work(4)]
    played = await play(host, [*script, Overflow(message="Too long."), finish()], tools=[fetch])
    left = {message.opaque for message in played.model.prompts[-1].messages if isinstance(message, Assistant)}
    assert left == {None if bound else opaque}


async def test_too_many_bytes_drop_the_oldest_images_and_leave_the_window(host):
    def reply(prompt):
        return Overflow(message="413", in_bytes=True) if len(prompt.messages[0].images) > 1 else finish()

    images = [Image(media_type="image/png", data=f"iVBORw0KGgo{n:05}") for n in range(16)]
    played = await play(host, ScriptedModel(reply), images=images)
    assert (played.result.reason, played.model.prompts[-1].messages[0].images) == ("completed", (images[-1],))
    assert {each.context_window for each in played.of("budget_checked")} == {200_000}


@pytest.mark.parametrize(("dearer", "window", "compacts"), [(2, None, True), (1.5, None, False), (2, 900_000, False)])
async def test_a_prompt_stays_below_a_price_that_doubles(host, dearer, window, compacts):
    model = ScriptedModel([*work(8, talk=5000), finish()], context_window=1_000_000)
    tiers = (
        Price(input=rate, output=1, cache_read=1, cache_write=1, above=at) for rate, at in [(1, 0), (dearer, 100_000)]
    )
    model.capabilities = evolve(model.capabilities, prices=tuple(tiers))
    played = await play(host, model, tools=[fetch], budget=Budget(context_window=window))
    assert (max(each.prompt_tokens for each in played.of("budget_checked")) <= 100_000) == compacts


async def test_a_running_job_is_restated_after_compaction(project):
    script = [shell("sleep 60", background=True), *work(4), Overflow(message="Too long."), finish()]
    played = await project.play(script, tools=[fetch])
    assert "job 1 is still running: sleep 60" in played.model.prompts[-1].messages[-1].text


async def test_a_price_alone_never_drops_history(host):
    model = ScriptedModel([*work(8, talk=5000), finish()], context_window=1_000_000, summary=Failure(message="Down."))
    tiers = (Price(input=rate, output=1, cache_read=1, cache_write=1, above=at) for rate, at in [(1, 0), (2, 100_000)])
    model.capabilities = evolve(model.capabilities, prices=tuple(tiers))
    played = await play(host, model, tools=[fetch])
    assert (played.result.reason, played.of("compact_applied")) == ("completed", [])
