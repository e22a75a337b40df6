"""The results as Markdown tables, which are padded so that they also read well in a terminal."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from .results import Race, Results, number
from .workloads import BARE, QUINTET

BEGIN, END = "<!-- results: written by the suite -->\n", "<!-- end of results -->\n"


def summary(results: Results) -> str:
    """Each contestant's figure, with its spread and Quintet's lead, under each workload's targets."""
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    setting = f"Measured on {results.date}, on {results.machine}.\n\nVersions: {versions}.\n"
    return "\n".join([setting, *map(_section, results.races)])


def rewrite(page: Path, text: str, marker: str = BEGIN) -> None:
    before, begin, rest = page.read_text().partition(marker)
    _, end, after = rest.partition(END)
    if not end:
        raise ValueError(f"{page} lacks the markers between which the results go.")
    page.write_text(f"{before}{begin}\n{text}\n{end}{after}")


def _section(race: Race) -> str:
    rows = [_row(race, name) for name in race.ranking()]
    rows += [[name, f"void: {reason}", "", "", "", ""] for name, reason in race.void.items()]
    figures = table(["Contestant", race.workload.unit, "Range", "Rounds", "Wall seconds", "Quintet's lead"], rows)
    remarks = " ".join(race.verdicts()) + _load(race)
    return f"### {race.workload.heading}\n\n{figures}\n{remarks}".rstrip() + "\n"


def _row(race: Race, name: str) -> list[str]:
    values, lead = race.values(name), race.lead(QUINTET.name, name)
    label = f"{name} (best peer)" if name == race.best_peer() else "bare httpx2 loop" if name == BARE.name else name
    spread = f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else ""
    shown = f"{lead:.2f}x" if lead and name != QUINTET.name else ""
    wall = median(trial.get("wall_seconds", 0) for trial in race.trials[name])
    return [label, number(race.median(name)), spread, str(len(values)), number(wall) if wall else "", shown]


def _load(race: Race) -> str:
    """What else there is to know of an interrupt trial."""
    trial = race.trials.get(QUINTET.name, [{}])[0]
    if "p50_ms" not in trial:
        return ""
    return (
        f" The median was {number(trial['p50_ms'])} ms and the worst {number(trial['worst_ms'])} ms. The process used"
        f" {trial['cpu_seconds'] / trial['wall_seconds']:.0%} of a core and grew by {trial['grown_kb'] / 1024:,.0f} MB."
    )


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in (head, rule, *rows))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in padded)
