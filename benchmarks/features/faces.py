"""Doing one job through each interface."""

import os
import resource
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx2
import msgspec

from ..trial import ROOT, Void
from .embedded import PAGE, Cost, Job, cpu_seconds
from .model import NAME

FACES = {"trio": "Trio", "asyncio": "asyncio", "http": "HTTP", "cli": "Command line"}
JOB_SECONDS = 300
Face = Callable[[Job], Cost]


@contextmanager
def open_face(name: str, url: str, home: Path) -> Iterator[Face]:
    """Each but the command line is one process for all its jobs. None sees the user's config or keys."""
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    if name == "cli":
        yield partial(_command_line, url, env)
        return
    argv, pipe = [sys.executable, "-m", "benchmarks.features.embedded", name, url], subprocess.PIPE
    with subprocess.Popen(argv, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True) as child:
        try:
            yield partial(_over_http if name == "http" else _embedded, child)
        finally:
            child.kill()


def _tell(child: subprocess.Popen[str], *lines: str) -> str:
    print(*lines, sep="\n", file=child.stdin, flush=True)
    if not (reply := child.stdout.readline()):
        raise Void("its process ended")
    return reply


def _embedded(child: subprocess.Popen[str], job: Job) -> Cost:
    return msgspec.json.decode(_tell(child, msgspec.json.encode(job).decode()), type=Cost)


def _over_http(child: subprocess.Popen[str], job: Job) -> Cost:
    """The wall time is the client's. The CPU time and the stall are the server's."""
    token = secrets.token_hex()
    headers = {"Authorization": f"Bearer {token}"}
    with httpx2.Client(headers=headers, timeout=JOB_SECONDS, trust_env=False, verify=False) as http:
        http.base_url = f"http://127.0.0.1:{int(_tell(child, msgspec.json.encode(job).decode(), token))}/v1/"
        began = time.time()
        output = _requests(http, job)
        wall = time.time() - began
    cost = msgspec.json.decode(_tell(child, "stop"), type=Cost)
    return Cost(began, wall, cost.cpu, cost.stall, output)


def _requests(http: httpx2.Client, job: Job) -> str:
    def ask(method: str, path: str, **more: object) -> httpx2.Response:
        if (response := http.request(method, path, **more)).is_error:
            raise Void(response.text)
        return response

    if job.action == "list":
        search, after = {"search": job.search} if job.search else {}, {}
        for left in range(job.limit, 0, -PAGE):
            page = ask("GET", "sessions", params={"limit": min(left, PAGE), **search, **after}).json()
            after = {"after": page["next"]}
        return page["sessions"][-1]["id"]
    path, seq = f"sessions/{job.session or ask('POST', 'sessions', json={}).json()['id']}", 0
    if job.action in ("diff", "export"):
        return ask("GET", f"{path}/{job.action}").text
    if job.action in ("undo", "redo"):
        return ask("POST", f"{path}/{job.action}").text
    if job.action == "fork":
        return ask("GET", f"sessions/{ask('POST', f'{path}/fork', json={}).json()['id']}/messages").text
    if job.action != "replay":
        terms = {"prompt": job.prompt, "checks": job.checks or None, "budget": {"context_window": job.window}}
        terms |= job.options
        seq = ask("POST", f"{path}/{'runs' if job.action == 'run' else 'resume'}", json=terms).json()["after"]
    with http.stream("GET", f"{path}/events", params={"after": seq, "follow": False}) as stream:
        for data in (line.removeprefix("data: ") for line in stream.iter_lines(None) if line.startswith("data: ")):
            if job.ask and (event := msgspec.json.decode(data))["type"] == "permission_requested":
                ask("POST", f"{path}/answer", json={"request_id": event["payload"]["request_id"], "allow": True})
    result = msgspec.json.decode(data)["payload"]
    return result["answer" if result["outcome"] == "accepted" else "message"]


def _command_line(url: str, env: dict[str, str], job: Job) -> Cost:
    """The whole process, from its start, with its output for people going to a pipe."""
    argv = [Path(sys.executable).with_name("quintet"), *_arguments(job, url), "--store", job.store]
    argv += ["--config", job.config] if job.config else []
    began, cpu = time.time(), cpu_seconds(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        argv, cwd=job.workspace, env=env, input="", capture_output=True, text=True, timeout=JOB_SECONDS, check=False
    )
    if done.returncode:
        raise Void(f"it exited with status {done.returncode}: {done.stderr or done.stdout[-500:]}")
    return Cost(began, time.time() - began, cpu_seconds(resource.RUSAGE_CHILDREN) - cpu, None, done.stdout)


def _arguments(job: Job, url: str) -> list[str]:
    terms = ["--model", NAME, "--base-url", url, "--sandbox", job.sandbox, "--allow", "shell(*)"]
    terms += [f"--check={check}" for check in job.checks] + [f"--context-window={job.window}"] * bool(job.window)
    terms += [f"--{name}" if value is True else f"--{name}={value}" for name, value in job.options.items()]
    terms += [*(f"--ask={rule}" for rule in job.ask), "--yes"] if job.ask else []
    return {
        "batch": ["batch", job.tasks, f"--out={job.tasks}.out", "-C", job.workspace, *terms],
        "patch": ["diff", job.session],
        "run": ["run", job.prompt, *terms, *[f"--session={job.session}"] * bool(job.session)],
        "resume": ["resume", job.session, job.prompt, *terms],
        "replay": ["show", job.session],
        "list": ["sessions", f"--limit={job.limit}"],
    }.get(job.action, [job.action, job.session])
