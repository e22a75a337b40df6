"""How a batch looks in a terminal: a line for each task that ends, a live table, and a summing-up."""

import os
from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Column
from rich.text import Text

from quintet import BatchProgress, Outcome, TaskResult

from ...util.labels import COLOURS, dollars, duration, label_of
from ..shared.sanitize import exact, one_line
from ..shared.wording import counted, shortened
from .render import CommandHint, line, table

BAR_CELLS, MAX_RUNNING_SHOWN, MESSAGE_CHARS = 30, 12, 300
_LABEL_CELLS = max(map(len, COLOURS))


def ended_line(row: TaskResult) -> RenderableType:
    label, usage = label_of(row.result), row.result.usage
    figures = [counted(usage.turns, "turn"), duration(row.seconds), *([dollars(usage.cost)] if usage.cost else [])]
    why = "" if row.result.outcome is Outcome.ACCEPTED else shortened(one_line(row.result.message), MESSAGE_CHARS)
    return line((label.ljust(_LABEL_CELLS), COLOURS[label]), f" {row.id}  ", (" · ".join(figures), "dim"), f"  {why}")


def live_table(progress: BatchProgress, max_cost: float | None, height: int) -> Iterator[RenderableType]:
    """The tasks that have run longest, as many as fit in a window of this height, then the totals."""
    shown = progress.running[: max(min(MAX_RUNNING_SHOWN, height - 8), 1)]
    if shown:
        numbers = (Column(name, justify="right") for name in ("Turn", "Time"))
        running = table(Column("Running", no_wrap=True), Column("Step", min_width=7), *numbers)
        for task in shown:
            running.add_row(task.id, task.doing, str(task.turn or ""), duration(task.seconds))
        yield from (Text(), running)
    if more := len(progress.running) - len(shown):
        yield line((f"and {more:,} more", "dim"))
    left = [] if progress.seconds_left is None else [f"about {duration(progress.seconds_left)} left"]
    yield from (
        Text(),
        line(*_bar(progress), " ", " · ".join([*_figures(progress, max_cost), *left])),
        _tally(progress),
    )


def closing_lines(progress: BatchProgress, max_cost: float | None, out: str) -> Iterator[RenderableType]:
    yield from (Text(), Text(" · ".join(_figures(progress, max_cost)), "bold"), _tally(progress))
    if progress.done < progress.total:
        yield Text("Stopped. The same command goes on from here.", "yellow")
    elif max_cost and (progress.cost or 0) >= max_cost:
        yield Text("The money is spent. The same command with a higher --max-cost goes on from here.", "yellow")
    yield CommandHint("Report: ", exact(os.path.join(out, "report.html")))


def _figures(progress: BatchProgress, max_cost: float | None) -> list[str]:
    cost = [dollars(progress.cost or 0) + (f" of {dollars(max_cost)}" if max_cost else "")]
    tasks = f"{progress.done:,} of {counted(progress.total, 'task')}"
    return [tasks, *(cost if max_cost or progress.cost is not None else []), duration(progress.seconds)]


def _bar(progress: BatchProgress) -> Iterator[tuple[str, str]]:
    done = drawn = 0
    for label, colour in COLOURS.items():
        done += progress.verdicts.get(label, 0)
        yield "━" * (cells := BAR_CELLS * done // progress.total - drawn), colour
        drawn += cells
    yield "─" * (BAR_CELLS - drawn), "dim"


def _tally(progress: BatchProgress) -> Text:
    counts = ((label, progress.verdicts.get(label)) for label in COLOURS)
    return Text("   ").join(Text(f"{label} {count:,}", COLOURS[label]) for label, count in counts if count)
