"""Markdown for editors. What tools, files and commands say is quoted, so that it stays text."""

import re
from collections.abc import Iterator, Sequence

from quintet import CheckResult, Plan, Result, StopReason

from ..shared.sanitize import exact, readable
from ..shared.wording import (
    LIMIT_FLAGS,
    SOURCES,
    STATUSES,
    heading_of,
    lists_of,
    name_of,
    tally_of,
    verdict_of,
    worth_showing,
)

_MARKUP = re.compile(r"[][<>`*\\&~$]|\b_|_\b")
_FENCE = re.compile(r"^ {0,3}(`{3,}+(?!.*`)|~{3,})(.*)", re.MULTILINE)


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, max(map(len, re.findall("`+", text)), default=0) + 1)


def fenced(text: str, language: str = "") -> str:
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}"


def closing_fence(markdown: str) -> str:
    """What ends the code block that this text leaves open, if it does."""
    opened = ""
    for fence, rest in _FENCE.findall(markdown):
        if not opened:
            opened = fence
        elif fence.startswith(opened) and not rest.strip():
            opened = ""
    return opened and f"\n{opened}"


def literal(text: str) -> str:
    """One line, in a code span if anything in it could be read as markup."""
    line = exact(text).replace("\n", "\\n")
    if not _MARKUP.search(line):
        return line
    ticks, pad = _ticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{pad}{line}{pad}{ticks}"


def show_plan(plan: Plan) -> str:
    steps = [f"{number}. {literal(step)}" for number, step in enumerate(plan.steps, 1)]
    constraints = [f"- Constraint: {literal(each)}" for each in plan.constraints]
    checks = [f"- Check: {literal(str(each))}" for each in plan.verify] or ["- It names no check of its own."]
    return "\n".join([f"**Goal:** {literal(plan.goal)}", "", *steps, "", *constraints, *checks])


def show_checks(checks: Sequence[CheckResult], title: str = "Check") -> Iterator[str]:
    """Paragraphs: a table, then what each unmet check has to say."""
    if shown := worth_showing(checks):
        rows = [(STATUSES[each.status][0], literal(name_of(each)), SOURCES[each.source]) for each in shown]
        table = [("Result", title, "Set by"), ("---",) * 3, *rows]
        yield "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in table)
    for check in shown:
        if check.unmet and check.detail:
            yield f"Not met: {literal(name_of(check))}\n{fenced(readable(check.detail))}"


def show_result(result: Result) -> str:
    """A result's report, without the answer. The verdict is last, so that no words of the model follow it."""
    parts = [
        *show_checks(result.checks, heading_of(result)),
        *([f"Tests: {tally_of(result.tests)}"] if result.tests else []),
        *(f"{title}: {', '.join(map(literal, names))}{more}" for title, names, more in lists_of(result)),
    ]
    if result.reason is StopReason.COMPLETED and not parts:
        return "*Unverified answer; no file changed.*"
    label, _, sentence = verdict_of(result)
    if flag := LIMIT_FLAGS.get(result.reason):
        sentence += f" Send another prompt to go on, or raise {flag} in the agent's command."
    return "\n\n".join(["---", *parts, f"**{label}** {literal(sentence)}".rstrip()])
