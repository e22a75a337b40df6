import quintet
from quintet.testing import ScriptedModel, call, finish
from tests.support import BUGGY, CHECK, fix, shell, write
from tests.workspace.trees import contents


def checkpoint(action, name=""):
    return call("checkpoint", action=action, name=name)


async def test_a_checkpoint_takes_back_what_the_shell_did_and_is_itself_reversible(project):
    script = [fix(), checkpoint("save", "good"), shell("rm calc.py; echo x > junk"), checkpoint("restore", "good")]
    played = await project.play([*script, finish()], checks=[CHECK])
    assert (played.result.reason, played.result.changed_files) == ("completed", ("calc.py",))
    await played.session.call_tool("checkpoint", {"action": "restore", "name": "before-restore"})
    assert (project.get("calc.py"), project.get("junk")) == (None, "x\n")


async def test_start_is_always_there_and_other_sessions_checkpoints_are_not(project):
    await project.play([checkpoint("save", "theirs"), finish()])
    before = contents(project.root)
    script = [fix(), checkpoint("list"), checkpoint("restore", "theirs"), checkpoint("save", "start")]
    played = await project.play([*script, checkpoint("restore", "start"), finish()])
    assert played.outputs[1] == "start"
    assert [result.error for result in played.of("tool_finished")[2:5]] == [True, True, False]
    assert contents(project.root) == before


async def test_a_restore_obeys_write_rules_and_leaves_the_config(project):
    def user_edits(prompt):
        project.put({"calc.py": "mine", "quintet.toml": "# mine"})
        return checkpoint("restore", "start")

    rules = quintet.Rules(deny=["write(calc.py)"])
    played = await project.play([write("new"), user_edits, finish()], rules=rules)
    assert "denied" in played.outputs[1]
    assert project.get("calc.py") == "mine"
    (project.root / "quintet.toml").unlink()
    project.put({"calc.py": BUGGY})
    await project.play([write("new"), user_edits, finish()])
    assert (project.get("calc.py"), project.get("quintet.toml")) == (BUGGY, "# mine")


async def test_an_undo_can_be_taken_back(project):
    played = await project.play([fix(), finish()])
    after = contents(project.root)
    await played.session.undo()
    assert project.get("calc.py") == BUGGY
    session = await project.host.create_session(project.root, model=ScriptedModel([]))
    await session.call_tool("checkpoint", {"action": "restore", "name": "before-undo"})
    assert contents(project.root) == after


async def test_review_shows_checks_and_the_diff_and_runs_nothing(project):
    script = [call("review"), fix(), write("check.py", "pass\n"), call("review"), call("review", path="calc.py")]
    played = await project.play([*script, finish(blocked=True)], checks=[CHECK], protect=["check.py"])
    first, _, _, whole, part = played.outputs[:5]
    assert f"not run yet: command {CHECK}" in first
    assert first.endswith("No files have changed.")
    assert "soft_block: unchanged" in whole
    assert "modified calc.py\n  modified check.py (protected)" in whole
    assert ("+pass" in whole, "+pass" in part, "+    return a + b" in part) == (True, False, True)
    assert project.get("runs.log") is None


async def test_review_does_not_show_what_may_not_be_read(project):
    def user_edits(prompt):
        project.put({".env": "HUSH", "plain": "SHOWN"})
        return call("review")

    output = (await project.play([fix(), user_edits, finish()])).outputs[1]
    assert ("SHOWN" in output, "added .env" in output, "HUSH" in output) == (True, True, False)
