"""Guarding a background job. Its mounts were fixed when it started, and the user goes on working."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

import trio

from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit

from ...util.processes import LOOK_SECONDS, Finished, Processes


async def while_guarded(
    processes: Processes, to_guard: Callable[[], Iterable[Path]], run: Callable[[], Awaitable[Finished]]
) -> Finished | Exit:
    """Run a job until a file that must be guarded is added or replaced. Then the `Exit` says so."""

    def identities() -> set[tuple[Path, int]]:
        found = set()
        for path in to_guard():
            with suppress(OSError):
                found.add((path, path.lstat().st_ino))
        return found

    outcome: Finished | Exit = Exit(status=None)

    async def watch() -> None:
        nonlocal outcome
        while not (new := await processes.in_thread(identities) - before):  # noqa: ASYNC110
            await trio.sleep(LOOK_SECONDS)
        why = f"\n[Stopped, since {min(new)[0].name} is new and its sandbox cannot guard that. Start it again.]"
        outcome = Exit(status=None, output=why, error=ErrorClass.REFUSED)
        nursery.cancel_scope.cancel()

    before = await processes.in_thread(identities)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            outcome = await run()
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:  # it could not start
        raise group.exceptions[0] from None
    return outcome
