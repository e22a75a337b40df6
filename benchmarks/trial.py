"""One contestant on one workload, in a new process, against a new server."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from .job import Figures, Job
from .server import Tally
from .workloads import INTERRUPT, MEMORY, RATE, START, Contestant, Workload

ROOT = Path(__file__).parent.parent
CACHE = ROOT / ".cache"  # beside the code, since the temporary folder may be in memory
TRIAL_SECONDS = 300
SPARE_FILES = 1000  # besides one socket a session
_NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


class Void(Exception):
    """The trial does not count, for this reason."""


def python_of(contestant: Contestant) -> Path:
    return CACHE / "peers" / contestant.name / "bin/python" if contestant.packages else Path(sys.executable)


def run_trial(
    contestant: Contestant, workload: Workload, disk: Path, *, under: Sequence[str] = (), profile: str | None = None
) -> Figures:
    """Its figures, with the one in the workload's unit as `value`."""
    if workload.unit == MEMORY and sys.platform != "linux":
        raise Void("memory is measured only on Linux")
    _allow_files(workload.sessions + SPARE_FILES)
    disk.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=disk.absolute()) as folder, _start_server(workload) as server:
        assert server.stdout
        url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        sizes = workload.sessions, workload.steps, workload.latency
        job = Job(url, folder, *sizes, workload.saving, time.monotonic(), profile)
        try:
            figures = _compete(contestant, job, under)
        finally:
            tally = msgspec.json.decode(server.communicate(timeout=TRIAL_SECONDS)[0], type=Tally)
    verify(workload, tally)
    served = {"server_turns": tally.turns, "server_cpu_seconds": tally.cpu_seconds}
    return {"value": _value(workload, figures)} | figures | served


def verify(workload: Workload, tally: Tally) -> None:
    """Raise Void unless the server saw the work that the workload asks for."""
    if tally.fault:
        raise Void(tally.fault)
    if workload.unit in (MEMORY, INTERRUPT) and tally.most_live < workload.sessions:
        raise Void(f"only {tally.most_live} of {workload.sessions} sessions were live at once")
    if workload.served and workload.unit != INTERRUPT and tally.turns != workload.turns:
        raise Void(f"the server saw {tally.turns} turns, not {workload.turns}")


def _value(workload: Workload, figures: Figures) -> float:
    if workload.unit == RATE:
        return workload.turns / figures["cpu_seconds"]
    if workload.unit == MEMORY:
        return figures["grown_kb"] / workload.sessions
    return figures["ready_seconds" if workload.unit == START else "p99_ms"]


def _start_server(workload: Workload) -> subprocess.Popen[bytes]:
    gather = workload.sessions if workload.unit == MEMORY else 0
    options = [f"--pace={workload.pace}", f"--latency={workload.latency}", f"--gather={gather}"]
    command = [sys.executable, "-m", "benchmarks.server", *options]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _compete(contestant: Contestant, job: Job, under: Sequence[str]) -> Figures:
    command = [*under, str(python_of(contestant)), "-m", "benchmarks.job", contestant.module, json.dumps(job._asdict())]
    # Nothing else is passed on, so no key, proxy or tracing set-up of the user's can reach a contestant.
    environment = {"PATH": os.environ["PATH"], "HOME": job.folder, "OPENAI_BASE_URL": job.url} | _NO_TELEMETRY
    try:
        subprocess.run(command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, timeout=TRIAL_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise Void(f"it took over {TRIAL_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        raise Void(f"it exited with status {error.returncode}") from None
    return msgspec.json.decode(Path(job.folder, "figures.json").read_bytes(), type=Figures)


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))
    except ValueError:
        raise Void(f"it needs {count} open files, and the hard limit is {hard}") from None
