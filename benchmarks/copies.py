"""What a private copy of a large checkout costs, in the sandbox. The model is scripted.

python -m benchmarks.copies [FILES] [FOLDER]     FOLDER keeps the checkout for the next time
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish

from .snapshots import make_checkout

COPIES, PACKAGES, FILES_PER_PACKAGE = 6, 1000, 30
EDITED = "package0/module0/file0.py"


def install_packages(root: Path) -> None:
    for package in range(PACKAGES):
        (folder := root / f"node_modules/package{package}").mkdir(parents=True)
        for number in range(FILES_PER_PACKAGE):
            (folder / f"{number}.js").write_text("exports.answer = 42\n" * 200)


def own_bytes() -> int:
    """What the temporary folders hold, but for the base that all copies share."""
    tops = [top for top in Path(tempfile.gettempdir()).iterdir() if not (top / "origin").exists()]
    return sum(path.lstat().st_blocks * 512 for top in tops for path in top.rglob("*"))


async def one_copy(host: quintet.Host, root: Path) -> tuple[float, ...]:
    """Seconds until the copy is ready, which is when the run starts, and until it ends. Then its megabytes."""
    used, line = [], f"echo edited >> {EDITED} && cat node_modules/package1/1.js"
    script = [call("shell", command=line), lambda _: used.append(own_bytes()) or finish()]
    session = await host.create_session(model=ScriptedModel(script), workspace=root, sandbox="required")
    began = time.perf_counter()
    run = await session.start("Edit a file.", land=False, checks=[f"grep -q edited {EDITED}"])
    ready = time.perf_counter() - began
    if (result := await run.result()).changed_files != (EDITED,) or not result.verified_by:
        sys.exit(f"The run went wrong: {result}")
    return ready, time.perf_counter() - began, used[0] / 1e6


async def measure(root: Path, store: Path) -> None:
    async with quintet.open_host(store) as host:
        first, *later = [await one_copy(host, root) for _ in range(COPIES)]
    for label, figures in ("the first copy", first), ("later copies", map(statistics.median, zip(*later, strict=True))):
        print("{}: ready in {:.2f} s, verified in {:.2f} s, {:.2f} MB of its own".format(label, *figures))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        checkout = Path(sys.argv[2] if sys.argv[2:] else f"{scratch}/checkout")
        if not checkout.exists():
            make_checkout(checkout, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        if not (checkout / "node_modules").exists():
            install_packages(checkout)
        os.mkdir(temporary := f"{scratch}/copies")
        tempfile.tempdir = temporary
        trio.run(measure, checkout, Path(scratch, "store.db"))
