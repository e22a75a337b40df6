"""Folders, repositories and runs for the tests of context, MCP and the web."""

import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import quintet
from quintet.files.bounds import Bounds
from quintet.files.placement import Placement
from quintet.files.reader import DiskReader
from quintet.permissions.guard import Permissions
from quintet.permissions.rules import Rules
from quintet.testing import ScriptedModel, finish


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


def put(folder, files):
    """A Path as a file's content makes a link to it."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(folder):
    for arguments in ("init -q", "add -A", "-c user.name=t -c user.email=t@example.org commit -qm all"):
        subprocess.run(["git", *arguments.split()], cwd=folder, check=True)


def reader(root):
    return DiskReader(Placement(root, root), Bounds(str(root), ()))


def readable(root, *deny):
    return Permissions(Rules(deny=deny), root, sandboxed=True, ask_first=False).readable


@asynccontextmanager
async def open_session(root, model, **options):
    async with quintet.open_host(root.parent / "store" / "sessions.db", user_files=True) as host:
        yield await host.create_session(root, model=model, sandbox="off", **options)


async def payloads(session, kind):
    async with session.events() as events:
        return [event.payload async for event in events if event.type == kind]


async def results_of(root, *calls, on_ask=None, **options):
    """The results of these calls in a run with a scripted model, which must still complete."""
    async with open_session(root, ScriptedModel([*calls, finish()]), **options) as session:
        assert (await session.run("Go", on_ask=on_ask)).reason == "completed"
        return [result for result in await payloads(session, "tool_finished") if result.tool != "finish"]
