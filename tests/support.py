"""Running a scripted model against a real workspace, through the public API."""

import itertools
import os
import shlex
import shutil
import sys

from attrs import define

import quintet
from quintet.testing import ScriptedModel, call

BUGGY = "def add(a, b):\n    return a - b\n"
CHECKER = """\
import calc, sys
sys.tracebacklimit = 0
open("runs.log", "a").write("x")
assert calc.add(2, 3) == 5, "add is " + "wrong"
"""
PYTHON = shutil.which("python3", path=os.defpath) or os.path.realpath(sys.executable)
CHECK = f"{shlex.quote(PYTHON)} -B check.py"
SESSION_OPTIONS = quintet.SessionOptions.__optional_keys__


def fix():
    return call("edit_file", path="calc.py", old="a - b", new="a + b")


def read(path):
    return call("read_file", path=path)


def write(path, content="x"):
    return call("write_file", path=path, content=content)


def shell(command, **more):
    return call("shell", command=command, **more)


def plan(*verify):
    return call("plan", goal="Do the task", steps=["Do it"], verify=list(verify))


def todos(*items):
    return call("todo_write", todos=list(items))


def forever(*replies):
    return itertools.cycle(replies)


async def allow(ask):
    return quintet.Allow()


async def events_of(source, **options):
    async with source.events(**options) as events:
        return [event async for event in events]


@define
class Played:
    session: quintet.Session
    model: ScriptedModel
    result: quintet.Result
    events: list

    @property
    def turns(self):
        return len(self.model.prompts)

    def of(self, kind):
        """The payloads of the events of one type."""
        return [event.payload for event in self.events if event.type == kind]

    def statuses(self, kind):
        return [check.status for check in self.result.checks if check.kind == kind]

    @property
    def outputs(self):
        return [finished.output for finished in self.of("tool_finished")]


async def play(host, script, *, workspace=None, prompt="Make add() correct.", **options):
    """One run of a new session. Options are the session's and the run's; asks are allowed unless `on_ask` is given."""
    model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)
    own = {name: options.pop(name) for name in SESSION_OPTIONS & options.keys()}
    session = await host.create_session(workspace, model=model, **own)
    run = await session.start(prompt, **{"on_ask": allow} | options)
    events = await events_of(run)
    return Played(session, model, await run.result(), events)


@define
class Project:
    host: quintet.Host
    root: os.PathLike

    async def play(self, script, **options):
        return await play(self.host, script, workspace=self.root, **options)

    def put(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def get(self, name):
        return (self.root / name).read_text() if (self.root / name).exists() else None
