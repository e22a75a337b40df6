"""A batch's report: one HTML file with no script, which loads nothing. Everything here blocks."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from urllib.parse import quote

from quintet_actors.acceptance.kinds import check_label
from quintet_actors.state.result import Outcome, Result
from quintet_actors.text import listed

from ..util.labels import COLOURS, dollars, duration, label_of
from .output import PATCH, REPORT, SETUP_LOG, TRAJECTORY, OutputFolder
from .progress import TaskResult

# The page shows this much of each patch, and of all together. Each task's folder has the whole.
PATCH_BYTES, ALL_PATCH_BYTES = 20_000, 10_000_000
TEXT_CHARS = 2000
_TEST_LISTS = ("fixed", "broken", "added", "changed", "still_failing", "flaky")
_LINE_CLASSES = {"+": "added", "-": "removed", "@": "dim"}
_CLASSES = {label: f"v{number}" for number, label in enumerate(COLOURS)}


def write_report(folder: OutputFolder, waiting: int) -> None:
    """Write report.html. `waiting` is the number of tasks that have no result yet."""
    rows = sorted(folder.rows(), key=lambda row: (-list(COLOURS).index(label_of(row.result)), row.id))
    folder.replace(REPORT, (part.encode(errors="replace") for part in _page(folder, rows, waiting)))


def _page(folder: OutputFolder, rows: Sequence[TaskResult], waiting: int) -> Iterator[str]:
    title = escape(f"Quintet batch: {folder.path.name}")
    yield '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    yield "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    yield f"<title>{title}</title><style>{files(__package__).joinpath('report.css').read_text()}</style>"
    yield f'<h1>{title}</h1><p class="dim">{escape(", ".join(sorted({row.model for row in rows})))}</p>'
    yield from _figures(rows, waiting)
    if rows:
        yield from ('<div class="charts">', *_verdict_chart(rows), *_cost_chart(rows), "</div>")
    yield '<h2>Tasks</h2><div class="row dim"><span>Task</span><span>Verdict</span>'
    yield "<span>Turns</span><span>Tokens</span><span>Cost</span><span>Time</span></div>"
    room = min(PATCH_BYTES, ALL_PATCH_BYTES // max(len(rows), 1))
    for row in rows:
        yield from _task(folder, row, room)
    yield "</html>\n"


def _total(rows: Sequence[TaskResult]) -> float | None:
    costs = [row.result.usage.cost for row in rows if row.result.usage.cost is not None]
    return sum(costs) if costs else None


def _figures(rows: Sequence[TaskResult], waiting: int) -> Iterator[str]:
    accepted, cost = sum(row.result.outcome is Outcome.ACCEPTED for row in rows), _total(rows)
    figures = {
        "accepted": f"{accepted:,} of {len(rows):,}",
        "not run yet": waiting and f"{waiting:,}",
        "in all": cost is not None and dollars(cost),
        "for each accepted task": cost and accepted and dollars(cost / accepted),
        "tokens": f"{sum(row.result.usage.tokens for row in rows):,}",
    }
    yield '<div class="figures">'
    yield from (f"<p><b>{figure}</b>{name}</p>" for name, figure in figures.items() if figure)
    yield "</div>"


def _verdict_chart(rows: Sequence[TaskResult]) -> Iterator[str]:
    counts = Counter(label_of(row.result) for row in rows)
    yield f'<section><h2>Verdicts</h2><svg viewBox="0 0 480 {30 * len(counts)}" role="img" aria-label="Verdicts">'
    for number, label in enumerate(filter(counts.get, COLOURS)):
        y, width = 30 * number, max(210 * counts[label] / max(counts.values()), 1)
        cost = _total([row for row in rows if label_of(row.result) == label])
        words = f"{counts[label]:,}" + ("" if cost is None else f" · {dollars(cost)}")
        yield f'<text y="{y + 17}">{label}</text>'
        yield f'<rect class="{_CLASSES[label]}" x="145" y="{y + 2}" width="{width:.1f}" height="20" rx="2"/>'
        yield f'<text x="{width + 152:.1f}" y="{y + 17}">{words}</text>'
    yield "</svg></section>"


def _cost_chart(rows: Sequence[TaskResult]) -> Iterator[str]:
    """A bar for each task, the dearest first. Without prices it shows tokens."""
    priced = _total(rows) is not None
    what, spell = ("Cost", dollars) if priced else ("Tokens", "{:,.0f}".format)
    bars = [((row.result.usage.cost or 0) if priced else row.result.usage.tokens, row) for row in rows]
    bars.sort(key=lambda bar: -bar[0])
    most, step = bars[0][0] or 1, min(410 / len(bars), 40)
    yield f'<section><h2>{what} of each task</h2><svg viewBox="0 0 480 170" role="img" aria-label="{what}">'
    for y, part in (10, 1), (85, 0.5), (160, 0):
        yield f'<path d="M68 {y}H480"/><text x="62" y="{y + 4}" text-anchor="end">{spell(most * part)}</text>'
    for number, (value, row) in enumerate(bars):
        label, height = label_of(row.result), math.ceil(150 * value / most)
        box = f'x="{70 + number * step:.2f}" y="{160 - height}" width="{step * (0.8 if step > 3 else 1):.2f}"'
        hint = escape(f"{row.id}: {label}, {spell(value)}")
        yield f'<rect class="{_CLASSES[label]}" {box} height="{height}"><title>{hint}</title></rect>'
    yield "</svg></section>"


def _task(folder: OutputFolder, row: TaskResult, room: int) -> Iterator[str]:
    label, usage = label_of(row.result), row.result.usage
    yield f'<details><summary class="row"><span>{escape(row.id)}</span><span class="{_CLASSES[label]}">{label}</span>'
    cells = (usage.turns, f"{usage.tokens:,}", "" if usage.cost is None else dollars(usage.cost), duration(row.seconds))
    yield from (*(f"<span>{cell}</span>" for cell in cells), "</summary><dl>")
    yield from (f"<dt>{name}<dd>{escape(text[:TEXT_CHARS])}" for name, text in _facts(row.result) if text)
    kept = [name for name in (PATCH, TRAJECTORY, SETUP_LOG) if (folder.path / row.id / name).exists()]
    links = (f'<a href="./{quote(row.id)}/{name}">{name}</a>' for name in kept)
    yield f"<dt>Files<dd>{' · '.join(links)}</dl>"
    if patch := folder.patch_of(row.id, room + 1):
        yield "<pre>"
        for line in patch[:room].decode(errors="replace").split("\n"):
            kind = _LINE_CLASSES.get(line[:1])
            yield f'<span class="{kind}">{escape(line)}</span>\n' if kind else f"{escape(line)}\n"
        yield f"… The rest is in {PATCH}.</pre>" if len(patch) > room else "</pre>"
    yield "</details>\n"


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    yield "Reason", f"{result.reason}: {result.message}"
    yield "The model said", result.answer
    for check in result.checks:
        if check.unmet:
            yield "Unmet", f"{check_label(check.kind, check.target)}\n{check.detail[-TEXT_CHARS // 2 :]}"
    for name in _TEST_LISTS:
        yield f"Tests {name.replace('_', ' ')}", listed(getattr(result.tests, name, ()))
    yield "Changed", listed(result.changed_files)
    yield "Session", result.session_id if result.run_id else ""
