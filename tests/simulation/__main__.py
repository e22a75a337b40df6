"""Simulate many seeds, or replay one.

python -m tests.simulation [--seeds 10000] [--first 0]
python -m tests.simulation --sweep SEED                    every mishap at every moment of that session
python -m tests.simulation --replay SEED [KIND:AT ...]     print its events, with these mishaps or the seed's own
"""

import argparse
import sys
from collections import Counter

from quintet_actors.errors import describe
from tests.simulation.simulation import CLOCKS, Mishap, Simulation, mishaps_of, sweep


def mishap(text):
    kind, _, at = text.partition(":")
    if kind not in CLOCKS:
        raise argparse.ArgumentTypeError(f"a mishap is one of: {', '.join(CLOCKS)}")
    return Mishap(kind, int(at))


def replay(seed, mishaps):
    simulation = Simulation(seed, mishaps or mishaps_of(seed))
    try:
        simulation.run()
    finally:
        print(*(line.decode() for line in simulation.trace), sep="\n")


def run_all(simulations):
    tally, reasons = Counter(sessions=0, failures=0), Counter()
    for simulation in simulations:
        try:
            simulation.run()
        except Exception as error:
            tally["failures"] += 1
            print(simulation.replay, f"  # {describe(error)}", flush=True)
        tally.update(sessions=1, runs=len(simulation.processes), steps=simulation.clocks["step"])
        tally.update(events=len(simulation.log), writes=len(simulation.writes))
        reasons.update("killed" if each.dead else each.result.reason for each in simulation.processes if each.result)
    for counts in (tally.items(), reasons.most_common()):
        print(", ".join(f"{number:,} {name}" for name, number in counts))
    return tally["failures"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--sweep", type=int, metavar="SEED")
    parser.add_argument("--replay", type=int, metavar="SEED")
    parser.add_argument("mishaps", nargs="*", type=mishap, metavar="KIND:AT")
    options = parser.parse_args()
    if options.replay is not None:
        return replay(options.replay, options.mishaps)
    if options.sweep is not None:
        return run_all(each for kind in CLOCKS for each in sweep(options.sweep, kind))
    return run_all(Simulation(seed, mishaps_of(seed)) for seed in range(options.first, options.first + options.seeds))


if __name__ == "__main__":
    sys.exit(bool(main()))
