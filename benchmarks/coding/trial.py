"""One agent's run of the lines: `AGENT CHECKOUT [COMMAND TO RUN IT UNDER]`."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from ..job import Figures
from ..trial import TRIAL_SECONDS
from . import namespace, project
from .agents import AGENTS
from .model import Model


def trial(agent: str, root: Path, under: list[str]) -> Figures:
    lines, cpu, wall, peaks = project.lines(root), {}, {}, []

    def asked(done: int) -> None:
        wall[done] = time.monotonic()
        if done in (0, 3, len(lines)):
            cpu[done] = namespace.cpu_seconds()
            peaks.append(namespace.megabytes("status", "VmHWM"))

    with Model(lines, asked) as model, tempfile.TemporaryDirectory(dir=project.HOME) as home:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        words, env = AGENTS[agent](model.url, Path(home))
        with tempfile.TemporaryFile() as said:
            streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
            env, began = namespace.variables(Path(home)) | env, time.monotonic()
            ended = subprocess.run([*under, *words], cwd=root, env=env, timeout=TRIAL_SECONDS, **streams)
            marked = sum(path.read_text().startswith(project.MARK) for path in project.edited(root))
            if ended.returncode or model.faults or len(lines) not in cpu or marked != project.ROUNDS:
                said.seek(0)
                end = said.read()[-2000:].decode(errors="replace")
                sys.exit(f"{agent}: status {ended.returncode}, {marked} edits, {model.faults[:1]}\n{end}")
        return {
            "turn_ms": 1000 * (cpu[len(lines)] - cpu[0]) / len(lines),
            "later_turn_ms": 1000 * (cpu[len(lines)] - cpu[3]) / (len(lines) - 3),
            "first_request_seconds": wall[0] - began,
            "first_request_cpu_seconds": cpu[0],
            "first_command_seconds": wall[1] - wall[0],
            "whole_cpu_seconds": namespace.cpu_seconds(),
            "peak_mb": max(peaks),
        }


if __name__ == "__main__":
    namespace.start_loopback()
    print(json.dumps(trial(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])))
