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


async def test_a_restore_obeys_write_rules(project):
    played = await project.play([fix(), finish()])
    await played.session.undo()
    rules = quintet.Rules(deny=["write(calc.py)"])
    played = await project.play([checkpoint("restore", "before-undo"), finish()], rules=rules)
    assert "denied" in played.outputs[0]
    assert project.get("calc.py") == BUGGY


async def test_a_restore_leaves_what_the_user_did_meanwhile(project):
    def user_edits(prompt):
        project.put(mine)
        return checkpoint("restore", "start")

    mine = {"calc.py": "mine", "diary": "mine", "quintet.toml": "# mine"}
    played = await project.play([write("new"), fix(), user_edits, finish()])
    assert {name: project.get(name) for name in (*mine, "new")} == mine | {"new": None}
    assert played.outputs[2].endswith("not kept:\n  calc.py")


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


async def test_review_shows_neither_the_users_edits_nor_what_may_not_be_read(project):
    def user_edits(prompt):
        project.put({"diary": "MINE"})
        return call("review")

    script = [shell("echo HUSH > .env; echo SHOWN > plain"), user_edits, finish()]
    output = (await project.play(script)).outputs[1]
    assert [word for word in ("SHOWN", "added .env", "HUSH", "diary") if word in output] == ["SHOWN", "added .env"]
