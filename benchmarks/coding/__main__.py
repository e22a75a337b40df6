"""What a coding turn costs in Quintet, pi, mini-swe-agent and Codex. See docs/benchmarks.md."""

import argparse
import json
import shlex
from datetime import date
from functools import partial
from pathlib import Path
from statistics import median

from ..job import Figures
from ..results import number
from ..setting import machine, versions
from . import agents, project
from .namespace import run_apart

RECORD = Path(__file__).with_name("results.json")
LARGE = 100_000


def trial(agent: str, files: int = 0, under: str = "") -> Figures:
    return run_apart("benchmarks.coding.trial", agent, str(project.checkout(files)), *shlex.split(under))


def crowd(sessions: int) -> Figures:
    return run_apart("benchmarks.coding.crowd", str(sessions), str(project.checkout()))


def show(name: str, trials: list[Figures]) -> None:
    print(
        f"{name}:", ", ".join(f"{key} {number(median(each[key] for each in trials))}" for key in trials[0]), flush=True
    )


def side_by_side(rounds: int) -> None:
    """The order reverses from round to round."""
    found = {"Quintet": versions([])["quintet"]} | agents.install()
    entries = {name: partial(trial, name) for name in agents.AGENTS}
    entries[f"Quintet, {LARGE:,} files"] = partial(trial, "Quintet", LARGE)
    trials: dict[str, list[Figures]] = {name: [] for name in entries}
    for turn in range(rounds):
        for name in list(entries)[:: (-1) ** turn]:
            trials[name].append(entries[name]())
    for name, each in trials.items():
        show(name, each)
    record = {"date": str(date.today()), "machine": machine(project.HOME), "versions": found, "trials": trials}
    RECORD.write_text(json.dumps(record, indent=1) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coding", description=__doc__)
    parser.add_argument("--record", action="store_true", help="run the agents side by side, and rewrite results.json")
    parser.add_argument("--rounds", type=int, default=3, help="for --record")
    parser.add_argument("--agent", choices=agents.AGENTS, default="Quintet")
    parser.add_argument("--files", type=int, default=0, help="add files to the checkout until it has this many")
    parser.add_argument("--under", default="", help="run the agent under this command, such as a profiler")
    parser.add_argument("--beside", type=int, metavar="N", help="run Quintet in a host with N other live sessions")
    options = parser.parse_args()
    if options.record:
        side_by_side(options.rounds)
    elif options.beside is not None:
        show("Quintet", [crowd(options.beside)])
    else:
        if options.agent != "Quintet":
            agents.install()
        show(options.agent, [trial(options.agent, options.files, options.under)])


main()
