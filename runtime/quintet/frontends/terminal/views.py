"""What only the conversation shows."""

from argparse import Namespace
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from quintet import SessionInfo

from .asks import Choice, Question
from .listings import age, short_path
from .render import Hanging, counted, words
from .sanitize import one_line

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


def modes(model: str | None, arguments: Namespace) -> list[str]:
    checks = len(arguments.check or ())
    return [
        *["plan first"] * bool(arguments.plan),
        *["yes to all"] * bool(arguments.yes),
        *[counted(checks, "check")] * bool(checks),
        one_line(model or ""),
    ]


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
