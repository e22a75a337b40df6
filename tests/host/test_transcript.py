"""messages(), last_result(), fork(), system_prompt= and the ATIF export. The model is scripted."""

import base64
import json

import pytest

import quintet
from quintet.testing import ScriptedModel, call, finish, say, together
from tests.support import CHECK, events_of, fix, play, read

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@quintet.tool(read_only=True)
async def echo(text: str, times: int = 1) -> str:
    """Say it back."""
    return text * times


def texts(node):
    """Every string in a piece of JSON."""
    if isinstance(node, dict | list):
        return {text for each in (node.values() if isinstance(node, dict) else node) for text in texts(each)}
    return {node} if isinstance(node, str) else set()


async def test_messages_and_the_last_result_come_from_the_store(host):
    played = await play(host, [call("echo", text="hi"), finish("Said.")], tools=[echo], prompt="Greet.")
    session = await host.open_session(played.session.id)
    assert [(m.role, m.text) for m in await session.messages()] == [
        ("user", "Greet."),
        ("assistant", ""),
        ("tool", "hi"),
        ("assistant", "Said."),
    ]
    await played.session.call_tool("echo", {"text": "later"})
    assert await session.last_result() == played.result
    fresh = await host.create_session(model=ScriptedModel([call("ask_user", question="Well?")]))
    assert (await fresh.messages(), await fresh.last_result()) == ((), None)
    await fresh.start("Ask.", interactive=True)
    assert await fresh.last_result() is None


async def test_a_fork_at_any_event_is_a_prefix_that_a_model_can_go_on_from(host):
    both = together(call("echo", text="one"), call("echo", text="two"))
    played = await play(host, [both, call("echo", text="three"), finish("End.")], tools=[echo])
    whole = await played.session.messages()
    for event in (event for event in played.events if event.seq):
        fork = await played.session.fork(event.seq, model=ScriptedModel([call("echo", text="own"), finish()]))
        copied = [m for m in await fork.messages() if "was forked" not in m.text]
        assert copied == list(whole[: len(copied)])
        if event.type == "tool_finished":
            assert copied[-1].text == event.payload.output
        assert (await fork.run("Go on.")).reason == "completed"
        assert (await fork.messages())[-2].text == "own"  # it has the session's tools
    assert await played.session.messages() == whole
    assert await (await played.session.fork(0, id="empty")).messages() == ()
    for wrong in ({"at": 10_000}, {"at": -1}, {"id": "empty"}, {"id": "a b"}):
        with pytest.raises(quintet.ConfigError):
            await played.session.fork(**wrong)


async def test_a_system_prompt_replaces_ours_and_is_stored(project):
    project.put({"AGENTS.md": "PROJECT_RULE"})
    bare = await play(project.host, [say("Hi.")], system_prompt="Be a pirate.", instructions="Be brief.")
    assert bare.model.prompts[0].system == "Be a pirate.\n\nBe brief."
    model = ScriptedModel([say("Hi.")])
    await (await project.host.open_session(bare.session.id, model=model)).run("Again.")
    assert model.prompts[0].system == "Be a pirate.\n\nBe brief."
    system = (await project.play([say("Hi.")], system_prompt="Be a pirate.")).model.prompts[0].system
    assert system.startswith("Be a pirate.")
    assert "PROJECT_RULE" in system
    assert "finish" not in system


async def eventful(project):
    """A run with an image, a broken call, a sub-agent, a rejected claim and compactions."""
    project.put({"dot.png": PNG})
    broken = quintet.Completion(
        message=quintet.Assistant(calls=(quintet.ToolCall(id="", name="echo", arguments='{"text'),)),
        reasoning="THINKING",
    )
    script = [read("dot.png"), broken, call("spawn_agent", role="researcher", task="LOOK"), read("calc.py")]
    script += [finish("FOUND"), finish("TOO SOON"), *(call("echo", text=f"word{n} ", times=2500) for n in range(6))]
    summaries = []
    model = ScriptedModel(
        [*script, fix(), finish()], context_window=16_000, summary=lambda p: summaries.append(p) or say("SUMMARY")
    )
    played = await project.play(model, tools=[echo], checks=[CHECK], images=[quintet.image_of(PNG)])
    assert played.result.reason == "completed"
    await played.session.compact()
    assert summaries
    return played, [*model.prompts, *summaries]


async def test_an_export_holds_all_that_the_model_was_sent(project):
    played, prompts = await eventful(project)
    trajectory = await played.session.export()
    found = texts(trajectory)
    for prompt in prompts:
        sent = {prompt.system, *(m.text for m in prompt.messages), *(tool.description for tool in prompt.tools)}
        assert sent <= found
    assert {"THINKING", "TOO SOON", '{"text'} <= found
    first, second = trajectory["steps"][:2]
    assert (first["source"], first["message"], second["source"]) == ("system", prompts[0].system, "user")
    (child,) = trajectory["subagent_trajectories"]
    assert [step["source"] for step in child["steps"]] == ["system", "user", "agent", "agent", "agent"]
    (spawn,) = [s for s in trajectory["steps"] if "LOOK" in texts(s) and not s.get("is_copied_context")]
    assert spawn["observation"]["results"][0]["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
    entries = [e.payload.entry for e in await events_of(played.session) if e.type == "ledger_reconciled"]
    assert trajectory["final_metrics"]["total_prompt_tokens"] == sum(entry.reconciled.input for entry in entries)


async def test_an_export_to_a_file_has_its_images_beside_it(project, tmp_path):
    played, _ = await eventful(project)
    await played.session.export(file := tmp_path / "trajectory.json")
    (image,) = [text for text in texts(json.loads(file.read_text())) if text.startswith("images/")]
    assert (tmp_path / image).read_bytes() == PNG


@pytest.mark.slow
async def test_harbors_own_validator_accepts_the_export(project, tmp_path):
    validator = pytest.importorskip("harbor.utils.trajectory_validator").TrajectoryValidator()
    played, _ = await eventful(project)
    empty = await project.host.create_session(model=played.model)
    for session in (played.session, await played.session.fork(), empty):
        await session.export(file := tmp_path / "trajectory.json")
        assert validator.validate(file), validator.errors
