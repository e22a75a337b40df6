"""One contestant on one workload, once, with all its figures: for tuning and profiling."""

import argparse
import os
import shlex
import sys

from .trial import CACHE, Void, run_trial
from .workloads import EVERYONE, WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.one", description=__doc__)
    parser.add_argument("contestant", choices=[each.name for each in EVERYONE])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--scale", type=float, default=1, help="multiply the workload's size")
    parser.add_argument("--profile", type=os.path.abspath, help="write cProfile's data for the timed part here")
    parser.add_argument("--under", type=shlex.split, default=(), help="a command to run the contestant's Python under")
    given = parser.parse_args()
    workload = WORKLOADS[given.workload].scaled(given.scale)
    contestant = next((each for each in workload.contestants if each.name == given.contestant), None)
    if contestant is None:
        parser.error(f"{given.contestant} does not take part in {workload.name}")
    try:
        figures = run_trial(contestant, workload, CACHE / "bench", under=given.under, profile=given.profile)
    except Void as void:
        sys.exit(f"The trial is void: {void}.")
    print(f"{workload.heading}: {figures.pop('value'):,.5g} {workload.unit}")
    print(", ".join(f"{name} {value:.6g}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
