"""What snapshots cost beside `git status`, and how long they keep the event loop waiting.

python benchmarks/snapshots.py [FILES] [FOLDER]     FOLDER keeps the made-up repository for the next time
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

import trio

from quintet.files.workspaces import Workspaces

ROUNDS = 11
FILES_PER_FOLDER = 20
IGNORED = ["*.pyc", "*.log", "build/", "dist/", "/.venv", "node_modules/", "*.egg-info/", "!keep.log", "docs/_build"]


def make_repository(root: Path, files: int) -> None:
    draw = random.Random(0)
    for n in range(files):
        folder = root / f"package{n // 2000}" / f"module{n // FILES_PER_FOLDER}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{n}.py").write_text("".join(f"value_{k} = {draw.random()}\n" for k in range(64)))
    (root / ".gitignore").write_text("\n".join(IGNORED))
    time.sleep(1)  # so that git finds no file as new as its index
    for command in ("init -q", "add .", "-c gc.auto=0 -c user.name=b -c user.email=b@example.org commit -qm all"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)


async def timed(job: Callable[..., Awaitable[object]], *arguments: object) -> float:
    began = time.perf_counter()
    await job(*arguments)
    return 1000 * (time.perf_counter() - began)


async def watch_loop(delays: list[float]) -> None:
    while True:
        delays.append(await timed(trio.sleep, 0.01) - 10)


async def measure(root: Path, workspaces: Workspaces) -> None:
    for label in ("first baseline", "a later run's baseline"):
        async with workspaces.open(root) as folder:
            print(f"{label}: {await timed(folder.snapshot, None):.1f} ms")
    async with workspaces.open(root) as folder:
        baseline, ours, gits, edits = await folder.snapshot(None), [], [], []
        for n in range(ROUNDS):
            gits.append(await timed(partial(trio.run_process, ["git", "status"], cwd=root, capture_stdout=True)))
            ours.append(await timed(folder.snapshot, baseline))
            await trio.Path(root, "edited").write_text(str(n))
            edits.append(await timed(folder.snapshot, baseline))
            await trio.Path(root, "edited").unlink()
            await folder.snapshot(baseline)
    for label, times in (("git status", gits), ("unchanged", ours), ("after an edit", edits)):
        print(f"{label}: {statistics.median(times):.1f} ms")
    print(f"unchanged / git status: {statistics.median(a / b for a, b in zip(ours, gits, strict=True)):.2f}")


async def main(root: Path, data_dir: Path) -> None:
    delays = [0.0]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(watch_loop, delays)
        await measure(root, Workspaces(data_dir))
        nursery.cancel_scope.cancel()
    print(f"longest delay of the event loop: {max(delays):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        repository = Path(sys.argv[2] if sys.argv[2:] else f"{scratch}/repository")
        if not repository.exists():
            make_repository(repository, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        trio.run(main, repository, Path(scratch, "data"))
