"""The gate's findings and a run's result. Work that nothing verified never looks like work that passed."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Column
from rich.text import Text

from quintet import Attempt, CheckResult, Result, StopReason, Usage
from quintet.events import AcceptanceDecided

from ...util.labels import dollars, duration
from ..shared.sanitize import one_line
from ..shared.wording import (
    SOURCES,
    STATUSES,
    counted,
    heading_of,
    lists_of,
    name_of,
    rounded,
    shortened,
    tally_of,
    verdict_of,
    worth_showing,
)
from .calls import excerpt
from .render import Hanging, table, words

DETAIL_LINES, CLAIM_CHARS = 10, 300


def show_rejection(decided: AcceptanceDecided) -> RenderableType:
    claim = one_line(shortened(decided.answer, CLAIM_CHARS))
    left = f"It goes back to the model, with {counted(decided.repairs_left, 'repair round')} to spare."
    return Group(
        Hanging("◆ ", Text.assemble(("Claims to be done: ", "bold"), (f'"{claim}"', "italic")), "magenta"),
        Hanging("✗ ", Text.assemble(("Rejected. ", "bold red"), (left, "dim")), "red"),
        *_failures(decided.checks),
    )


def show_result(result: Result, seconds: float) -> Iterator[RenderableType]:
    """A result's report, without the answer, in paragraphs."""
    if result.attempts:
        yield Hanging("  ", _attempts(result.attempts))
    if checks := worth_showing(result.checks):
        yield Hanging("  ", _table(checks, heading_of(result)))
    if failures := list(_failures(checks)):
        yield Group(*failures)
    spent = Text(f"{show_usage(result.usage)} · {duration(seconds)}", "dim")
    if result.reason is StopReason.COMPLETED and not (checks or result.changed_files or result.dropped_checks):
        yield Hanging("  ", Text.assemble(("Unverified answer, no file changed · ", "dim"), spent))
        return
    if listed := list(_lists(result)):
        yield Group(*listed)
    yield Group(_verdict(result), Hanging("  ", spent))


def _verdict(result: Result) -> RenderableType:
    label, colour, sentence = verdict_of(result)
    return Hanging("  ", Text.assemble((f" {label} ", f"bold reverse {colour}"), " ", (sentence, colour)))


def _table(checks: Sequence[CheckResult], title: str) -> RenderableType:
    grid = table(Column("Result", no_wrap=True), title, "Set by")
    for check in checks:
        grid.add_row(Text(*STATUSES[check.status]), Text(name_of(check)), Text(SOURCES[check.source], "dim"))
    return grid


def _attempts(attempts: Sequence[Attempt]) -> RenderableType:
    grid = table("Attempt", "Model", Column("Ended", no_wrap=True), "Used")
    for each in attempts:
        ended = Text("✓ chosen", "green") if each.chosen else Text(each.reason or "not begun", "dim")
        grid.add_row(Text(each.session_id), Text(each.model), ended, Text(show_usage(each.usage), "dim"))
    return grid


def _failures(checks: Sequence[CheckResult]) -> Iterator[RenderableType]:
    for check in (check for check in checks if check.unmet):
        colour = STATUSES[check.status][1]
        cause = f" ({check.error_class})".replace("_", " ") if check.error_class else ""
        yield Hanging("  ", Text.assemble(("Not met: ", colour), name_of(check), (cause, "dim")))
        if check.detail:
            yield excerpt(check.detail, colour, DETAIL_LINES)


def _lists(result: Result) -> Iterator[RenderableType]:
    if result.tests:
        yield Hanging("  Tests: ", words(tally_of(result.tests)), "dim")
    for title, names, more in lists_of(result):
        yield Hanging(f"  {title}: ", words(", ".join(names) + more), "dim")


def show_usage(usage: Usage) -> str:
    parts = [counted(usage.turns, "turn"), counted(usage.tool_calls, "tool call"), f"{rounded(usage.tokens)} tokens"]
    return " · ".join(parts if usage.cost is None else [*parts, dollars(usage.cost)])
