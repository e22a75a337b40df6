import shutil
import sys

import pytest
import trio

from quintet_actors.errors import ToolError
from tests.security.kit import Sleeper, both_modes, needs_proc, output_of, shell_in, until


async def next_output(job):
    with trio.fail_after(20):
        while not (text := job.read()):
            await trio.sleep(0.01)
    return text


@both_modes
async def test_a_jobs_output_is_read_once_as_it_comes(tmp_path, mode):
    async with shell_in(tmp_path, mode) as shell:
        job, _ = await shell.start("echo one; until [ -f go ]; do sleep 0.01; done; echo two; exit 3")
        assert (await next_output(job), shell.has_jobs) == ("one\n", True)
        await shell.run("touch go", 20)
        await job.ended.wait()
        assert (job.read(), job.read(), job.exit.status, shell.has_jobs) == ("two\n", "", 3, False)


@needs_proc
@both_modes
async def test_jobs_end_when_told_and_with_their_run(tmp_path, mode):
    sleeper = Sleeper()
    async with shell_in(tmp_path, mode) as shell:
        for _ in range(2):
            await shell.end_jobs()
            assert (sleeper.count(), shell.has_jobs) == (0, False)
            await shell.start(f"setsid {sleeper} & {sleeper}")
            await trio.to_thread.run_sync(until, lambda: sleeper.count() == 2)
    assert sleeper.count() == 0


@both_modes
async def test_jobs_never_take_the_slot_of_a_command(tmp_path, mode):
    async with shell_in(tmp_path, mode, limit=1) as shell:
        job, _ = await shell.start("sleep 30")
        assert await output_of(shell, "echo free") == "free\n"
        with pytest.raises(ToolError, match="Kill one"):
            await shell.start("true")
        await job.kill()
        await shell.start("true")


@pytest.mark.skipif(not shutil.which("nsenter"), reason="needs nsenter")
@both_modes
async def test_a_later_command_reaches_a_jobs_server(tmp_path, mode):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1])"
    serve += "; s.accept()[0].send(b'hi')"
    async with shell_in(tmp_path, mode) as shell:
        job, reachable = await shell.start(f'{sys.executable} -S -c "{serve}"')
        assert reachable
        assert await output_of(shell, f"cat < /dev/tcp/127.0.0.1/{int(await next_output(job))}") == "hi"
