"""A tool call and its result, at a glance."""

from contextlib import suppress

import msgspec
from rich.console import Group, RenderableType
from rich.text import Text

from quintet.events import ToolFinished

from ..shared.sanitize import one_line, readable
from ..shared.tools import CallView
from ..shared.wording import counted, shortened
from .diffs import show_diff
from .render import Hanging, Verbatim

OUTPUT_LINES, DIFF_LINES, LINE_CHARS, HEADLINE_CHARS = 6, 24, 400, 240
SHORT_ID = 7
SHOWN_BY_OWN_EVENT = frozenset({"plan", "todo_write"})


def is_slow(call: CallView) -> bool:
    """Whether it may take long, so that its headline is printed as it starts."""
    return call.label.kind == "execute" or call.tool == "spawn_agent"


def headline(call: CallView) -> Text:
    verb, subject = (one_line(shortened(text, HEADLINE_CHARS)) for text in (call.label.verb, call.subject))
    return Text.assemble((verb, "bold"), " ", subject)


def outcome(call: CallView, result: ToolFinished) -> RenderableType | None:
    """What goes under a call's headline. What a call only read is for the model, and is left out."""
    if result.error:
        return excerpt(result.output, "red")
    if result.diff:
        return show_diff(result.diff, names=False, limit=DIFF_LINES)
    if call.tool == "git":
        return _commit(result.output) if call.arguments.get("action") == "commit" else None
    return None if call.label.kind in ("read", "search", "fetch") else excerpt(result.output)


class _Commit(msgspec.Struct):
    commit: str
    files: list[str]
    more_files: int = 0
    output: str = ""  # of the user's hooks


def _commit(output: str) -> RenderableType:
    with suppress(msgspec.DecodeError, UnicodeError):  # a hook or a tool of the caller's may answer otherwise
        made = msgspec.json.decode(output, type=_Commit)
        files = counted(len(made.files) + made.more_files, "file")
        output = f"{made.output}\nCommitted {files} as {made.commit[:SHORT_ID]}".lstrip("\n")
    return excerpt(output)


def excerpt(output: str, style: str = "dim", limit: int | None = OUTPUT_LINES) -> RenderableType:
    """The end of some output, which is where programs say how it went."""
    rows = output.rstrip().split("\n")
    if limit is not None:
        if len(rows) > limit + 1:
            rows = [f"… {counted(len(rows) - limit, 'earlier line')}", *rows[-limit:]]
        rows = [shortened(row, LINE_CHARS) for row in rows]
    body = (Verbatim(readable(row.removesuffix("\r")), "dim" if limit else "none") for row in rows)
    return Hanging("  │ ", Group(*body), style, repeat=True)
