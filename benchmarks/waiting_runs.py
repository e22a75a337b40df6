"""Many runs wait on an approval in a small host, which is killed. Another process finishes them all.

    python -m benchmarks.waiting_runs [RUNS]

The model is scripted, in the same process. The store is a SQLite file.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish

MAX_RUNS = 100
paid = Counter()


@quintet.tool
async def refund(cents: int, context: quintet.ToolContext) -> str:
    """Refund a customer."""
    paid[context.session_id] += 1
    return "Refunded."


MODEL = ScriptedModel(lambda prompt: finish() if len(prompt.messages) > 1 else call("refund", cents=5), record=False)
OPTIONS = quintet.SessionOptions(model=MODEL, tools=[refund], rules=quintet.Rules(ask=["tool(refund)"]))


def report(what):
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    now, peak = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    held = f"{threading.active_count()} threads, {len(os.listdir('/proc/self/fd'))} descriptors"
    print(f"{what}: {now:.0f} MB (peak {peak:.0f}), {held}, {time.process_time():.1f} s of CPU", flush=True)


async def settled(host, backlog=0):
    while host.active_runs + host.queued_runs > backlog:  # noqa: ASYNC110
        await trio.sleep(0.01)


async def begin(store, runs):
    async with quintet.open_host(store, max_runs=MAX_RUNS) as host:
        for number in range(1, runs + 1):
            await (await host.create_session(id=f"s{number}", **OPTIONS)).start("Refund me.", interactive=True)
            await settled(host, 2 * MAX_RUNS)
            if number in (runs // 10, runs // 2, runs):
                await settled(host)
                report(f"{host.parked_runs:,} wait")
        os.kill(os.getpid(), signal.SIGKILL)


async def finish_all(store, runs):
    async with quintet.open_host(store, max_runs=MAX_RUNS) as host:
        waiting = []
        for number in range(1, runs + 1):
            waiting.append(await (await host.open_session(f"s{number}", **OPTIONS)).recover(interactive=True))
            await settled(host, 2 * MAX_RUNS)
        await settled(host)
        report(f"{host.parked_runs:,} wait again after the restart")
        for run in waiting:
            await run.answer(*run.asks, quintet.Allow())
        reasons = Counter([str((await run.result()).reason) for run in waiting])
        report(f"{dict(reasons)}, {len(paid):,} refunds, at most {max(paid.values())} each")
        if reasons != {"completed": runs} or paid.total() != runs:
            sys.exit("Not every run finished with one refund.")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        trio.run(begin, sys.argv[2], int(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder:
        runs, store = sys.argv[1] if sys.argv[1:] else "10000", f"{folder}/sessions.db"
        subprocess.run([sys.executable, "-m", __spec__.name, runs, store], check=False)
        trio.run(finish_all, store, int(runs))
