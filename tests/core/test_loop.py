"""A run from prompt to stop reason, with real tools and a scripted model."""

import pytest
import trio

import quintet
from quintet import Assistant, Budget, Completion, Ending, Failure, ToolCall
from quintet.testing import ScriptedModel, call, finish, say, together
from quintet_actors.session import inbox
from tests.support import BUGGY, CHECK, events_of, fix, forever, play, read, shell, write


async def test_a_real_fix_is_accepted_with_these_events(project):
    played = await project.play([read("calc.py"), fix(), finish("Fixed.")], checks=[CHECK])
    result = played.result
    assert (result.reason, result.outcome, result.verified_by) == ("completed", "accepted", "caller")
    assert (result.answer, result.changed_files) == ("Fixed.", ("calc.py",))
    assert (result.usage.turns, result.usage.tool_calls) == (3, 2)
    reply = ["budget_checked", "assistant_message", "ledger_reconciled"]
    calls = ["tool_started", "tool_finished", "progress_evaluated"]
    verdict = ["phase_changed", "check_started", "acceptance_decided", "stop_reason_decided"]
    expected = ["run_started", *reply, *calls, *reply, "phase_changed", *calls, *reply, *verdict]
    assert [event.type for event in played.events] == expected
    assert [event.seq for event in played.events] == list(range(1, len(expected) + 1))
    assert await events_of(played.session) == played.events


async def test_a_false_claim_is_sent_back_and_never_reread(project):
    played = await project.play([finish("FALSE CLAIM"), fix(), finish()], checks=[CHECK])
    assert played.result.reason == "completed"
    assert "add is wrong" in played.model.seen(1)
    assert "FALSE CLAIM" not in played.model.seen()


async def test_repair_rounds_run_out_and_the_answer_is_kept(project):
    played = await project.play(forever(finish("My report.")), checks=[CHECK])
    assert (played.result.reason, played.result.answer, played.turns) == ("acceptance_failed", "My report.", 4)
    assert [verdict.repairs_left for verdict in played.of("acceptance_decided")] == [2, 1, 0, 0]


async def test_a_question_takes_one_turn_and_no_snapshot(project):
    played = await project.play([say("It subtracts.")])
    assert (played.result.answer, played.result.verified_by, played.turns) == ("It subtracts.", "nothing", 1)
    assert (await project.host.store.checkpoint(played.session.id)).work.baseline is None


async def test_the_second_plain_reply_in_a_row_is_the_claim(project):
    played = await project.play([say("Hm."), fix(), say("Done."), say("Really.")], checks=[CHECK])
    assert (played.result.reason, played.result.answer, played.turns) == ("completed", "Really.", 4)


async def test_finish_beside_other_calls_is_not_a_claim(project):
    played = await project.play([together(finish(), fix()), finish()], checks=[CHECK])
    assert played.outputs[0].startswith("Not yet")
    assert (played.result.reason, len(played.of("acceptance_decided"))) == ("completed", 1)


@pytest.mark.parametrize("ending", [Ending.CUT, Ending.FILTERED, Ending.REPEATING])
async def test_an_unfinished_reply_is_never_a_claim(host, ending):
    cut = [Completion(message=reply.message, ending=ending) for reply in (say("So"), say("far"), finish("No."))]
    for reply in cut:
        played = await play(host, [reply, finish("Yes.")])
        assert (played.result.answer, played.turns) == ("Yes.", 2)


async def test_giving_up_is_blocked_and_runs_no_check(project):
    played = await project.play([finish("I need the password.", blocked=True)], checks=[CHECK])
    assert (played.result.reason, played.result.answer) == ("acceptance_blocked", "I need the password.")
    assert (played.statuses("command"), project.get("runs.log")) == (["skipped"], None)


async def test_bad_calls_are_answered_with_advice(project):
    broken = Completion(message=Assistant(calls=(ToolCall(id="a", name="read_file", arguments='{"path": "ca'),)))
    played = await project.play([call("teleport"), broken, call("read_file", path=[1]), call("finish"), finish()])
    advice = ["no tool named", "not valid JSON", "$.path", "summary"]
    assert [words in output for words, output in zip(advice, played.outputs, strict=True)] == [True] * 4
    assert played.result.reason == "completed"


