"""Real shells on folders of the test's own."""

import shutil
import subprocess
import time
import uuid
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

import pytest
import trio

from quintet.environments.bases import Bases
from quintet.environments.bubblewrap.launcher import Bubblewrap
from quintet.environments.bubblewrap.mount_planner import RunFiles
from quintet.environments.bubblewrap.probe import PROBE, sandboxed
from quintet.environments.environment import open_environment
from quintet.environments.local import Local
from quintet.environments.settings import Sandbox
from quintet.environments.shell import ShellSpec
from quintet.files.workspaces import Workspaces
from quintet.permissions.rules import Rules
from quintet.util.processes import open_processes
from quintet.util.variables import child_environment


@cache
def has_sandbox():
    return bool(shutil.which("bwrap")) and subprocess.run(["bwrap", *PROBE], capture_output=True).returncode == 0


needs_sandbox = pytest.mark.skipif(not has_sandbox(), reason="bubblewrap cannot run here")
needs_proc = pytest.mark.skipif(not Path("/proc/self").exists(), reason="finds processes through /proc")
both_modes = pytest.mark.parametrize("mode", ["off", pytest.param("required", marks=needs_sandbox)])


@asynccontextmanager
async def environment_in(
    root, mode="required", *, env=None, rules=None, hidden=(), secrets=(), checks=(), limit=4, **grants
):
    root.mkdir(exist_ok=True)
    sandbox = Sandbox(mode, **grants)
    async with open_processes(limit) as processes, Workspaces(root.parent / "snapshots").open(root) as files:
        backend = Local(processes)
        if await sandboxed(processes, sandbox, root):
            backend = Bubblewrap(
                processes=processes,
                settings=sandbox,
                rules=rules or Rules(),
                hidden=lambda: hidden,
                checks=checks,
                shared=RunFiles.named(processes.scratch_prefix, Path.home() / "history"),
            )
        env = child_environment({**(env or {}), **sandbox.env}, secrets)
        async with open_bases(processes) as bases:
            spec = ShellSpec(processes=processes, backend=backend, bases=bases, env=env, secrets=secrets)
            async with open_environment(files, spec) as environment:
                yield environment


@asynccontextmanager
async def open_bases(processes):
    try:
        async with trio.open_nursery() as nursery:
            yield Bases(nursery, processes)
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None


@asynccontextmanager
async def shell_in(root, mode="required", **options):
    async with environment_in(root, mode, **options) as environment:
        yield environment.commands


async def output_of(shell, line):
    return (await shell.run(line, 60)).output


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def git(root, *words):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout


def repository(root, files):
    git(put(root, files), "init", "-q", "-b", "main")
    git(root, "config", "user.name", "Ada")
    git(root, "config", "user.email", "ada@example.org")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "first")
    return root


class Sleeper:
    """A `sleep` that can be told from all others by its duration."""

    def __init__(self):
        self._seconds = f"30.{uuid.uuid4().int % 10**9}"

    def __str__(self):
        return f"sleep {self._seconds}"

    def count(self):
        found = 0
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += path.read_bytes() == f"sleep\0{self._seconds}\0".encode()
        return found


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
