"""The tool and guard ports: what a tool is, and how its access is judged."""

from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol

from attrs import frozen

from ..state.checks import Command
from ..state.facts import Exit
from ..state.transcript import Image
from ..text import clip
from .model import ToolSpec

if TYPE_CHECKING:
    from ..tool.context import ToolContext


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


@frozen(kw_only=True)
class ToolOutput:
    """What a tool returns when a plain string is not enough."""

    text: str
    error: bool = False
    images: tuple[Image, ...] = ()
    diff: str = ""
    ran: tuple[Command, Exit] | None = None  # it ran this one command, which leaves a fact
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


class Guard(Protocol):
    async def judge(self, tool: str, access: Access, effect: Effect, grants: Sequence[str]) -> Ruling:
        """Rule on one call, given what earlier answers granted for the session."""
