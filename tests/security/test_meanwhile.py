"""What no mount can guard, since it appears while a command runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from tests.security.kit import Sleeper, needs_sandbox, output_of, put, repository, shell_in, until

pytestmark = needs_sandbox
WAIT = "touch began; until [ -e go ]; do sleep 0.01; done; rm began go"
PROGRAM = """
import pathlib, sys, trio
from tests.security.kit import shell_in
async def main():
    async with shell_in(pathlib.Path(sys.argv[1])) as shell:
        await shell.run(sys.argv[2], 100)
        pathlib.Path(sys.argv[1], "began").touch()
        await trio.sleep_forever()
trio.run(main)
"""


@pytest.fixture
def root(tmp_path):
    return put(tmp_path / "work", {".env.example": "TOKEN=\n"})


@pytest.mark.parametrize("name", [".env", "deploy/.env.local", "deploy/prod.pem"])
async def test_a_secret_that_the_user_saves_during_a_command_is_hidden_from_the_next(root, name):
    async with shell_in(root) as shell:
        await shell.run("cp .env.example .env", 20)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(shell.run, f"cat .env.example; {WAIT}", 20)
            await trio.to_thread.run_sync(until, (root / "began").exists)
            put(root, {name: "USERS", "go": ""})
        assert "USERS" not in await output_of(shell, f"cat {name}")


async def test_keys_that_a_script_makes_stay_the_runs_own(root):
    async with shell_in(put(root, {"make-certs.sh": "echo OWN > server.key"})) as shell:
        await shell.run("sh make-certs.sh", 20)
        assert await output_of(shell, "cat server.key") == "OWN\n"


async def test_a_job_is_ended_for_the_users_new_secret_and_not_for_the_runs_own(root):
    sleeper = Sleeper()
    async with shell_in(root) as shell:
        job, _ = await shell.start(f"echo OWN > job.env; {sleeper}")
        await trio.to_thread.run_sync(until, sleeper.count)
        await shell.run("cp .env.example .env; sleep 0.6", 20)
        assert job.alive
        put(root, {"api/.env.local": "USERS"})
        await job.wait(20)
        assert "Stopped, since .env.local" in job.read()


async def test_a_key_among_the_tests_is_shown_only_if_it_is_part_of_them(root):
    shown = ["tests/tls/server.key", "vendor/lib/tests/a.key"]
    repository(root, {".gitignore": "*.pem\nvendor/\n", shown[0]: f"HELD {shown[0]}\n"})
    put(root, {name: f"HELD {name}\n" for name in (shown[1], "tests/live/account.pem")})
    async with shell_in(root) as shell:
        assert sorted((await output_of(shell, "grep -rhs HELD tests vendor")).split()[1::2]) == shown


@pytest.mark.parametrize("by_the_user", [False, True])
def test_a_kill_sets_aside_the_config_that_a_command_made_and_not_the_users(root, tmp_path, by_the_user):
    (scratch := tmp_path / "scratch").mkdir()
    line = "true" if by_the_user else f"mkdir .git; touch quintet.toml; {WAIT}"
    argv, env = [sys.executable, "-c", PROGRAM, str(root), line], {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], env=env, start_new_session=True) as quintet:
        try:
            until((root / "began").exists)
            put(root, {"quintet.toml": ""})
        finally:
            os.killpg(quintet.pid, signal.SIGKILL)
    until(lambda: not list(scratch.iterdir()))
    left = {"quintet.toml"} if by_the_user else {".git.refused", "quintet.toml.refused"}
    assert set(os.listdir(root)) == {".env.example", "began", *left}
