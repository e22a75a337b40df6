"""What a coding turn costs in Quintet, pi, mini-swe-agent and Codex. See docs/benchmarks.md."""

import argparse
import shlex

from . import project
from .agents import AGENTS
from .namespace import run_apart


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.coding", description=__doc__)
    parser.add_argument("--agent", choices=AGENTS, default="Quintet")
    parser.add_argument("--files", type=int, default=0, help="add files to the checkout until it has this many")
    parser.add_argument("--under", default="", help="run the agent under this command, such as a profiler")
    options = parser.parse_args()
    root = project.checkout(options.files)
    figures = run_apart("benchmarks.coding.trial", options.agent, str(root), *shlex.split(options.under))
    print({name: round(value, 2) for name, value in figures.items()})


main()
