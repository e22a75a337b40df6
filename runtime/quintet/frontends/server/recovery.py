"""Picking up the runs that a shutdown or a crash cut off: at the start, and then those of other servers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

import quintet

from .errors import log
from .launching import CUT_OFF, Launch
from .service import Service

# On PostgreSQL a dead server's runs look alive until its lease lapses, which takes about this long.
SWEEP_SECONDS = 15
# Runs that are picked up side by side, so that their commits share transactions.
AT_ONCE = 16


@asynccontextmanager
async def recovering(service: Service) -> AsyncIterator[None]:
    recovery = _Recovery(service)
    await recovery.sweep()
    theirs: Exception | None = None
    async with anyio.create_task_group() as group:
        group.start_soon(recovery.keep_sweeping)
        try:
            yield
        except Exception as error:
            theirs = error  # raised bare below, where the task group cannot wrap it
        group.cancel_scope.cancel()
    if theirs:
        raise theirs


class _Recovery:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._reported: set[str] = set()  # sessions that could not be picked up, and are tried again quietly

    async def keep_sweeping(self) -> None:
        while True:
            await anyio.sleep(SWEEP_SECONDS)
            with suppress(quintet.StoreError):  # the health route tells of that
                await self.sweep()

    async def sweep(self) -> None:
        found = [info for status in CUT_OFF for info in await self._service.find(status=status)]
        waiting = [info.id for info in found]
        self._reported.intersection_update(waiting)

        async def work() -> None:
            while waiting and not self._service.host.closed:
                with anyio.CancelScope(shield=True):  # a cancelled start would end the run as interrupted by its user
                    await self._pick_up(waiting.pop())

        async with anyio.create_task_group() as group:
            for _ in range(AT_ONCE):
                group.start_soon(work)

    async def _pick_up(self, session_id: str) -> None:
        service = self._service
        try:
            with suppress(quintet.SessionBusy, quintet.SessionNotFound):  # somebody else was quicker
                launch = Launch(kind="recover", options=service.asking(interactive=True))
                await service.check_workspace(opened := await service.open(session_id))
                if await service.launcher(opened.session, launch):
                    log.info("Picked up the run of session %s", session_id)
        except Exception as error:
            if session_id not in self._reported:
                self._reported.add(session_id)
                log.warning("The run of session %s cannot be picked up: %s", session_id, error)
