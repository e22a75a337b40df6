"""One host with many live coding sessions, and then the usual lines beside them: `SESSIONS CHECKOUT`.

Each of the crowd has a checkout of its own, has run a read, an edit and a search, and waits for the model.
"""

import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import trio

import quintet
from quintet.frontends.cli.process_tuning import prepare_for_serving, rare_full_collections

from ..job import Figures
from ..trial import ROOT
from . import namespace, project
from .agents import PROMPT
from .model import Model

PART = "django/utils"  # of the checkout, which each of the crowd gets
LINES = [
    project.Line("sed -n 1,40p text.py", "import"),
    project.Line(f"sed -i '1i {project.MARK}' text.py", ""),
    project.Line(f"grep -rn '{project.MARK}' .", "text.py:1:"),
]
STARTING = 8  # sessions at once


def trial(sessions: int, root: Path, home: Path) -> Figures:
    lines, figures, cpu = project.lines(root), {}, {}
    shutil.copytree(root / PART, home / "0")
    project.commit(home / "0")
    subprocess.run(["git", "gc", "-q"], cwd=home / "0", check=True)
    for number in range(1, sessions):
        subprocess.run(["cp", "-a", home / "0", home / str(number)], check=True)

    def crowd_asked(done: int) -> None:
        if done == len(LINES):
            host.stdin.write(b".")
            threading.Event().wait()

    def asked(done: int) -> None:
        if done == 0:
            figures["mb"] = namespace.megabytes("smaps_rollup", "Pss")
            figures["kernel_mb"] = _kernel_megabytes() - kernel
            figures["sandboxes"] = namespace.count("bwrap")
        if done in (3, len(lines)):
            cpu[done] = namespace.cpu_seconds()

    with Model(LINES, crowd_asked) as crowds, Model(lines, asked) as model:
        for server in (crowds, model):
            threading.Thread(target=server.serve_forever, daemon=True).start()
        words = [sys.executable, "-m", __spec__.name, str(sessions), root, home, crowds.url, model.url]
        kernel = _kernel_megabytes()
        host = subprocess.Popen(
            words, cwd=ROOT, env=namespace.variables(home / "home"), stdin=subprocess.PIPE, bufsize=0
        )
        if host.wait() or crowds.faults or model.faults or figures["sandboxes"] < sessions:
            sys.exit(f"status {host.returncode}, {figures}, {(crowds.faults + model.faults)[:1]}")
    return figures | {"later_turn_ms": 1000 * (cpu[len(lines)] - cpu[3]) / (len(lines) - 3)}


def _kernel_megabytes() -> float:
    """What the whole machine's kernel holds and cannot give back."""
    sizes = re.findall(r"(?m)^(?:SUnreclaim|KernelStack|PageTables|Percpu):\s+(\d+)", Path("/proc/meminfo").read_text())
    return sum(map(int, sizes)) / 1024


async def serve(sessions: int, root: str, home: Path, crowds_url: str, url: str) -> None:
    async def start(workspace: Path | str, url: str) -> quintet.Run:
        session = await host.create_session(workspace=workspace, model=quintet.Model("openai:scripted", base_url=url))
        return await session.start(PROMPT)

    prepare_for_serving()
    async with (
        quintet.open_host(home / "store.db", max_runs=sessions + 1) as host,
        trio.lowlevel.FdStream(0) as arrivals,
    ):
        with rare_full_collections(host):
            for number in range(sessions + STARTING):
                if number < sessions:
                    await start(home / str(number), crowds_url)
                if number >= STARTING:
                    await arrivals.receive_some(1)
            result = await (await start(root, url)).result()
            assert result.reason == "completed", result


if __name__ == "__main__":
    count, checkout, *hosts = sys.argv[1:]
    if hosts:
        trio.run(serve, int(count), checkout, Path(hosts[0]), *hosts[1:])
    else:
        namespace.start_loopback()
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        with tempfile.TemporaryDirectory(dir=project.HOME) as folder:
            print(json.dumps(trial(int(count), Path(checkout), Path(folder))))
