import subprocess
import sys
from types import SimpleNamespace

import pytest
import trio
import trio.testing

import quintet
from quintet.testing import call, finish
from quintet_actors.session import clock
from tests.support import BUGGY, CHECK, fix, play, shell, write


async def test_pruning_one_store_spares_the_snapshots_of_another_in_the_same_data_folder(workspace, tmp_path):
    async with (
        quintet.open_host(tmp_path / "one/store.db", data_dir=tmp_path / "data") as one,
        quintet.open_host(tmp_path / "other/store.db", data_dir=tmp_path / "data") as other,
    ):
        played = await play(one, [fix(), finish()], workspace=workspace)
        await other.prune()
        await played.session.undo()
        await one.delete_session(played.session.id)
        assert (await one.prune()).snapshot_bytes > 0
    assert (workspace / "calc.py").read_text() == BUGGY


async def test_undo_leaves_what_the_user_did_between_a_stop_and_its_resume(project):
    project.put({"twice": "0", "taken over": "0", "mine": "0", "a.log": "0"})
    first = [fix(), write("twice"), write("taken over"), write("a.log")]
    rest = [shell("echo again > twice"), write("later"), finish()]
    played = await project.play([*first, *rest], budget=quintet.Budget(max_turns=4))
    project.put(mine := dict.fromkeys(["twice", "taken over", "mine", "new", "a.log"], "me"))
    await played.session.resume(budget=quintet.Budget(max_turns=9))
    await project.host.prune()
    assert await played.session.undo() == quintet.Undone(("calc.py", "later", "twice"), ("a.log", "taken over"))
    assert {name: project.get(name) for name in mine} == mine
    assert (project.get("calc.py"), project.get("later")) == (BUGGY, None)


async def test_restoring_an_old_checkpoint_does_not_make_the_users_edit_that_runs(project):
    played = await project.play([fix(), write("a.log"), finish()])
    await played.session.undo()
    project.put({"a.log": "me"})
    await played.session.call_tool("checkpoint", {"action": "restore", "name": "before-undo"})
    assert (await played.session.undo()).restored == ()
    assert (project.get("a.log"), project.get("calc.py") != BUGGY) == ("me", True)


IMPORTS = """
import sys, threading, trio
class Spy:
    def find_spec(self, name, *_):
        if name in ("quintet.files.snapshots.object_store", "quintet.environments.bubblewrap.mount_planner"):
            print("Trio" if threading.current_thread() is threading.main_thread() else "thread")
sys.meta_path.insert(0, Spy())
import quintet, quintet.testing as testing
async def main():
    async with quintet.open_host("store.db") as host:
        for workspace in None, "work":
            print(workspace)
            session = await host.create_session(workspace, model=testing.ScriptedModel(["Hi."]), builtin_tools=())
            await session.run("Hello.")
trio.run(main)
"""


def test_snapshots_and_the_sandbox_are_imported_in_a_thread_once_a_run_has_a_workspace(workspace):
    said = subprocess.check_output([sys.executable, "-c", IMPORTS], cwd=workspace.parent, text=True)
    assert said.split() == ["None", "work", "thread", "thread"]


@pytest.mark.parametrize("waiter", ["shell", "check", "grep", "sub-agent"])
async def test_waiting_for_a_process_slot_is_no_part_of_the_wall_time(workspace, tmp_path, monkeypatch, waiter):
    """An hour passes, by the run's clock, while the host's one slot is taken."""
    now, skipped = trio.current_time, [0]
    monkeypatch.setattr(clock, "trio", SimpleNamespace(current_time=lambda: now() + skipped[0]))
    script = {
        "shell": [shell("true")],
        "check": [],
        "grep": [call("grep", pattern="a")],
        "sub-agent": [call("spawn_agent", role="coder", task="Try it."), shell("true"), finish()],
    }[waiter]

    async def hold():
        async with host.resources.processes.slot():
            while not host.resources.processes._slots.statistics().tasks_waiting:
                await trio.sleep(0.01)
            await trio.testing.wait_all_tasks_blocked(0.05)
            skipped[0] = 3600

    def first(prompt):
        nursery.start_soon(hold)
        return fix()

    async with quintet.open_host(tmp_path / "store.db", max_processes=1) as host, trio.open_nursery() as nursery:
        budget = quintet.Budget(max_seconds=600)
        played = await play(host, [first, *script, finish()], workspace=workspace, checks=[CHECK], budget=budget)
    assert (played.result.reason, skipped) == ("completed", [3600])
