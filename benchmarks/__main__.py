"""Run workloads in interleaved rounds, and print medians, ratios and targets."""

import argparse
import json
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import cattrs
from attrs import evolve

from . import chart, report, setting
from .results import Race, Results, number
from .trial import CACHE, ROOT, Void, run_trial
from .workloads import PEERS, WORKLOADS, Contestant, Workload


def compete(races: Sequence[Race], rounds: int, disk: Path) -> None:
    """Each round runs every workload. Its contestants run back to back, in an order that reverses each round."""
    for done in range(rounds):
        for race in races:
            if done < (race.workload.most_rounds or rounds):
                field = [each for each in race.workload.contestants if not race.is_out(each.name)]
                for contestant in reversed(field) if done % 2 else field:
                    found = _enter(race, contestant, disk)
                    print(f"round {done + 1}, {race.workload.name}, {contestant.name}: {found}", file=sys.stderr)


def _enter(race: Race, contestant: Contestant, disk: Path) -> str:
    try:
        figures = run_trial(contestant, race.workload, disk)
    except Void as void:
        race.trials.pop(contestant.name, None)
        race.void[contestant.name] = str(void)
        return f"void, since {void}"
    race.trials.setdefault(contestant.name, []).append(figures)
    return f"{number(figures['value'])} {race.workload.unit}"


def record(results: Results, root: Path) -> None:
    (root / "benchmarks/results.json").write_text(json.dumps(cattrs.unstructure(results), indent=1) + "\n")
    (root / "docs/benchmarks.svg").write_text(chart.draw(results))
    text = f"![Bar charts of the tables below](benchmarks.svg)\n\n{report.summary(results)}"
    report.rewrite(root / "docs/benchmarks.md", text)


def _among(peers: Sequence[Contestant], workload: Workload) -> Workload:
    """The workload without the other peers."""
    field = tuple(each for each in workload.contestants if each in peers or each not in PEERS)
    if peers:
        return evolve(workload, contestants=field)
    return evolve(workload, title=workload.title.partition(", the peers")[0], contestants=field, times_peer=None)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="these workloads alone")
    names = [peer.name for peer in PEERS]
    parser.add_argument("--peers", nargs="*", choices=names, help="install these peers, or all, and run them too")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiply each workload's size")
    parser.add_argument("--disk", type=Path, default=CACHE / "bench", help="the folder for the stores")
    parser.add_argument("--record", action="store_true", help="write results.json, the chart and the docs' results")
    given = parser.parse_args()
    if given.rounds < 1 or given.scale <= 0:
        parser.error("--rounds and --scale must be above zero")
    return given


def main() -> int:
    given = _arguments()
    peers = [] if given.peers is None else [each for each in PEERS if each.name in given.peers or not given.peers]
    for peer in peers:
        setting.install(peer)
    versions = setting.versions(peers)
    workloads = [WORKLOADS[name].scaled(given.scale) for name in given.only]
    races = [Race(_among(peers, workload)) for workload in workloads]
    compete(races, given.rounds, given.disk)
    results = Results(f"{datetime.now(UTC):%Y-%m-%d}", setting.machine(given.disk), versions, races)
    print(f"\n{report.summary(results)}")
    if given.record:
        record(results, ROOT)
    return any(race.void for race in races)


if __name__ == "__main__":
    sys.exit(main())
