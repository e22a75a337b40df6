"""Time each feature through each interface, at a usual size and at ten times it. The model is scripted."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from .. import report, setting
from ..trial import ROOT, Void
from .cases import Case, warm_up
from .embedded import Cost
from .faces import FACES, Face, open_face
from .model import Model, open_model
from .rows import ROWS, Row
from .stage import PYTHON, Stage, tree

BEGIN = "<!-- features: written by the suite -->\n"


def trial(model: Model, face: Face, case: Case) -> Cost:
    """Void unless the whole script was played, and the case's marks of finished work are there."""
    model.load(case.script, for_each=case.for_each)
    cost = face(case.job)
    if model.replies or case.shown not in cost.output:
        raise Void(f"it ended with {cost.output[-500:]!r}")
    if case.sent not in model.last_results() or not case.holds():
        raise Void(f"the work was not done. The last results end in {model.last_results()[-500:]!r}")
    return cost


def _timed(model: Model, face: Face, row: Row, case: Case) -> Cost:
    if row.rehearsed:
        trial(model, face, case)
    cost = trial(model, face, case)
    if row.until_asked:
        cost.wall = model.first_asked - cost.began
    return cost


def measure(stage: Stage, rows: Sequence[Row], names: Sequence[str]) -> Iterator[list[str]]:
    """The lines of the table."""
    with ExitStack() as stack:
        model = stack.enter_context(open_model())
        faces = {name: stack.enter_context(open_face(name, model.url, stage.folder / "home")) for name in names}
        for face in faces.values():
            trial(model, face, warm_up(stage))
        for row, size in ((each, each.size * factor) for each in rows for factor in each.factors):
            costs = (
                _timed(model, face, row, row.case(stage, size)) if name in row.faces else None
                for name, face in faces.items()
            )
            yield [row.title.format(size), *map(_cell, costs)]


def _cell(cost: Cost | None) -> str:
    figures = (cost.wall, cost.cpu, cost.stall) if cost else ()
    return " / ".join(f"{seconds * 1000:,.0f}" for seconds in figures if seconds is not None)


def record(page: Path, stage: Stage, lines: Sequence[Sequence[str]]) -> None:
    files = [path for path in Path(tree(stage, 100).workspace).glob("[!.]*/**/*") if path.is_file()]
    size = f"{len(files):,} files and {sum(path.stat().st_size for path in files) / 1e6:,.0f} MB"
    where = f"Measured on {time.strftime('%Y-%m-%d')}, on {setting.machine(stage.folder)}. The tree has {size}."
    report.rewrite(page, f"{where}\n\n{report.table(['Feature', *FACES.values()], lines)}", BEGIN)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--through", nargs="+", choices=FACES, default=FACES)
    parser.add_argument("--tree", type=Path, help="a source tree to copy (default: this Python's own modules)")
    parser.add_argument("--record", action="store_true", help="rewrite the table in docs/benchmarks.md")
    given = parser.parse_args()
    if given.record and (given.only is not ROWS or given.through is not FACES):
        parser.error("--record takes every row and every interface")
    if given.tree and not given.tree.is_dir():
        parser.error(f"{given.tree} is not a folder")
    print(f"{'ms of wall / CPU / longest stall':<52}", *(f"{FACES[name]:>22}" for name in given.through))
    with tempfile.TemporaryDirectory() as folder:
        stage, lines = Stage(Path(folder).resolve(), (given.tree.resolve(),) if given.tree else PYTHON), []
        try:
            for title, *cells in measure(stage, [ROWS[name] for name in given.only], given.through):
                print(f"{title:<52}", *(f"{cell:>22}" for cell in cells), flush=True)
                lines.append([title, *cells])
        except Void as void:
            sys.exit(f"The next row is void: {void}.")
        if given.record:
            record(ROOT / "docs/benchmarks.md", stage, lines)


if __name__ == "__main__":
    main()
