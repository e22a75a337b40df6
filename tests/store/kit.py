"""Steps to commit, scripted models that wait, and hosts in other processes."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import trio

from quintet import Event, Phase, User
from quintet_actors.events import Notice
from quintet_actors.ports import Step
from quintet_actors.state.checkpoint import Checkpoint, RunSpec

SETTINGS = b'{"model_name": "scripted", "metadata": {}}'
# Only a failing test waits so long.
PATIENCE = 60


def step(lease, *texts, last=False, restart=False, status="running"):
    """One event and one message for each text, and a checkpoint whose answer is the last."""
    events = tuple(
        Event(
            type="notice",
            seq=seq,
            session_id=lease.session_id,
            run_id="r",
            turn=0,
            phase=Phase.PLAN,
            timestamp=datetime.now(UTC),
            payload=Notice(message=text),
        )
        for seq, text in enumerate(texts, lease.seq + 1)
    )
    checkpoint = Checkpoint(run_id="r", terms=RunSpec(), answer=texts[-1] if texts else "")
    messages = tuple(User(text=text) for text in texts)
    return Step(events=events, messages=messages, restart=restart, checkpoint=checkpoint, status=status, last=last)


async def leased(store, session_id="s"):
    await store.create(session_id, None, SETTINGS)
    return await store.acquire(session_id)


async def commit(store, lease, *texts, **options):
    await store.commit(lease, step(lease, *texts, **options))


async def stored(store, session_id="s", after=0):
    """The texts of its events, after checking that their seqs have no gap."""
    events = []
    while page := await store.events(session_id, events[-1].seq if events else after):
        events += page
    assert [event.seq for event in events] == list(range(after + 1, after + len(events) + 1))
    return [event.payload.message for event in events]


async def sql(store, statement, *values):
    def run(connection):
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else None

    return await store.writer.call(run)


async def add_sessions(store, count):
    """Sessions s1, s2 and so on, seven to a timestamp, in 50 workspaces."""
    numbers = f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    row = "'s' || n, 0, n / 7, '/w' || (n % 50), '', 'new', NULL, 0, 0, 0, NULL, ?, NULL, ?"
    await sql(store, f"{numbers} INSERT INTO sessions SELECT {row} FROM numbers", b"", b"")
    await sql(store, f"{numbers} INSERT INTO settings SELECT 's' || n, ? FROM numbers", SETTINGS)
    await sql(store, "ANALYZE sessions")


async def until(condition, patience=PATIENCE):
    """Wait for a function, sync or async, to give something."""
    with trio.fail_after(patience):
        while True:
            value = condition()
            if value := (await value if hasattr(value, "__await__") else value):
                return value
            await trio.sleep(0.02)


async def has_status(session, status):
    return (await session.info()).status == status


async def hang(prompt):
    await trio.sleep_forever()


def gated(gate, reply):
    async def wait(prompt):
        await gate.wait()
        return reply

    return wait


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@asynccontextmanager
async def other_process(location, body):
    """Run the lines of `body` in a process of their own, with `host` open. It is killed on leaving."""
    program = "\n".join(
        [
            "import os, signal, sys, trio, quintet",
            "from quintet.testing import *",
            "from tests.store.kit import *",
            "async def main():",
            "    async with quintet.open_host(sys.argv[1]) as host:",
            *(f"        {line}" for line in body),
            "trio.run(main)",
        ]
    )
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    process = await trio.lowlevel.open_process(
        [sys.executable, "-c", program, location], stdout=subprocess.PIPE, cwd=root
    )
    try:
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()
