"""What only the conversation shows."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from quintet import SessionInfo

from ..shared.sanitize import one_line
from ..shared.wording import counted
from .asks import Choice, Question
from .listings import age, short_path
from .render import Hanging, words

KEYS = {
    "!COMMAND": "run it under the agent's permissions; the agent sees the result",
    "@PATH": "complete a path with Tab",
    "Enter": "send; during a run, this steers it",
    "Alt-Enter": "a new line, as do Ctrl-J and \\ before Enter",
    "Up, Ctrl-R": "earlier prompts",
    "Esc, Ctrl-C": "interrupt; a second Ctrl-C leaves",
}


def welcome(info: SessionInfo) -> RenderableType:
    return Group(
        Text.assemble(("Quintet", "bold cyan"), (f" in {short_path(info.workspace)} · session {info.id}", "dim")),
        Text("Say what you want done. /check CMD sets what it must pass; /help tells the rest.", "dim"),
    )


def modes(model: str | None, *, plan: bool, yes: bool, checks: int) -> list[str]:
    switches = {"plan first": plan, "yes to all": yes, counted(checks, "check"): checks}
    return [*(name for name, on in switches.items() if on), one_line(model or "")]


def pick_session(sessions: Sequence[SessionInfo]) -> Question[str]:
    return Question(
        subject=None,
        title="Which session?",
        choices=tuple(Choice(f"{each.title[:44]} ({age(each.updated)}, {each.status})", each.id) for each in sessions),
        otherwise=str,
        hint="or type its id; Esc stays in this one",
    )


def error(message: str) -> RenderableType:
    return Hanging("✗ ", words(message, "red"), "red")


def indented(body: RenderableType) -> RenderableType:
    return Hanging("  ", body)
