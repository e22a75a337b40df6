"""Runs in private copies, and several attempts at one task. The model is scripted."""

import itertools
import os
import subprocess

import pytest
import trio

import quintet
from quintet.testing import ScriptedModel, call, finish
from tests.support import BUGGY, CHECK, PYTHON, allow, fix, read, shell, write

FIXED = BUGGY.replace("a - b", "a + b")
LINES = "".join(f"line {n}\n" for n in range(20))
either_way = pytest.mark.parametrize("sandbox", ["auto", "off"])


def meanwhile(project, files, reply):
    return lambda prompt: project.put(files) or reply


def edit(old, new):
    return call("edit_file", path="notes.txt", old=old, new=new)


@either_way
async def test_accepted_work_lands_as_one_step_that_undo_takes_back(project, sandbox):
    project.put({"draft.txt": "uncommitted"})
    during = []
    script = [
        fix(),
        shell("cp draft.txt new.txt; rm draft.txt"),
        lambda _: during.append(project.get("calc.py")) or finish(),
    ]
    played = await project.play(script, checks=[CHECK], isolate=True, sandbox=sandbox)
    assert (played.result.verified_by, played.statuses("landed"), during) == ("caller", ["pass"], [BUGGY])
    assert [project.get(name) for name in ("calc.py", "new.txt", "draft.txt")] == [FIXED, "uncommitted", None]
    assert "+    return a + b" in await played.session.diff()
    await played.session.undo()
    assert [project.get(name) for name in ("calc.py", "new.txt", "draft.txt")] == [BUGGY, None, "uncommitted"]


async def test_work_in_a_large_workspace_is_merged_and_lands(project):
    project.put({"notes.txt": LINES} | {f"many/{n // 100}/{n}": str(n) for n in range(2100)})
    script = [fix(), shell("mv many/1 moved; rm many/2/200"), edit("line 1\n", "mine\n")]
    script.append(meanwhile(project, {"notes.txt": LINES + "theirs\n", "many/3/300": "theirs"}, finish()))
    played = await project.play(script, checks=[CHECK], isolate=True)
    assert (played.result.verified_by, len(played.result.changed_files)) == ("caller", 203)
    names = "calc.py", "moved/100", "many/1/100", "many/2/200", "many/3/300"
    assert [project.get(name) for name in names] == [FIXED, "100", None, None, "theirs"]
    assert project.get("notes.txt") == LINES.replace("line 1\n", "mine\n") + "theirs\n"


async def test_other_work_lands_nothing_and_can_be_seen_and_resumed(project):
    played = await project.play(
        [write("a.txt"), fix(), finish()], checks=[CHECK], isolate=True, budget={"max_turns": 1}
    )
    session = played.session
    assert (played.result.changed_files, project.get("a.txt")) == (("a.txt",), None)
    assert ("a.txt" in await session.diff(), (await session.undo()).restored) == (True, ())
    with pytest.raises(quintet.ConfigError, match="keeps its isolation"):
        await session.resume(isolate=False)
    result = await session.resume(budget={"max_turns": 9}, on_ask=allow)
    assert (result.changed_files, project.get("a.txt"), project.get("calc.py")) == (("a.txt", "calc.py"), "x", FIXED)


async def test_work_that_is_not_to_land_stays_a_patch(project):
    played = await project.play([fix(), finish()], checks=[CHECK], land=False)
    assert (played.result.verified_by, project.get("calc.py")) == ("caller", BUGGY)
    subprocess.run(["git", "apply"], input=await played.session.patch(), cwd=project.root, check=True)
    assert project.get("calc.py") == FIXED


async def test_the_users_changes_are_merged_checked_and_left_by_undo(project):
    project.put({"notes.txt": LINES})
    theirs = {"notes.txt": LINES.replace("line 18", "mine"), "other.txt": "mine"}
    script = [fix(), edit("line 2\n", "its\n"), meanwhile(project, theirs, finish())]
    played = await project.play(script, checks=[CHECK], isolate=True)
    assert (len(played.of("check_started")), played.result.changed_files) == (2, ("calc.py", "notes.txt"))
    assert project.get("notes.txt") == theirs["notes.txt"].replace("line 2\n", "its\n")
    await played.session.undo()
    assert {name: project.get(name) for name in theirs} == theirs


async def test_merged_files_that_fail_do_not_land(project):
    project.put({"flag": "good"})
    script = [write("a.txt"), meanwhile(project, {"flag": "bad"}, finish()), finish(blocked=True)]
    played = await project.play(script, checks=["grep -q good flag"], isolate=True)
    assert (played.of("acceptance_decided")[0].repairing, project.get("a.txt")) == (True, None)


