"""The tool and guard ports: what a tool is, and how its access is judged."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from enum import StrEnum
from typing import Any, Protocol

from attrs import frozen

from ..errors import ToolError
from ..events import Answer, Ask
from ..state.checkpoint import RunSpec, TaskState
from ..state.checks import Command
from ..state.facts import Exit
from ..state.result import Result
from ..state.transcript import Image, User
from ..text import clip
from .environment import Environment
from .model import ToolSpec


class Effect(StrEnum):
    READ = "read"  # runs beside other reads, and is redone after a crash
    NOTE = "note"  # changes only the run's own state: a plan, todos
    FILES = "files"  # may write, and shows its work in the workspace
    OUTSIDE = "outside"  # may write anywhere: a custom or MCP tool


MAY_WRITE = frozenset({Effect.FILES, Effect.OUTSIDE})


@frozen
class Access:
    """What a call asks for, in the terms of a permission rule: `kind(target)`."""

    kind: str  # "read", "write", "shell", "web", "mcp" or "tool"
    target: str

    def __str__(self) -> str:
        return f"{self.kind}({clip(self.target, 200)})"


class ConfinedRead(Access):
    """A read that goes through the sandbox wherever it leaves the workspace."""


@frozen(kw_only=True)
class ToolOutput:
    """What a tool returns when a plain string is not enough."""

    text: str
    error: bool = False
    images: tuple[Image, ...] = ()
    diff: str = ""
    ran: tuple[Command, Exit] | None = None  # it ran this one command, which leaves a fact
    saw: tuple[str, str] | None = None  # the model now knows this file, as of this digest
    waited: bool = False  # on a live background job, so the turn is not scored


@frozen(kw_only=True)
class Tool:
    """A tool as the ToolActor sees it. `parse` and `run` raise ToolError to say what the model should mend."""

    spec: ToolSpec
    parse: Callable[[str], Any]
    run: Callable[[Any, "ToolContext"], Awaitable[ToolOutput]]
    effect: Effect | Callable[[Any], Effect]
    access: Callable[[Any], Access]
    preview: Callable[[Any, "ToolContext"], Awaitable[str]] | None = None  # the diff that an ask shows
    timeout: float | None = None

    def effect_of(self, arguments: Any) -> Effect:
        return self.effect if isinstance(self.effect, Effect) else self.effect(arguments)


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class OnDeny(StrEnum):
    RETRY = "retry"
    DEGRADE = "degrade"
    STOP = "stop"


@frozen(kw_only=True)
class Ruling:
    verdict: Verdict
    reason: str = ""  # why it asks or denies, for the person and the model
    on_deny: OnDeny = OnDeny.RETRY
    grants: tuple[str, ...] = ()  # what to remember if the person says so
    kind: str = ""  # see `PermissionRequested.kind`


class Guard(Protocol):
    async def judge(self, tool: str, access: Access, effect: Effect, grants: Sequence[str]) -> Ruling:
        """Rule on one call, given what earlier answers granted for the session."""

    def readable(self, path: str, /) -> bool:
        """Whether a file of the workspace may be shown without asking. It goes by the name: resolve links first."""

    def ruled(self, kind: str, path: str, /) -> Verdict | None:
        """What the `read` or `write` rules say about a path's name, if anything."""

    def explicitly_allows(self, access: Access) -> bool:
        """Whether an allow rule names this very target."""


@frozen(kw_only=True)
class Subagent:
    """The order for a child run."""

    task: str
    role: str  # added to the parent's system prompt
    may_use: Callable[[Tool], bool]  # picks from the parent's tools
    may_write: bool


@frozen(kw_only=True)
class RunInfo:
    """The fixed facts of a run that its tools may know."""

    session_id: str
    run_id: str
    spec: RunSpec
    environment: Environment | None
    guard: Guard
    new_id: Callable[[], str]
    user_context: Any


class CallOwner(Protocol):
    """All that a running call can ask of the ToolActor. `ToolContext` describes each."""

    @property
    def work(self) -> TaskState: ...

    @property
    def kept(self) -> Collection[str]: ...

    def revise(self, work: TaskState) -> None: ...

    def show_output(self, call_id: str, text: str, skipped: int) -> None: ...

    async def ask(self, context: "ToolContext", ask: Ask) -> Answer: ...

    async def permit(self, context: "ToolContext", access: Access, effect: Effect) -> None: ...

    async def run_subagent(self, context: "ToolContext", agent: Subagent) -> Result: ...


class ToolContext:
    """What a tool can see and do besides its arguments. It is given to a tool that has a parameter of this type.

    `session_id`, `run_id`, `call_id`, `workspace` and `context` are for every tool. The rest serves the built-in ones.
    """

    __slots__ = ("_owner", "_run", "call_id", "events", "notes", "so_far", "tool")

    def __init__(self, run: RunInfo, owner: CallOwner, call_id: str, tool: str) -> None:
        self._run, self._owner, self.call_id, self.tool = run, owner, call_id, tool
        self.events: list[Any] = []  # payloads that are committed together with the call's result
        self.notes: list[User] = []  # shown to the model after the batch's results
        self.so_far = ""  # what the result keeps if the call is stopped

    @property
    def session_id(self) -> str:
        return self._run.session_id

    @property
    def run_id(self) -> str:
        return self._run.run_id

    @property
    def workspace(self) -> str | None:
        return self._run.environment.host_path if self._run.environment else None

    @property
    def context(self) -> Any:
        """The object that the session was opened with, as `context=`."""
        return self._run.user_context

    @property
    def environment(self) -> Environment:
        """The run's files and commands. ToolError if it has no workspace."""
        if self._run.environment is None:
            raise ToolError("This session has no workspace.")
        return self._run.environment

    @property
    def guard(self) -> Guard:
        return self._run.guard

    @property
    def spec(self) -> RunSpec:
        return self._run.spec

    @property
    def work(self) -> TaskState:
        return self._owner.work

    @property
    def kept(self) -> Collection[str]:
        """The `keep` keys of the notes that the model has."""
        return self._owner.kept

    def new_id(self) -> str:
        return self._run.new_id()

    def readable(self, path: str) -> bool:
        """Whether a file of the workspace may be shown without asking."""
        return self._run.guard.readable(path)

    def revise(self, work: TaskState) -> None:
        """Take over the plan and the todos of `work`. ToolError if that drops a check that must stay."""
        self._owner.revise(work)

    def show_output(self, text: str, skipped: int = 0) -> None:
        """Show people a piece of output while the call runs. The caller coalesces, bounds and redacts it."""
        self._owner.show_output(self.call_id, text, skipped)

    async def ask(self, ask: Ask) -> Answer:
        """Put a request to the person, before changing anything: after a long wait the call starts again."""
        return await self._owner.ask(self, ask)

    async def permit(self, access: Access, effect: Effect = Effect.READ) -> None:
        """Have a further access judged, such as a redirect's target. A denial raises ToolError."""
        await self._owner.permit(self, access, effect)

    async def run_subagent(self, agent: Subagent) -> Result:
        """Run a child to its end, on a share of this run's budget. Cancellation interrupts it and waits."""
        return await self._owner.run_subagent(self, agent)
