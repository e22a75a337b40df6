"""Sub-agents work inside their parent's call, budget and rights."""

import trio

from quintet import Allow, Budget, Rules
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.support import BUGGY, CHECK, events_of, fix, forever, read, shell, write


def spawn(role, task):
    return call("spawn_agent", role=role, task=task)


def cast(**scripts):
    """One model that plays a script for each task. The parent's is `main`."""
    scripts = {task: iter(script) for task, script in scripts.items()}

    def reply(prompt):
        step = next(scripts.get(prompt.messages[0].text, scripts["main"]))
        return step(prompt) if callable(step) else step

    return ScriptedModel(reply)


async def test_a_coders_work_is_its_parents_change_and_charge(project):
    model = cast(main=[spawn("coder", "mend"), finish()], mend=[fix(), shell(CHECK), finish("Mended.")])
    played = await project.play(model, checks=[CHECK])
    assert (played.result.verified_by, played.result.changed_files) == ("caller", ("calc.py",))
    assert "completed" in played.outputs[-1]
    assert "Mended." in played.outputs[-1]
    child = [event for event in played.events if event.parent_run_id == played.result.run_id]
    assert (child[0].type, child[-1].type) == ("run_started", "subagent_finished")
    assert [event.seq for event in played.events] == list(range(1, len(played.events) + 1))
    charged = [each.entry.reconciled.input for each in played.of("ledger_reconciled")]
    assert (len(charged), sum(charged), played.result.usage.tool_calls) == (5, played.result.usage.input_tokens, 3)
    assert await events_of(played.session) == played.events


async def test_researchers_run_side_by_side_and_cannot_write_or_spawn(project):
    arrived = {name: trio.Event() for name in "ab"}

    def meeting(own, other):
        async def meet(prompt):
            arrived[own].set()
            await arrived[other].wait()
            return together(fix(), spawn("coder", "x"), call("git", action="commit", message="m"))

        return [meet, say(f"Report {own}.")]

    both = together(spawn("researcher", "a"), spawn("reviewer", "b"))
    played = await project.play(cast(main=[both, finish()], a=meeting("a", "b"), b=meeting("b", "a")))
    assert [each.error for each in played.of("tool_finished")] == [True] * 6 + [False] * 2
    assert project.get("calc.py") == BUGGY


async def test_a_reviewer_sees_its_parents_change(project):
    played = await project.play(
        cast(main=[fix(), spawn("reviewer", "look"), finish()], look=[call("review"), finish()])
    )
    assert "+    return a + b" in played.outputs[1]


async def test_the_parents_rules_and_person_bind_a_child(project):
    asked = []
    model = cast(main=[spawn("coder", "go"), finish()], go=[write("asked.txt"), fix(), finish()])
    rules = Rules(ask=["write(asked.txt)"], deny=["write(calc.py)"], on_deny="stop")
    played = await project.play(model, rules=rules, on_ask=lambda ask: asked.append(ask.target) or Allow())
    assert (asked, played.result.changed_files) == (["asked.txt"], ("asked.txt",))
    assert played.result.reason == "permission_denied"


async def test_the_parents_budget_binds_its_children_together(project):
    reads = forever(read("calc.py"), read("check.py"))
    model = cast(main=[together(spawn("researcher", "a"), spawn("researcher", "b")), finish()], a=reads, b=reads)
    played = await project.play(model, budget=Budget(max_tool_calls=8))
    assert [each.result.reason for each in played.of("subagent_finished")] == ["budget_tool_calls"] * 2
    assert played.result.usage.tool_calls == 8


async def test_a_childs_turns_count_against_the_parents_and_leave_it_the_last(project):
    model = cast(main=[spawn("researcher", "a"), finish()], a=forever(read("calc.py"), read("check.py")))
    played = await project.play(model, budget=Budget(max_turns=5))
    assert played.of("subagent_finished")[0].result.reason == "budget_hard_turn"
    assert (played.result.reason, played.result.usage.turns, played.turns) == ("completed", 5, 5)


async def test_an_interrupt_ends_a_child_in_good_order(project):
    model = cast(main=[spawn("coder", "go")], go=[shell("touch began; sleep 30")])
    session = await project.host.create_session(project.root, model=model, rules=Rules(allow=["shell(*)"]))
    run = await session.start("Go.")
    while project.get("began") is None:
        await trio.sleep(0.01)
    await run.interrupt()
    types = [event.type for event in await events_of(run)]
    assert types[-4:] == ["tool_finished", "subagent_finished", "tool_finished", "stop_reason_decided"]
    assert (await run.result()).reason == "user_interrupt"
