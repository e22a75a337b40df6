import os
import subprocess
import sys
import threading

import pytest
import trio

from quintet.util.processes import open_processes
from tests.security.kit import Sleeper, both_modes, needs_proc, until


async def run(processes, line, timeout=20, **options):
    return await processes.run(["sh", "-c", line], cwd="/", env={"PATH": os.defpath}, timeout=timeout, **options)


async def test_a_program_gets_its_input_and_gives_its_status_and_output():
    async with open_processes(1) as processes:
        done = await run(processes, "cat; echo b >&2; exit 3", stdin=b"a" * 200_000, split=True)
        assert (done.status, done.output, done.errors, done.cut) == (3, b"a" * 200_000, b"b\n", False)
        assert (await run(processes, "cat; echo b >&2")).output == b"b\n"
        assert (await run(processes, "kill -9 $$", stdin=b"a" * 200_000)).status == 137


async def test_long_output_keeps_its_start_and_its_end():
    async with open_processes(1) as processes:
        done = await run(processes, "echo start; head -c 3000000 /dev/zero; echo final", cap=12)
    assert (done.output, done.cut) == (b"start\n\n[... 3,000,000 bytes cut ...]\nfinal\n", True)


@pytest.mark.parametrize("argv", [["no-such-program"], ["echo", "\0"]])
async def test_a_program_that_cannot_start_is_an_os_error_and_frees_its_slot(argv):
    async with open_processes(1) as processes:
        with pytest.raises(OSError, match=r"No such file|null byte"):
            await processes.run(argv, cwd="/", env={}, timeout=5)
        assert (await run(processes, "true")).status == 0


async def test_the_bound_holds_and_time_in_the_queue_is_free(tmp_path):
    statuses = []

    async def alone():
        statuses.append((await run(processes, f"mkdir {tmp_path}/lock && rmdir {tmp_path}/lock", timeout=1)).status)

    async with open_processes(1) as processes, trio.open_nursery() as nursery, processes.slot():
        for _ in range(5):
            nursery.start_soon(alone)
        await trio.sleep(1.1)
        assert not statuses
    assert statuses == [0] * 5


@needs_proc
@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_the_whole_tree_ends(tmp_path, ending):
    sleeper = Sleeper()
    line = f"{sleeper} & (setsid {sleeper} &); (env -i timeout 60 {sleeper} &); "
    line += (
        f"until [ -f {tmp_path}/go ]; do sleep 0.01; done" if ending == "exit" else f"env -i setsid {sleeper} & wait"
    )
    async with open_processes(1) as processes, trio.open_nursery() as nursery:
        nursery.start_soon(run, processes, line, 0.7 if ending == "timeout" else 60)
        if ending != "timeout":
            await trio.to_thread.run_sync(until, lambda: sleeper.count() >= 3)
            (tmp_path / "go").touch()
        if ending == "cancel":
            nursery.cancel_scope.cancel()
    assert sleeper.count() == 0


@needs_proc
async def test_a_child_may_clean_up_but_not_refuse_to_end(tmp_path):
    sleeper = Sleeper()
    async with open_processes(1) as processes:
        line = f"(trap '' TERM; {sleeper}) & trap 'touch {tmp_path}/tidied' TERM; wait"
        assert (await run(processes, line, timeout=0.3)).status is None
    assert (sleeper.count(), os.listdir(tmp_path)) == (0, ["tidied"])


@needs_proc
async def test_ending_one_tree_spares_another():
    sleeper = Sleeper()
    async with open_processes(2) as processes, trio.open_nursery() as nursery:
        nursery.start_soon(run, processes, f"sleep 0.05; {sleeper}")
        await run(processes, "sleep 0.2")
        await trio.to_thread.run_sync(until, sleeper.count)
        nursery.cancel_scope.cancel()


async def test_a_host_leaves_no_thread_of_its_own():
    async with open_processes(1) as processes:
        await run(processes, "true")
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("quintet-spawner")]


HOST = """
import sys, trio, pathlib
from tests.security.kit import shell_in
async def main():
    async with shell_in(pathlib.Path(sys.argv[1]), sys.argv[2]) as shell:
        await shell.run(sys.argv[3], 60)
trio.run(main)
"""


@needs_proc
@both_modes
def test_children_and_scratch_space_do_not_outlive_a_killed_host(tmp_path, mode, pytestconfig):
    sleeper, scratch = Sleeper(), tmp_path / "tmp"
    scratch.mkdir()
    argv = [sys.executable, "-c", HOST, tmp_path / "work", mode, f"(setsid {sleeper} &); {sleeper}"]
    with subprocess.Popen(argv, cwd=pytestconfig.rootpath, env=os.environ | {"TMPDIR": str(scratch)}) as host:
        try:
            until(lambda: sleeper.count() == 2)
        finally:
            host.kill()
    until(lambda: sleeper.count() == 0 and not os.listdir(scratch))
