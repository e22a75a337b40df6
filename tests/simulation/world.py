"""A workspace, its commands, a guard and tools, all in memory, with seeded delays and failures."""

from contextlib import nullcontext
from hashlib import sha256

from quintet.tools.agents import spawn_agent
from quintet.tools.define import define
from quintet.tools.planning import ask_user, finish, plan, todo_write
from quintet_actors.errors import ToolError, WorkspaceError
from quintet_actors.ports.tool import Access, Effect, OnDeny, Ruling, ToolContext, ToolOutput, Verdict
from quintet_actors.state.checks import Command, ErrorClass
from quintet_actors.state.facts import Change, ChangeKind, Exit, FileFact
from quintet_actors.state.yardstick import Trial, Yardstick

GOOD, PROTECTED = "good", "spec"
FIRST_FILES = {"code": "bad", PROTECTED: "as given"}


class Disk:
    """What outlives a process: the files, and the snapshots of them."""

    def __init__(self):
        self.files, self.snapshots = dict(FIRST_FILES), {}

    @property
    def passes(self):
        return self.files["code"].startswith(GOOD)


class Workspace:
    """The Environment, Examiner and Guard ports of one process. Once that is dead, it changes nothing."""

    has_jobs, keeps_jobs, jobs = False, False, ()
    origin, host_path = None, "/simulated"
    root, sandbox = "/simulated", "none"

    def __init__(self, process, disk):
        self._process, self._disk, self._dice = process, disk, process.dice
        self.files = self.commands = self
        self.judged = set()

    def subagent(self):
        return nullcontext(self)

    async def _trouble(self, what):
        await self._dice.delay()
        if self._dice.fault(0.3):
            raise WorkspaceError(f"The {what} failed.")

    async def lock(self, notify):
        await self._trouble("lock")

    async def own_paths(self, baseline):
        return None

    async def end_run(self, baseline, byproducts):
        return {}

    async def snapshot(self, baseline, acting=None, quick=False):
        await self._trouble("snapshot")
        name = sha256(repr(sorted(self._disk.files.items())).encode()).hexdigest()[:12]
        self._disk.snapshots[name] = dict(self._disk.files)
        return name

    async def changes(self, before, after):
        await self._trouble("comparison")
        old, new = self._disk.snapshots[before], self._disk.snapshots[after]
        return [
            Change(
                path=path,
                kind=ChangeKind.MODIFIED if path in old else ChangeKind.ADDED,
                protected_by=(PROTECTED,) if path == PROTECTED else (),
            )
            for path in sorted(new)
            if old.get(path) != new[path]
        ]

    async def edits(self, baseline, now):
        await self._trouble("list of edits")
        return ()

    async def note_patches(self, baseline):
        return False

    async def appended(self, before, after, paths):
        return ()

    async def written_since_acting(self):
        return False

    async def survey(self, environment, check, edits, held=()):
        return Yardstick()

    async def run(self, environment, check):
        return Trial(await self.verify(check))

    async def inspect(self, path, tokens=()):
        await self._dice.delay()
        text = self._disk.files.get(path)
        return FileFact(exists=text is not None, missing=tuple(t for t in tokens if t not in (text or "")))

    def parse(self, line):
        return Command(argv=(line,))

    async def verify(self, check):
        return await self.command(check.argv[0])

    async def end_jobs(self):
        await self._dice.delay()
        self.has_jobs = False

    async def judge(self, tool, access, effect, grants):
        self.judged.add((tool, access.target))
        await self._dice.delay()
        if str(access) in grants or not self._dice.fault(2):
            return Ruling(verdict=Verdict.ALLOW)
        verdict, on_deny = self._dice.choice([Verdict.ASK] * 3 + [Verdict.DENY]), self._dice.choice(list(OnDeny))
        return Ruling(verdict=verdict, reason="a rule says so", on_deny=on_deny, grants=(str(access),))

    def was_judged(self, *call):
        self._process.watch(call in self.judged, "a call ran as the guard had not seen it")

    def put(self, path, text):
        if not self._process.dead:
            self._disk.files[path] = text

    def get(self, path):
        return self._disk.files.get(path, "")

    async def command(self, name):
        """`test` judges the code, `build` leaves a file behind, and `format` changes the code once."""
        await self._dice.delay(3)
        if name == "build":
            self.put("built", self.get("code"))
        elif name == "format":
            self.put("code", self.get("code").strip())
        await self._dice.delay(3)
        if self._dice.fault(0.3):
            return Exit(status=None, error=ErrorClass.TIMED_OUT)
        return Exit(status=int(name == "test" and not self._disk.passes), output=f"{name} ran")

    async def act(self, context=None):
        """The body of any tool. One that may write gives its context, and is watched."""
        if context:
            self._process.began_writing(context)
        await self._dice.delay(3)
        if self._dice.fault():
            raise self._dice.choice([ToolError("It failed."), RuntimeError("It broke."), SystemExit(1)])


@define(Effect.READ, lambda call: Access("read", call.path))
async def read(path: str, lines: int, context: ToolContext) -> str:
    await (workspace := context.environment).act()
    return f"{workspace.get(path)} and some more words \udc80\n" * lines


@define(Effect.FILES, lambda call: Access("write", call.path))
async def write(path: str, text: str, context: ToolContext) -> str:
    await (workspace := context.environment).act(context)
    workspace.was_judged("write", path)
    workspace.put(path, text)
    await workspace.act()
    return "Written."


@define(Effect.FILES, lambda call: Access("shell", call.command))
async def shell(command: str, context: ToolContext) -> ToolOutput:
    await (workspace := context.environment).act(context)
    workspace.has_jobs |= command == "serve"
    ended = await workspace.command(command)
    return ToolOutput(text=ended.output, error=ended.status != 0, ran=(workspace.parse(command), ended))


@define(Effect.OUTSIDE, timeout=2.5)
async def send(letter: int, context: ToolContext) -> str:
    await context.environment.act(context)
    return "Sent."


TOOLS = (read, write, shell, send, spawn_agent, plan, todo_write, ask_user, finish)
