"""The results as one SVG: a panel of bars for each workload that has peers, and a line for each of the others.

It has its own background, so that it reads on any page, and follows the reader's light or dark theme.
"""

from collections.abc import Iterator, Sequence
from html import escape

from .results import Race, Results, number
from .workloads import BARE, QUINTET, RATE

MARGIN, PANEL_WIDTH, GAP, HEAD, ROW = 24, 420, 32, 64, 20
LABEL_WIDTH, BAR_WIDTH = 112, 256
WIDTH = 2 * (MARGIN + PANEL_WIDTH) + GAP
_STYLE = """
svg { --page: #fff; --ink: #1f2328; --faint: #59636e; --ours: #0969da; --peer: #9aa4af; --rule: #d1d9e0 }
@media (prefers-color-scheme: dark) {
  svg { --page: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --ours: #4493f8; --peer: #5c6672; --rule: #3d444d }
}
text { font: 12px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink) }
.title { font-size: 13px; font-weight: 600 } .faint { fill: var(--faint) } .strong { font-weight: 600 }
.page { fill: var(--page); stroke: var(--rule) } .range { stroke: var(--ink) }
.ours { fill: var(--ours) } .peer { fill: var(--peer) } .bare { fill: none; stroke: var(--peer) }
"""


def draw(results: Results) -> str:
    panels = [race for race in results.races if len(race.trials) > 1]
    height = HEAD + ROW * (max((len(race.trials) for race in panels), default=0) + 1)
    parts = []
    for place, race in enumerate(panels):
        parts.append(_placed(place % 2, MARGIN + place // 2 * height, _panel(race)))
    y = MARGIN + (len(panels) + 1) // 2 * height
    alone = [race for race in results.races if len(race.trials) == 1]
    for place, race in enumerate(alone):
        parts.append(_placed(place % 2, y + place // 2 * (HEAD + ROW), _figure(race)))
    y += (len(alone) + 1) // 2 * (HEAD + ROW)
    notes = "Bars are medians; lines, ranges. Quintet always saves every step; the peers, only where a title says so."
    parts += [_text(MARGIN, y, notes, "faint"), _text(MARGIN, y + 18, f"{results.machine}; {results.date}", "faint")]
    return _document(y + 18 + MARGIN, parts)


def _document(height: int, parts: Sequence[str]) -> str:
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size}><title>Quintet beside its peers</title>'
    page = f'<rect class="page" x="0.5" y="0.5" width="{WIDTH - 1}" height="{height - 1}" rx="8"/>'
    return "\n".join([opening, f"<style>{_STYLE}</style>", page, *parts, "</svg>\n"])


def _placed(column: int, y: int, parts: Iterator[str]) -> str:
    return "\n".join([f'<g transform="translate({MARGIN + column * (PANEL_WIDTH + GAP)} {y})">', *parts, "</g>"])


def _heading(race: Race, second_line: str) -> Iterator[str]:
    better = "more" if race.workload.unit == RATE else "less"
    yield _text(0, 12, race.workload.heading, "title")
    yield _text(0, 30, f"{second_line}; {better} is better", "faint")
    yield _text(0, 47, " ".join(race.verdicts()), "faint")


def _figure(race: Race) -> Iterator[str]:
    [name] = race.trials
    return _heading(race, f"{name}: {number(race.median(name))} {race.workload.unit}")


def _panel(race: Race) -> Iterator[str]:
    yield from _heading(race, race.workload.unit)
    scale = BAR_WIDTH / max(max(race.values(name)) for name in race.trials)
    for place, name in enumerate(race.ranking()):
        y, median = HEAD - 4 + place * ROW, race.median(name)
        low, high = (LABEL_WIDTH + pick(race.values(name)) * scale for pick in (min, max))
        kind = "ours" if name.startswith(QUINTET.name) else "bare" if name == BARE.name else "peer"
        weight = "strong" if kind == "ours" else ""
        yield _text(0, y + 11, "bare httpx2 loop" if kind == "bare" else name, weight)
        yield f'<rect class="{kind}" x="{LABEL_WIDTH}" y="{y}" width="{median * scale:.1f}" height="14" rx="2"/>'
        yield f'<path class="range" d="M{low:.1f} {y + 7}H{high:.1f}"/>'
        yield _text(high + 6, y + 11, number(median), weight)


def _text(x: float, y: float, text: str, kind: str) -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{kind}">{escape(text)}</text>'
