"""The figures of the deployment page. The model is scripted. It needs what `make test-cluster` does, and Linux.

python -m benchmarks.deployment
"""

import os
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish
from tests.cluster.kit import KEY, Cluster, ending, open_cluster
from tests.cluster.services import run_postgres, run_temporal
from tests.store.kit import add_sessions, until

SESSIONS, STEPS, ROUNDS, DISPATCHES = 100, 20, 3, 100


@quintet.tool(read_only=True)
async def look(n: int) -> str:
    """Give 1 KB of text."""
    return f"{n:>1000}"


def cpu_seconds(pid: int) -> float:
    """Of a process and of its children, alive or not."""
    ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
    children = [int(n) for task in Path(f"/proc/{pid}/task").iterdir() for n in (task / "children").read_text().split()]
    return ticks / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


async def timed(action: Callable[[], Awaitable[object]]) -> float:
    began = time.perf_counter()
    await action()
    return time.perf_counter() - began


async def turns(location: str, at_once: int, server: int) -> tuple[float, float, float]:
    """Per turn: the host's CPU, PostgreSQL's CPU, and wall time."""

    async def one() -> None:
        model = ScriptedModel([*(call("look", n=n) for n in range(STEPS)), finish()], record=False)
        session = await host.create_session(model=model, tools=[look], builtin_tools=False)
        assert (await session.run("Go.")).usage.turns == STEPS + 1

    async def several() -> None:
        for _ in range(SESSIONS // at_once):
            await one()

    def clocks() -> tuple[float, float, float]:
        return time.process_time(), cpu_seconds(server), time.perf_counter()

    async with quintet.open_host(location) as host:
        await one()
        before = clocks()
        async with trio.open_nursery() as nursery:
            for _ in range(at_once):
                nursery.start_soon(several)
        own, theirs, wall = ((b - a) / (SESSIONS * (STEPS + 1)) for a, b in zip(before, clocks(), strict=True))
    return own, theirs, wall


async def stores(locations: dict[str, str], server: int) -> None:
    for sessions in (SESSIONS, 1):
        rounds = [{name: await turns(at, sessions, server) for name, at in locations.items()} for _ in range(ROUNDS)]
        for name in locations:
            own, theirs, wall = map(statistics.median, zip(*(each[name] for each in rounds), strict=True))
            print(f"{name}, {sessions} at once: {1 / own:,.0f} turns per CPU-second of the host;", end=" ")
            print(f"a turn takes {theirs * 1e6:.0f} µs of PostgreSQL's CPU, and {wall * 1e3:.2f} ms of wall time")
    for name, location in locations.items():
        async with quintet.open_host(location) as host:
            await add_sessions(host.store, 100_000)
            for status in (None, "queued", "crashed"):
                waits = [await timed(lambda status=status: host.list_sessions(status=status)) for _ in range(5)]
                print(f"{name}, listing by status {status} among 100,000: {statistics.median(waits) * 1e3:.1f} ms")


async def workers(cluster: Cluster) -> None:
    (worker,) = await cluster.start_workers(1)

    async def one() -> float:
        session = await cluster.host.create_session(model=cluster.model, builtin_tools=False)
        submitted = time.time()
        await cluster.dispatch(ticket := await session.submit("[]"))
        assert (await ending(session, ticket)).reason == "completed"
        return (await first_event(session, 0, "run_started")).timestamp.timestamp() - submitted

    await one()
    before = cpu_seconds(worker.pid)
    waits = [await one() for _ in range(DISPATCHES)]
    print(f"From submit to run_started: {statistics.median(waits) * 1e3:.0f} ms.", end=" ")
    print(f"A one-turn run takes {(cpu_seconds(worker.pid) - before) / DISPATCHES * 1e3:.0f} ms of the worker's CPU")

    for how in ("terminate", "kill"):
        session, _ = await cluster.run(how, "touch begun; exec sleep 600")
        await until((cluster.folder / how / "begun").exists)
        (spare,), seq = await cluster.start_workers(1), (await session.info()).seq
        getattr(worker, how)()
        stopped, worker = time.time(), spare
        seconds = (await first_event(session, seq, "run_started")).timestamp.timestamp() - stopped
        print(f"After {how}, the run goes on elsewhere in {seconds:.1f} s")


async def first_event(session: quintet.Session, after: int, kind: str) -> quintet.Event:
    async with session.events(after, follow=True) as events:
        async for event in events:
            if event.type == kind:
                return event
    raise AssertionError(f"No {kind} came.")


async def main(folder: Path) -> None:
    os.environ |= {"TEST_KEY": KEY, "XDG_DATA_HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    with run_postgres(fsync=True) as postgres:
        with postgres.database() as name:
            await stores(
                {"SQLite": str(folder / "sessions.db"), "PostgreSQL": postgres.url(name)}, postgres.process.pid
            )
        with postgres.database() as name, run_temporal() as address:
            async with open_cluster(postgres.url(name), address, folder, "benchmark") as cluster:
                await workers(cluster)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trio.run(main, Path(scratch))
