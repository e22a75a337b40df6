import subprocess
import sys

import pytest
import trio

from quintet import WorkspaceError
from quintet.files import workspace as folder_module
from quintet.files.workspaces import Workspaces
from tests.workspace.runs import undo

HOLDER = """
import pathlib, sys, trio
from quintet.files.workspaces import Workspaces
async def main():
    async with Workspaces(pathlib.Path("unused")).open(pathlib.Path(sys.argv[1])) as folder:
        await folder.lock(None)
        print("held", flush=True)
        sys.stdin.read()
trio.run(main)
"""


async def is_free(workspaces, root):
    with trio.CancelScope() as scope:

        async def give_up(message):
            scope.cancel()

        async with workspaces.open(root) as folder:
            await folder.lock(give_up)
    return not scope.cancel_called


async def test_a_second_writer_waits_visibly_until_the_first_leaves(root, workspaces, tmp_path):
    order, waiting = [], trio.Event()

    async def notify(message):
        order.append(message)
        waiting.set()

    async def second():
        async with Workspaces(tmp_path / "other").open(root) as folder:
            await folder.lock(notify)
            order.append("second")

    async with trio.open_nursery() as nursery, workspaces.open(root) as folder:
        await folder.lock(notify)
        await folder.lock(notify)
        nursery.start_soon(second)
        await waiting.wait()
        order.append("first")
    assert order == [f"Waiting for another run to finish with {root.resolve()}", "first", "second"]


async def test_the_lock_covers_nested_and_linked_workspaces_but_not_neighbours(root, workspaces):
    for name in ("a/inner", "b"):
        (root / name).mkdir(parents=True)
    (root / "link").symlink_to("a")
    async with workspaces.open(root / "a") as folder:
        await folder.lock(None)
        free = [await is_free(workspaces, root / name) for name in (".", "a/inner", "link", "b")]
    assert free == [False, False, False, True]


async def test_the_lock_dies_with_its_process(root, workspaces):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER, root], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        assert not await is_free(workspaces, root)
        holder.kill()
    assert await is_free(workspaces, root)


async def test_the_wait_is_bounded(root, workspaces, monkeypatch):
    monkeypatch.setattr(folder_module, "UNDO_LOCK_SECONDS", 0.01)
    async with workspaces.open(root) as first:
        await first.lock(None)
        with pytest.raises(WorkspaceError, match="still writing"):
            await undo(workspaces, root)
