"""One very long run: CPU per turn and the store's size as it goes, then the time to take it up again and to replay it.

python -m benchmarks.long_run [TURNS]

The model is scripted and in this process. Each turn reads a page of 1 KB, and every fifth also makes a call that may
write. The window is small, so the transcript is compacted again and again.
"""

import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish, say, together

from .script import read_page

WINDOW = 32_000
PARTS = 10


@quintet.tool
async def record(page: int) -> str:
    """Record that a page was read."""
    return "Recorded."


TOOLS = {"tools": [quintet.tool(read_only=True)(read_page), record], "builtin_tools": False}


def store_bytes(store: Path) -> int:
    """With what is still in the write-ahead log."""
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[
            0
        ]


async def run_long(store: Path, turns: int) -> None:
    """The host is closed under the run after its last turn, which leaves it suspended."""
    numbers, reached, part = count(), trio.Event(), max(turns // PARTS, 1)
    cpu = size = compactions = 0

    def note(event: quintet.Event) -> None:
        nonlocal compactions
        compactions += event.type == "compact_applied"

    async def reply(prompt: object) -> object:
        nonlocal cpu, size
        if (turn := next(numbers)) % part == 0:
            spent, grown = time.process_time() - cpu, store_bytes(store) - size
            size += grown
            if turn:
                print(f"{turn:6,} {spent / part * 1e6:12,.0f} {grown / part:15,.0f} {size / 1e6:9.1f} {compactions:12}")
            cpu = time.process_time()
        if turn == turns:
            reached.set()
            await trio.sleep_forever()
        return together(
            say("On it goes."), call("read_page", page=turn), *[call("record", page=turn)] * (turn % 5 == 0)
        )

    print(f"{'turn':>6} {'CPU µs/turn':>12} {'store bytes/turn':>15} {'store MB':>8} {'compactions':>12}")
    async with quintet.open_host(store) as host:
        host.observe(note)
        model = ScriptedModel(reply, context_window=WINDOW, record=False)
        session = await host.create_session(id="long", model=model, **TOOLS)
        await session.start("Read every page.", budget=quintet.Budget(max_turns=2 * turns))
        await reached.wait()


async def take_up(store: Path) -> None:
    async with quintet.open_host(store) as host:
        for name in ("recover, with its progress replayed", "resume after a stop"):
            began = time.process_time()
            session = await host.open_session("long", model=ScriptedModel([finish()], context_window=WINDOW), **TOOLS)
            result = await session.resume()
            assert result.reason == "completed", result.message
            print(f"{name}: {(time.process_time() - began) * 1e3:,.0f} ms of CPU")
        began = time.process_time()
        async with session.events() as events:
            replayed = sum([1 async for _ in events])
        print(f"replay of {replayed:,} events: {(time.process_time() - began) * 1e3:,.0f} ms of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(run_long, Path(folder, "store.db"), int(sys.argv[1]) if sys.argv[1:] else 2000)
        trio.run(take_up, Path(folder, "store.db"))
