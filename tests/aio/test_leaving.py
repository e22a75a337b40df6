"""However a program ends, its host's thread ends too and its runs can be taken up again."""

import asyncio
import signal
import subprocess
import sys

import pytest

from quintet import aio
from quintet.testing import ScriptedModel, say
from tests.aio.kit import host_threads, on_asyncio

PROGRAM = """
import asyncio, sys
from quintet import aio
from quintet.testing import ScriptedModel

begun = asyncio.Event()

async def stall(prompt):
    print("begun", flush=True)
    begun.set()
    await asyncio.Future()

async def work():
    async with aio.open_host(sys.argv[1]) as host:
        await (await host.create_session(id="s", model=ScriptedModel(stall))).start("Go")
        await asyncio.Future()

async def in_background():
    global task
    task = asyncio.ensure_future(work())
    await begun.wait()

loop = asyncio.new_event_loop()
"""
ENDINGS = {
    "ctrl-c": "asyncio.run(work())",
    "ctrl-c on a bare loop": "loop.run_until_complete(work())",
    "main returns": "asyncio.run(in_background())",
    "the loop is closed": "loop.run_until_complete(in_background()); loop.close()",
}


@pytest.mark.parametrize("ending", ENDINGS)
@on_asyncio
async def test_a_program_that_ends_leaves_its_run_resumable(tmp_path, ending):
    argv = [sys.executable, "-c", PROGRAM + ENDINGS[ending], tmp_path / "store.db"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program:
        try:
            assert program.stdout.readline() == "begun\n"
            if ending.startswith("ctrl-c"):
                program.send_signal(signal.SIGINT)
            print(program.communicate(timeout=30)[1])
        finally:
            program.kill()
    async with aio.open_host(tmp_path / "store.db") as host:
        session = await host.open_session("s", model=ScriptedModel([say("Back.")]))
        assert (await session.info()).status == "suspended"
        assert (await (await session.recover()).result()).answer == "Back."


@on_asyncio
async def test_cancelling_while_the_host_opens_leaves_no_thread(tmp_path):
    async def hold():
        async with aio.open_host(tmp_path / "store.db"):
            await asyncio.Future()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0):
            await hold()
    assert not host_threads()
