import subprocess
import sys

import quintet
from quintet.testing import finish
from tests.support import BUGGY, fix, play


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


IMPORTS = """
import sys, threading, trio
class Spy:
    def find_spec(self, name, *_):
        if name in ("quintet.workspace.snapshots.vault", "quintet.security.sandbox.confinement"):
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
