"""A git line that is cut short keeps what git had done, so stashed work is never in neither place."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from quintet_actors.ports.commands import Rights
from tests.security.kit import git, needs_sandbox, put, repository, shell_in, until

pytestmark = needs_sandbox
GIT = Rights(git=True)
LINE = "git stash -q && git switch -qc topic && git branch -qD mine; touch stashed; sleep 60; git stash pop"
PROGRAM = f"""
import pathlib, sys, trio
from tests.security.test_git_interrupted import GIT, shell_in
async def main():
    async with shell_in(pathlib.Path(sys.argv[1])) as shell:
        await shell.run({LINE!r}, 100, rights=GIT)
trio.run(main)
"""


@pytest.fixture
def root(tmp_path):
    root = repository(tmp_path / "work", {"a": "one\n"})
    git(root, "branch", "mine")
    return put(root, {"a": "uncommitted\n"})


def assert_kept(root):
    assert git(root, "branch") == "  main\n  mine\n* topic\n"
    git(root, "stash", "pop")
    assert (root / "a").read_text() == "uncommitted\n"


async def test_an_interrupt_keeps_what_git_did(root):
    async with shell_in(root) as shell, trio.open_nursery() as nursery:
        nursery.start_soon(lambda: shell.run(LINE, 100, rights=GIT))
        await trio.to_thread.run_sync(until, (root / "stashed").exists)
        nursery.cancel_scope.cancel()
    assert_kept(root)


async def test_a_timeout_keeps_what_git_did(root):
    async with shell_in(root) as shell:
        for seconds in (0.5, 3, 20):  # a busy machine needs longer to reach the sleep
            assert (await shell.run(LINE, seconds, rights=GIT)).status is None
            if (root / "stashed").exists() and git(root, "branch", "--show-current") == "topic\n":
                break
    assert_kept(root)


def test_a_kill_keeps_what_git_did(root, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    argv, env = [sys.executable, "-c", PROGRAM, str(root)], {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(argv, cwd=Path(__file__).parents[2], env=env, start_new_session=True) as quintet:
        try:
            until((root / "stashed").exists)
        finally:
            os.killpg(quintet.pid, signal.SIGKILL)
    until(lambda: not list(scratch.iterdir()))
    assert_kept(root)
