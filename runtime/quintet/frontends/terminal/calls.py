"""A tool call and its result, at a glance."""

import json
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from quintet.events import ToolFinished

from .diffs import show_diff
from .render import Hanging, Verbatim, counted
from .sanitize import inert, one_line

OUTPUT_LINES, DIFF_LINES, LINE_CHARS, HEADLINE_CHARS = 6, 24, 400, 240

# Each built-in tool's verb, and the arguments that say what it works on.
_TOOLS = {
    "read_file": ("Read", "path"),
    "write_file": ("Write", "path"),
    "edit_file": ("Edit", "path"),
    "glob": ("Find", "pattern", "path"),
    "grep": ("Search", "pattern", "path"),
    "repo_search": ("Search", "query"),
    "shell": ("Run", "command"),
    "job": ("Job", "action", "id"),
    "web_fetch": ("Fetch", "url"),
    "load_skill": ("Skill", "name"),
    "spawn_agent": ("Agent", "role", "task"),
    "ask_user": ("Ask", "question"),
    "plan": ("Plan", "goal"),
    "todo_write": ("Todos",),
    "finish": ("Finish",),
}
# These may take long, so they are announced as they start.
SLOW = frozenset({"shell", "job", "spawn_agent"})
# When these succeed, an event of their own tells of it.
TOLD_ELSEWHERE = frozenset({"plan", "todo_write"})
# What these give is for the model. A person needs only to know that it was read.
_LOOKS = frozenset({"read_file", "glob", "grep", "repo_search", "web_fetch", "load_skill"})


def headline(tool: str, arguments: str) -> Text:
    verb, *names = _TOOLS.get(tool, (tool,))
    given = _parsed(arguments)
    if tool in _TOOLS:
        subject = " ".join(str(given[name]) for name in names if given.get(name) is not None)
    else:
        subject = " ".join(f"{name}={value}" for name, value in given.items())
    return Text.assemble((_short(verb, HEADLINE_CHARS), "bold"), " ", _short(subject, HEADLINE_CHARS))


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        given = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return given if isinstance(given, dict) else {}


def _short(text: str, limit: int) -> str:
    return one_line(text[:limit]) + "…" * (len(text) > limit)


def outcome(finished: ToolFinished) -> RenderableType | None:
    """What goes under a call's headline, if anything."""
    if finished.diff and not finished.error:
        return show_diff(finished.diff, names=False, limit=DIFF_LINES)
    if finished.error or finished.tool not in _LOOKS:
        return excerpt(finished.output, "red" if finished.error else "dim")
    return None


def excerpt(output: str, style: str = "dim", limit: int | None = OUTPUT_LINES) -> RenderableType:
    """The end of some output, which is where programs say how it went."""
    rows = output.rstrip().split("\n")
    if limit is not None:
        hidden = len(rows) - limit if len(rows) > limit + 1 else 0
        rows = [row[:LINE_CHARS] + "…" * (len(row) > LINE_CHARS) for row in rows[hidden:]]
        rows[:0] = [f"… {counted(hidden, 'earlier line')}"] * bool(hidden)
    body = (Verbatim(inert(row.removesuffix("\r")), "dim" if limit else "none") for row in rows)
    return Hanging("  │ ", Group(*body), style, repeat=True)