async def test_a_clash_lands_nothing_and_keeps_the_patch(project):
    project.put({"notes.txt": LINES})
    theirs = {"notes.txt": LINES.replace("line 2\n", "mine\n")}
    played = await project.play([fix(), edit("line 2\n", "its\n"), meanwhile(project, theirs, finish())], isolate=True)
    assert (played.result.reason, played.result.checks[-1].error_class) == ("acceptance_blocked", "conflict")
    assert (project.get("notes.txt"), project.get("calc.py")) == (theirs["notes.txt"], BUGGY)
    assert "+its" in await played.session.diff()


async def test_several_runs_share_a_folder_without_git(host, tmp_path):
    (root := tmp_path / "plain").mkdir()
    results = []

    async def one(name):
        session = await host.create_session(root, model=ScriptedModel([write(name), finish()]))
        results.append((await session.run("Go.", isolate=True, checks=[f"test -f {name}"], on_ask=allow)).changed_files)

    async with trio.open_nursery() as nursery:
        for name in "abcd":
            nursery.start_soon(one, name)
    assert (sorted(results), sorted(os.listdir(root))) == ([(name,) for name in "abcd"], list("abcd"))


@either_way
async def test_an_editable_install_tests_the_copy(project, sandbox):
    project.put({".gitignore": ".venv/\n", "src/calc.py": BUGGY})
    (project.root / "calc.py").unlink()
    subprocess.run([PYTHON, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    (next(project.root.glob(".venv/lib/*/site-packages")) / "calc.pth").write_text(f"{project.root}/src\n")
    script = [write("src/calc.py", FIXED), finish()]
    played = await project.play(script, checks=[".venv/bin/python -B check.py"], isolate=True, sandbox=sandbox)
    assert (played.result.verified_by, project.get("src/calc.py")) == ("caller", FIXED)


async def test_ignored_files_land_but_for_build_output_that_is_not_the_work(project):
    project.put({".gitignore": "*.local\nbuild/\n"})
    made = shell("mkdir build; echo x | tee settings.local build/report build/noise")
    script = [made, write("build/wanted"), meanwhile(project, {"mine.txt": "new"}, finish())]
    await project.play(script, artifacts=["build/report"], checks=["cat settings.local"], isolate=True)
    assert sorted(path.name for path in project.root.glob("build/*")) == ["report", "wanted"]
    assert project.get("settings.local") == "x\n"


@pytest.mark.parametrize("files", [{}, {"mine.txt": "new"}])
async def test_an_ignored_file_that_both_sides_write_stays_the_users(project, files):
    project.put({".gitignore": "*.log\n*.state\n"})
    script = [fix(), shell("echo copy > app.state"), meanwhile(project, {"app.state": "server", **files}, finish())]
    played = await project.play(script, checks=[CHECK], isolate=True)
    assert (played.result.reason, project.get("calc.py"), project.get("app.state")) == ("completed", FIXED, "server")


async def test_one_attempt_is_chosen_also_if_none_is_to_land(project):
    def model(prompt):
        return finish() if prompt.messages[-1].role == "tool" else fix()

    played = await project.play(model, checks=[CHECK], attempts=3, land=False)
    assert (sum(each.chosen for each in played.result.attempts), project.get("calc.py")) == (1, BUGGY)
    assert b"+    return a + b" in await played.session.patch()
    assert [info.id for info in await project.host.list_sessions(limit=1)] == [played.session.id]
    assert len(await project.host.list_sessions(attempts=True)) == 4
    await project.host.delete_session(played.session.id)
    assert await project.host.list_sessions(attempts=True) == []


async def test_tools_and_rules_go_by_the_copy(project):
    @quintet.tool
    def stamp(context: quintet.ToolContext) -> str:
        with open(f"{context.workspace}/stamp", "w"):
            return "Done."

    project.put({"private/a": "MARK"})
    script = [call("stamp"), shell("ln -s private/a link"), read("link"), finish(blocked=True)]
    played = await project.play(script, tools=[stamp], rules={"deny": ["read(private/**)"]}, isolate=True)
    assert (project.get("stamp"), played.result.changed_files) == (None, ("link", "stamp"))
    assert "Permission denied" in played.outputs[2]


async def test_a_checkpoint_restores_the_copy(project):
    save, restore = (call("checkpoint", action=action, name="c") for action in ("save", "restore"))
    played = await project.play([write("a"), save, write("b"), restore, finish()], isolate=True)
    assert played.result.changed_files == ("a",)


def named(name, script):
    model = ScriptedModel(script, price=quintet.Price(input=1, output=1, cache_read=1, cache_write=1))
    model.name = name
    return model


async def test_the_first_verified_attempt_lands_and_the_rest_are_cancelled(project):
    lazy, failed = named("lazy", itertools.chain([write("junk")], itertools.repeat(finish()))), trio.Event()

    async def after_the_lazy_one(prompt):
        await failed.wait()
        return fix()

    others = [named("good", [after_the_lazy_one, finish("Fixed.")]), named("slow", lambda _: trio.sleep_forever())]
    project.host.observe(lambda event: event.type == "attempt_finished" and failed.set())
    session = await project.host.create_session(project.root, model=lazy, attempt_models=others)
    result = await session.run("Mend it.", checks=[CHECK], attempts=3, on_ask=allow)
    assert [(each.model, each.reason, each.chosen) for each in result.attempts] == [
        ("lazy", "acceptance_failed", False),
        ("good", "completed", True),
        ("slow", "user_interrupt", False),
    ]
    assert (result.verified_by, result.answer, result.changed_files) == ("caller", "Fixed.", ("calc.py",))
    assert result.usage.cost == pytest.approx(sum(each.usage.cost or 0 for each in result.attempts))
    assert (project.get("calc.py"), project.get("junk"), (await session.messages())[-1].text) == (FIXED, None, "Fixed.")
    assert (await session.undo()).restored == ("calc.py",)


async def test_only_one_of_many_good_attempts_lands(project):
    numbers = itertools.count()

    def model(prompt):
        return finish() if prompt.messages[-1].role == "tool" else write(f"file{next(numbers)}")

    played = await project.play(model, checks=["true"], attempts=4)
    assert [path.name for path in project.root.glob("file*")] == list(played.result.changed_files)
    assert (len(played.result.changed_files), sum(each.chosen for each in played.result.attempts)) == (1, 1)


async def test_attempts_share_one_budget_and_resume_together(project):
    done = []

    def model(prompt):
        return (finish() if "Edited" in prompt.messages[-1].text else fix()) if done else read("calc.py")

    played = await project.play(model, checks=[CHECK], attempts=2, budget={"max_turns": 3})
    assert (played.result.reason, played.result.usage.turns, project.get("calc.py")) == ("budget_hard_turn", 3, BUGGY)
    done.append(True)
    result = await played.session.resume(budget={"max_turns": 20}, on_ask=allow)
    assert ([each.session_id for each in result.attempts], project.get("calc.py")) == (
        [each.session_id for each in played.result.attempts],
        FIXED,
    )


async def test_an_attempts_question_and_the_users_steering_get_through(project):
    def model(prompt):
        said = " ".join(message.text for message in prompt.messages)
        if "answered: Plus" not in said:
            return call("ask_user", question="Which sign?")
        return finish() if "Edited" in said and "Be brief" in said else read("calc.py") if "Edited" in said else fix()

    session = await project.host.create_session(project.root, model=ScriptedModel(model))

    async def on_ask(ask):
        await session.steer("Be brief.")
        return quintet.Reply("Plus.")

    assert (await session.run("Go.", checks=[CHECK], attempts=2, on_ask=on_ask)).reason == "completed"


async def test_attempts_need_something_to_choose_by(project):
    with pytest.raises(quintet.ConfigError, match="a check or a test suite"):
        await project.play([], attempts=2)


async def test_attempts_go_on_after_their_host_has_closed(tmp_path, workspace):
    waiting = []

    def model(prompt):
        if prompt.messages[-1].role != "tool" and len(waiting) < 2:
            return fix()
        return waiting.append(1) or trio.sleep_forever() if len(waiting) < 2 else finish()

    async with quintet.open_host(tmp_path / "s.db", max_runs=2) as host:
        session = await host.create_session(workspace, model=ScriptedModel(model))
        await session.start("Go.", checks=[CHECK], attempts=2, on_ask=allow)
        while len(waiting) < 2:
            await trio.sleep(0.01)
    async with quintet.open_host(tmp_path / "s.db", max_runs=1) as host:
        run = await (await host.open_session(session.id, model=ScriptedModel(model))).recover(on_ask=allow)
        assert ((await run.result()).reason, (workspace / "calc.py").read_text()) == ("completed", FIXED)
