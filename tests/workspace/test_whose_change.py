"""Whose change it is, and what a crash or a damaged store does to undo, in whole runs. The model is scripted."""

import os
import subprocess
import sys
import time

import pytest
import trio

import quintet
from quintet.files.snapshots.object_store import digest_of
from quintet.testing import call, finish
from tests.cli.kit import until
from tests.support import BUGGY, fix, shell, write


def meanwhile(project, files, reply):
    return lambda prompt: project.put(files) or reply


async def test_what_the_user_saves_while_a_model_thinks_is_not_the_runs(project):
    child = [meanwhile(project, {"two": "mine"}, write("childs")), meanwhile(project, {"three": "mine"}, finish())]
    spawn = call("spawn_agent", role="coder", task="Write.")
    played = await project.play([fix(), meanwhile(project, {"one": "mine"}, spawn), *child, finish()])
    assert played.result.changed_files == ("calc.py", "childs")
    assert "mine" not in await played.session.diff()
    assert await played.session.undo() == quintet.Undone(("calc.py", "childs"), ())


async def test_what_a_job_writes_between_calls_is_the_runs_until_it_ends(project):
    def let_it_end(prompt):
        project.put({"go": ""})
        return call("read_file", path="calc.py")

    def wait_or_save(prompt):
        if not (project.get("jobs") and ended(project.host)):
            return call("grep", pattern=str(time.monotonic_ns()))
        time.sleep(0.02)  # file times move in ticks
        project.put({"diary": "mine"})
        return finish()

    def ended(host):
        return host.resources.processes.job_slots.value == free

    free = project.host.resources.processes.job_slots.value
    job = shell("until test -e go; do sleep 0.01; done; rm go; echo done > jobs", background=True)
    played = await project.play([job, let_it_end, *[wait_or_save] * 200], profile="aggressive")
    assert await played.session.undo() == quintet.Undone(("jobs",), ())
    assert project.get("diary") == "mine"


async def test_a_removed_ignored_file_is_listed_and_comes_back(project):
    project.put({".gitignore": "*.db\nnode_modules\n", "dev.db": "rows", "node_modules/a/index.js": ""})
    played = await project.play([shell("rm -r dev.db node_modules"), finish()])
    assert played.result.changed_files == ("dev.db", "node_modules")
    assert [notice.message for notice in played.of("notice")][-2:] == [
        "The run removed or replaced ignored files: dev.db. Undo brings them back.",
        "The run removed or replaced ignored files: node_modules. Undo cannot bring them back.",
    ]
    assert await played.session.undo() == quintet.Undone(("dev.db",), ("node_modules",))


@pytest.mark.parametrize("damage", [slice(0, 100), slice(-9000, None), slice(-12_000, -11_000)])
async def test_a_damaged_store_is_set_aside_and_the_next_run_can_be_undone(project, damage):
    project.put({"zzz": (notes := os.urandom(40_000).hex())})
    await project.play([fix(), finish()])
    (store,) = project.host.resources.workspaces.data_dir.rglob("snapshots-1.db")
    data = bytearray(store.read_bytes())
    data[damage] = bytes(len(data[damage]))
    await trio.sleep(0.02)  # file times move in ticks
    store.write_bytes(data)
    played = await project.play([shell("rm zzz"), finish()])
    assert [notice for notice in played.of("notice") if "damaged" in notice.message]
    await played.session.undo()
    assert project.get("zzz") == notes


async def test_a_run_that_cannot_take_a_snapshot_writes_nothing_and_says_why(project):
    folder = project.host.resources.workspaces.data_dir / digest_of(bytes(project.root))
    folder.write_text("A file is in the way.")
    played = await project.play([fix(), finish()])
    assert (played.result.reason, project.get("calc.py")) == ("fatal_error", BUGGY)
    assert str(folder) in played.result.error


CRASHING = """
import sys, trio, quintet
from quintet.testing import ScriptedModel, call
async def main():
    async with quintet.open_host(sys.argv[1]) as host:
        model = ScriptedModel([call("shell", command="rm calc.py; echo > began; sleep 60")])
        session = await host.create_session(".", id="s", model=model, rules=quintet.Rules(allow=["shell(*)"]))
        await session.run("Go.")
trio.run(main)
"""


def test_undo_covers_the_call_that_a_crash_cut_off_and_leaves_later_edits(workspace, tmp_path):
    async def undo():
        async with quintet.open_host(tmp_path / "store.db") as host:
            return await (await host.open_session("s")).undo()

    with subprocess.Popen([sys.executable, "-c", CRASHING, tmp_path / "store.db"], cwd=workspace) as process:
        until((workspace / "began").exists)
        process.kill()
    until(lambda: list(tmp_path.rglob("writer-ended")))
    time.sleep(0.02)  # file times move in ticks
    (workspace / "diary").write_text("mine")
    assert trio.run(undo) == quintet.Undone(("began", "calc.py"), ())
