"""Sessions, models and the like, as tables."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

import quintet
from quintet import SessionInfo, StopReason, Undone

from ..shared import changes
from ..shared.sanitize import exact, one_line
from ..shared.wording import counted
from .render import Hanging, Row, table, words

if TYPE_CHECKING:
    from quintet.doctor import Finding

TITLE_CHARS = 40
_COLOURS: dict[str, str] = {
    StopReason.COMPLETED: "green",
    StopReason.ACCEPTANCE_FAILED: "red",
    StopReason.FATAL_ERROR: "red",
}
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_FINDINGS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "fault": ("✗", "red")}


def short_path(path: str | None) -> str:
    home = os.path.expanduser("~").rstrip("/") + "/"
    return one_line(f"~/{path.removeprefix(home)}" if path and home != "/" and path.startswith(home) else path or "")


def age(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    return next((f"{seconds // size:.0f}{unit} ago" for unit, size in _UNITS if seconds >= size), "just now")


def show_sessions(sessions: Sequence[SessionInfo]) -> RenderableType:
    """A table with one line for each session. A narrow window cuts off the workspace first, and the id last."""
    rows = [("Session", "Used", "Status", "Task", "Workspace")]
    rows += [
        (s.id, age(s.updated), s.status, one_line(s.title)[:TITLE_CHARS], short_path(s.workspace)) for s in sessions
    ]
    widths = [max(map(cell_len, column)) + 2 for column in zip(*rows, strict=True)]

    def show(row: Sequence[str], *styles: str) -> Row:
        return Row(list(zip(map(set_cell_size, row, widths), styles, strict=True)))

    listed = (show(row, "bold", "dim", _COLOURS.get(row[2], "yellow"), "", "dim") for row in rows[1:])
    return Group(show(rows[0], *["dim"] * len(widths)), *listed)


def show_undone(undone: Undone, command: str, dry_run: bool) -> RenderableType:
    if not (undone.restored or undone.skipped or undone.saved_in):
        return Text(changes.nothing_to(command))
    restored, skipped = changes.headings(undone, dry_run)
    saved = [Text(exact(changes.saved(undone)), overflow="ignore", no_wrap=True)] if undone.saved_in else []
    notes = [Text(changes.committed(undone)), *saved] if undone.commit else saved
    return Group(*_files(restored, undone.restored, "green"), *_files(skipped, undone.skipped, "yellow"), *notes)


def _files(title: str, paths: Sequence[str], colour: str) -> Iterator[RenderableType]:
    if paths:
        yield Text(title, colour)
    yield from (Hanging("  ", Text(exact(path).replace("\n", "\\n"))) for path in paths)


def show_pairs(pairs: Iterable[tuple[str, str]]) -> RenderableType:
    grid = table(Column(no_wrap=True), "")
    for name, text in pairs:
        grid.add_row(words(name, "cyan"), words(text))
    return grid


def show_model(model: quintet.Description) -> RenderableType:
    prices = "; ".join(
        f"${each.input:g} in, ${each.output:g} out" + (f" above {each.above:,} tokens" if each.above else "")
        for each in model.prices.value
    )
    grid = table("", "Value", "Confidence", "Sources asked")
    for name, value, sourced in (
        ("Context window", f"{model.window.value:,}", model.window),
        ("Output limit", f"{model.max_output.value:,}", model.max_output),
        ("Price per million", prices or "unknown", model.prices),
    ):
        grid.add_row(name, value, sourced.confidence, Text(" → ".join(sourced.chain), "dim"))
    error = "none yet" if model.estimation_error is None else f"{model.estimation_error:.1%}"
    grid.add_row("Estimation error", error, "", Text(counted(model.samples, "call"), "dim"))
    return Group(words(model.name, "bold"), Hanging("  ", grid))


def show_finding(finding: "Finding") -> RenderableType:
    mark, colour = _FINDINGS[finding.level]
    return Hanging(f"{mark} {finding.topic:<10}", words(finding.message), colour)