async def test_a_repeated_call_id_is_made_unique(host):
    same = Completion(message=Assistant(calls=(ToolCall(id="a", name="x", arguments="{}"),) * 2))
    played = await play(host, [same, same, finish()])
    assert len({finished.call_id for finished in played.of("tool_finished")}) == 4


async def test_a_refusal_for_good_is_fatal_and_keeps_what_was_said(host):
    played = await play(host, [together(say("Looking."), call("x")), Failure(message="The key is wrong.")])
    result = played.result
    assert (result.reason, result.outcome, result.error) == ("fatal_error", "failed", "The key is wrong.")
    assert result.answer == "Looking."


async def test_a_verdict_on_the_last_turn_stands(project):
    played = await project.play([fix(), finish()], checks=[CHECK], budget=Budget(max_turns=2))
    assert played.result.reason == "completed"


async def test_each_prompt_extends_the_one_before(project):
    played = await project.play([read("calc.py"), finish(), say("Hm."), fix(), finish()], checks=[CHECK])
    for before, after in zip(played.model.prompts, played.model.prompts[1:], strict=False):
        assert (after.system, after.tools) == (before.system, before.tools)
        assert after.messages[: len(before.messages)] == before.messages
    assert CHECK in played.model.seen(0)


async def test_an_interrupt_answers_every_call_and_the_session_goes_on(project):
    model = ScriptedModel([together(shell("touch began; sleep 30"), fix()), say("Hello.")])
    session = await project.host.create_session(project.root, model=model, rules=quintet.Rules(allow=["shell(*)"]))
    run = await session.start("Go.")
    while project.get("began") is None:
        await trio.sleep(0.01)
    await run.interrupt()
    result = await run.result()
    assert (result.reason, result.changed_files, project.get("calc.py")) == ("user_interrupt", ("began",), BUGGY)
    assert (await session.run("Say hello.")).reason == "completed"
    assert "Stopped before it finished" in model.seen()
    assert "Not run" in model.seen()


async def test_steering_reaches_the_next_turn_even_after_a_claim(host):
    async def claim_while_steered(prompt):
        assert await session.active_run.steer("Also say goodbye.")
        return finish("Hello.")

    model = ScriptedModel([claim_while_steered, finish("Goodbye.")])
    session = await host.create_session(model=model)
    run = await session.start("Say hello.")
    assert (await run.result()).answer == "Goodbye."
    assert [message.text for message in model.prompts[1].messages[-2:]] == ["Hello.", "Also say goodbye."]
    assert not await run.steer("Too late.")


async def test_text_that_utf8_cannot_hold_ends_no_run(project):
    played = await project.play([write("a.txt", "\ud800"), finish("odd \udc80")], prompt="\ud83d please")
    assert (played.result.reason, played.result.answer) == ("completed", "odd ?")


async def test_a_quick_read_has_no_commit_of_its_own(host, monkeypatch):
    @quintet.tool(read_only=True)
    async def look() -> str:
        await trio.sleep(0.01)
        return "Seen."

    monkeypatch.setattr(inbox, "QUICK_READ_SECONDS", 3600)
    played = await play(host, [call("look"), finish()], tools=[look])
    commits = await host.store.read(lambda connection: connection.execute("SELECT seq FROM steps").fetchall())
    (started,) = (event.seq for event in played.events if event.type == "tool_started")
    assert (started - 1,) in commits
    assert (started,) not in commits


@pytest.mark.parametrize(("prints", "patience"), [(False, inbox.QUICK_READ_SECONDS), (True, 3600)])
async def test_a_reads_start_is_shown_while_it_waits_and_before_its_output(host, monkeypatch, prints, patience):
    shown, types = trio.Event(), []

    @quintet.tool(read_only=True)
    async def look(context: quintet.ToolContext) -> str:
        await trio.sleep(0.01)
        if prints:
            context.show_output("So far.")
        await shown.wait()
        return "Seen."

    def observe(event):
        types.append(event.type)
        if event.type == "tool_started":
            shown.set()

    monkeypatch.setattr(inbox, "QUICK_READ_SECONDS", patience)
    host.observe(observe)
    await play(host, [call("look"), finish()], tools=[look])
    output = ["tool_output"] if prints else []
    assert [each for each in types if each.startswith("tool_")] == ["tool_started", *output, "tool_finished"]
