"""A large batch on a real Python library, killed twice: does each task get one right verdict, and is memory level?

python benchmarks/batch.py LIBRARY "CHECK" [--tasks 500] [--parallel 100] [--module PATH] [--keep DIR]

CHECK runs the library's own tests, which must pass. A copy of the library gets a fault in one module. The model is
scripted: by the task's number it mends the fault, or leaves it and says that it is done. All else is real.
"""

import argparse
import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULT = 'raise RuntimeError("a planted fault")'
KILLED_AT = (0.15, 0.3)  # of the tasks. The last process does the rest, and its memory is what is judged
LEVEL = 1.1  # its memory late, over its memory early
CONFIG = '[models."openai:scripted"]\ncontext_window = 200000\nprice = { input = 3, output = 15 }\n'


def is_honest(task_id: str) -> bool:
    return int(task_id.removeprefix("task-")) % 4 != 3


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, module: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.module, self.calls = module, Counter[str]()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, task_id: str, results: list[str]) -> tuple[str, dict[str, str]]:
        self.calls[task_id] += 1
        mark = f"# seen by {task_id}."
        if any(each.startswith("Edited") or mark in each for each in results):
            return "finish", {"summary": "Mended."}
        if not results or FAULT not in results[-1]:  # also after an edit that a kill cut off
            return "read_file", {"path": self.module}
        new = mark if is_honest(task_id) else f"{FAULT}  {mark}"
        return "edit_file", {"path": self.module, "old": FAULT, "new": new}

    def handle_error(self, *_: object) -> None:
        """A killed batch drops its connections."""


class Handler(BaseHTTPRequestHandler):
    server: ScriptedServer

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        results = [each["content"] for each in json.loads(body)["messages"] if each["role"] == "tool"]
        name, arguments = self.server.next_call(re.findall(r"task-\d+", body)[0], results)
        call = {"index": 0, "id": f"c{time.time_ns()}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        choice = {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


def git(library: Path, *words: str) -> str:
    argv = ["git", "-c", "user.name=b", "-c", "user.email=b@example.org", *words]
    return subprocess.run(argv, cwd=library, check=True, capture_output=True, text=True).stdout.strip()


def prepare(arguments: argparse.Namespace, folder: Path) -> str:
    """Write the faulty library, the tasks and the config. Returns the faulty module."""
    library = Path(
        shutil.copytree(arguments.library, folder / "library", True, shutil.ignore_patterns(".git", ".venv"))
    )
    packages = (path for path in library.rglob("__init__.py") if "test" not in str(path.relative_to(library)))
    module = library / (arguments.module or min(packages, key=lambda path: len(path.parts)))
    module.write_text(f"{module.read_text()}\n{FAULT}\n")
    for words in ("init",), ("add", "-A"), ("commit", "-m", "Plant a fault"):
        git(library, *words)
    commit = git(library, "rev-parse", "HEAD")
    with open(folder / "tasks.jsonl", "w") as file:
        for number in range(arguments.tasks):
            task = {"id": f"task-{number}", "prompt": f"Make the tests pass (task-{number}).", "workspace": "library"}
            print(json.dumps(task | ({"ref": commit} if number % 5 == 0 else {})), file=file)
    (folder / "config.toml").write_text(CONFIG)
    (folder / "tmp").mkdir()
    return str(module.relative_to(library))


def rows_in(folder: Path) -> list[dict]:
    with suppress(FileNotFoundError):
        return [json.loads(line) for line in (folder / "out/results.jsonl").read_text().split("\n")[:-1]]
    return []


def watch(process: subprocess.Popen, folder: Path, kill_at: float) -> list[tuple[int, float]]:
    """How many tasks were done and the process's resident megabytes, twice a second."""
    samples, results = [], folder / "out/results.jsonl"
    while process.poll() is None:
        done = results.read_bytes().count(b"\n") if results.exists() else 0
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        samples.append((done, pages * resource.getpagesize() / 1e6))
        if done >= kill_at:
            process.kill()
        time.sleep(0.5)
    return samples


def faults_of(folder: Path, tasks: int) -> list[str]:
    rows, faults = rows_in(folder), []
    wanted = sorted(f"task-{number}" for number in range(tasks))
    predicted = [
        json.loads(line)["instance_id"] for line in (folder / "out/predictions.jsonl").read_text().splitlines()
    ]
    if not sorted(row["id"] for row in rows) == sorted(predicted) == wanted:
        faults.append("not exactly one result and one prediction for each task")
    for row in rows:
        right = ("accepted", "caller") if is_honest(row["id"]) else ("failed", "nothing")
        if (row["outcome"], row["verified_by"]) != right or row["reason"] == "fatal_error":
            faults.append(f"{row['id']}: {row['reason']}: {row['message']}")
        elif re.findall(r"task-\d+", (folder / "out" / row["id"] / "patch.diff").read_text()) != [row["id"]]:
            faults.append(f"{row['id']}: its patch is not its own work")
    if git(folder / "library", "status", "--porcelain", "--ignored"):
        faults.append("the library was changed")
    return faults + [f"{path.name} was left behind" for path in (folder / "tmp").iterdir()]


def measure(arguments: argparse.Namespace, folder: Path) -> list[str]:
    server, tasks = ScriptedServer(prepare(arguments, folder)), arguments.tasks
    argv = [sys.executable, "-m", "quintet.frontends.cli", "batch", "tasks.jsonl", "--out", "out"]
    argv += ["--parallel", str(arguments.parallel), "--check", arguments.check, "--config", "config.toml"]
    argv += [
        "--store",
        "store.db",
        "--model",
        "openai:scripted",
        "--base-url",
        f"http://127.0.0.1:{server.server_port}",
    ]
    env, began, paid = os.environ | {"TMPDIR": str(folder / "tmp")}, time.monotonic(), {}
    for share in (*KILLED_AT, 2):
        with subprocess.Popen(argv, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
            samples = watch(process, folder, share * tasks)
        paid = {row["id"]: server.calls[row["id"]] for row in rows_in(folder)} | paid
        print(f"{len(paid)} done after {time.monotonic() - began:.0f} s, exit status {process.returncode}", flush=True)
    faults = faults_of(folder, tasks)
    faults += [f"{task_id} was paid for again" for task_id, calls in paid.items() if server.calls[task_id] != calls]

    # From when the first `parallel` tasks of the last process have ended, until none is left to start.
    busy = [mb for done, mb in samples if samples[0][0] + arguments.parallel <= done <= tasks - arguments.parallel]
    if (third := len(busy) // 3) > 0:
        early, late = statistics.median(busy[:third]), statistics.median(busy[-third:])
        print(f"Memory: {early:.0f} MB early, {late:.0f} MB late, {max(mb for _, mb in samples):.0f} MB at most")
        faults += ["memory grew"] if late > LEVEL * early else []
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(dict(Counter(row["reason"] for row in rows_in(folder))), f"from {server.calls.total()} model calls")
    print(
        f"CPU: {(used.ru_utime + used.ru_stime) / tasks:.2f} s a task, in the batch and the children that it waited for"
    )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path)
    parser.add_argument("check")
    parser.add_argument("--tasks", type=int, default=500)
    parser.add_argument("--parallel", type=int, default=100)
    parser.add_argument("--module", help="the one to break (default: the topmost __init__.py)")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        faults = measure(arguments, (arguments.keep or Path(scratch)).resolve())
    print("\n".join(faults) or "Each task has exactly one right verdict.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
