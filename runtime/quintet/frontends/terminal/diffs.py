"""Unified diffs in colour, with line numbers."""

import re
from collections.abc import Iterator
from itertools import islice

from rich.console import Group, RenderableType
from rich.text import Text

from ..shared.sanitize import exact
from ..shared.wording import counted
from .render import Hanging, Verbatim

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_STYLES = {"+": "green", "-": "red", " ": "dim"}
_IMPLIED = ("index ", "--- ", "+++ ", "new file mode 100644")


def show_diff(diff: str, *, names: bool = True, limit: int | None = None) -> RenderableType:
    """The whole diff, exactly, or about `limit` lines of it."""
    if limit is None:
        return Group(*_rows(diff, names))
    rows = _rows(re.sub(r"(?m)\r$|(?<=^.{400}).+", "", diff), names)
    shown, more = list(islice(rows, limit)), sum(1 for _ in rows)
    return Group(*shown, *([Text(f"     … {counted(more, 'more line')}", "dim")] if more else []))


def _rows(diff: str, names: bool) -> Iterator[RenderableType]:
    old = new = -1  # until a file's first hunk
    for row in exact(diff).removesuffix("\n").split("\n"):
        if row.startswith("diff --git "):
            old = new = -1
            if names:
                yield Text(_name(row.removeprefix("diff --git ")), "bold")
        elif hunk := _HUNK.match(row):
            if old >= 0:
                yield Text("     …", "dim")
            old, new = int(hunk[1]), int(hunk[2])
        elif old >= 0 and (sign := row[:1]) in _STYLES:
            yield Hanging(f"{old if sign == '-' else new:>4} {sign} ", Verbatim(row[1:], _STYLES[sign]), _STYLES[sign])
            old, new = old + (sign != "+"), new + (sign != "-")
        elif old >= 0 or not row.startswith(_IMPLIED):
            yield Hanging("       ", Verbatim(row, "dim"))


def _name(pair: str) -> str:
    """The name in `a/NAME b/NAME`, either of which may be in quotes."""
    return pair[len(pair) // 2 + 1 :].replace("b/", "", 1)
