"""What snapshots and undo cost on a clean git checkout of made-up files.

python -m benchmarks.snapshots [FILES] [FOLDER]     FOLDER keeps the checkout for the next time
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio

from quintet.files.snapshots import undoing
from quintet.files.snapshots.journal import Author
from quintet.files.workspace import WorkspaceFiles
from quintet.files.workspaces import Workspaces

ROUNDS, TURNS, UNDONE = 3, 300, 2000
FILES_PER_FOLDER, FILE_BYTES = 20, 13_000
IGNORED = ["*.pyc", "*.log", "build/", "dist/", "/.venv", "node_modules/", "*.egg-info/", "!keep.log", "docs/_build"]

figures: dict[str, list[tuple[float, float]]] = defaultdict(list)


def make_checkout(root: Path, files: int) -> None:
    draw = random.Random(0)
    for n in range(files):
        folder = root / f"package{n // 2000}" / f"module{n // FILES_PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{n}.py").write_text(draw.randbytes(FILE_BYTES // 2).hex("\n", 40))
    (root / ".gitignore").write_text("\n".join(IGNORED))
    time.sleep(1)  # so that git finds no file as new as its index
    packed = "-c core.bigFileThreshold=1 -c pack.compression=0"  # as after a clone
    for command in ("init -q", f"{packed} add .", "-c gc.auto=0 -c user.name=b -c user.email=b@b.org commit -qm all"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)


def cpu_seconds() -> float:
    """Of this process and its children, living or not. It needs Linux."""
    lists = Path("/proc/self/task").glob("*/children")
    living = [Path(f"/proc/{pid}/stat").read_text() for each in lists for pid in each.read_text().split()]
    ticks = sum(int(field) for status in living for field in status.rpartition(") ")[2].split()[11:15])
    return time.process_time() + sum(os.times()[2:4]) + ticks / os.sysconf("SC_CLK_TCK")


@contextmanager
def timed(label: str, times: int = 1) -> Iterator[None]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    yield
    figures[label].append((1000 * (cpu_seconds() - cpu) / times, 1000 * (time.perf_counter() - wall) / times))


def stored_bytes(folder: Path) -> int:
    """Hard links to git's files take no room."""
    return sum(file.stat().st_size for file in folder.rglob("*") if file.stat().st_nlink == 1)


def append_to(paths: list[Path]) -> None:
    for path in paths:
        with path.open("a") as file:
            file.write("\n")


async def turns(files: WorkspaceFiles, baseline: str, edited: list[Path]) -> None:
    for _ in range(TURNS):
        await files.snapshot(baseline, acting=True, quick=True)
        append_to(edited)
        await files.snapshot(baseline, acting=False, quick=True)


async def measure(root: Path, paths: list[Path], data_dir: Path) -> None:
    async with Workspaces(data_dir).open(root) as files:
        files.author = Author("session", "run")
        await files.lock(None)
        with timed("the first write's wait"):
            baseline = await files.snapshot(None, acting=True, quick=True)
        print(f"stored: {stored_bytes(data_dir) / 1e6:.1f} MB")
        with timed("both looks of a turn that changes nothing", TURNS):
            await turns(files, baseline, [])
        with timed("both looks of a turn that edits a file", TURNS):
            await turns(files, baseline, paths[:1])
        await files.snapshot(baseline, acting=True)
        with timed("a walk, as for a verdict"):
            await files.snapshot(baseline)
        append_to(paths)
        await files.snapshot(baseline, acting=False)
        await files.end_run(baseline, ())
        with timed(f"undo, for each of {len(paths)} files", len(paths)):
            await files.take_back(undoing.undo, undoing.Selection("session", 0), False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        checkout = Path(sys.argv[2] if sys.argv[2:] else f"{scratch}/checkout")
        if not checkout.exists():
            make_checkout(checkout, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        for _ in range(ROUNDS):
            time.sleep(1)
            subprocess.run(["git", "update-index", "--refresh"], cwd=checkout, check=True)  # fails if undo did
            trio.run(measure, checkout, sorted(checkout.glob("*/*/*.py"))[:UNDONE], Path(scratch, "data"))
            shutil.rmtree(Path(scratch, "data"))
    for label, rounds in figures.items():
        cpu, wall = map(statistics.median, zip(*rounds, strict=True))
        print(f"{label}: {cpu:.2f} ms of CPU, {wall:.2f} ms in all")
