"""The worker. Every attempt at a run does the same: look at the store, and recover what is there."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from typing import Unpack

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from quintet import Host, QuintetError, Session, SessionBusy, SessionNotFound, SessionOptions, StoreError

from .workflow import DRIVE, INTERRUPT, QUEUE, WAITING, RunJob, RunWorkflow

HEARTBEAT_SECONDS = 2
# How often to look again at a session that another host still holds.
BUSY_SECONDS = 0.5
# Refusals in a row, over about half a minute, after which it is taken that no worker can drive the run.
MAX_REFUSALS = 8
# Ends a run that takes down every worker that touches it.
MAX_ATTEMPTS = 100
DELETED = "deleted"
log = logging.getLogger("quintet")


def make_worker(
    host: Host, client: Client, *, queue: str = QUEUE, max_runs: int = 32, **options: Unpack[SessionOptions]
) -> Worker:
    """A worker for a host from `quintet.aio`. It opens each session with `options`, such as custom tools.

    Shut it down first and then leave the host, which hands its runs on to other workers.
    """
    runs = _Runs(host, options)
    return Worker(
        client,
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[runs.drive, runs.interrupt],
        max_concurrent_activities=max_runs,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        max_cached_workflows=0,  # so that no workflow waits for the dead worker that had it cached
        disable_eager_activity_execution=True,  # so that runs spread over the workers
    )


class _Runs:
    def __init__(self, host: Host, options: SessionOptions) -> None:
        self._host, self._options = host, options

    @activity.defn(name=DRIVE)
    async def drive(self, job: RunJob) -> str:
        """Drive a run, and give its stop reason. If the activity is lost, the next attempt waits for the run."""
        details = activity.info().heartbeat_details
        refusals = [details[0] if details else 0]  # heartbeats carry the count to the next attempt
        with _reporting(job), suppress(SessionNotFound):
            async with _beating(refusals):
                session = await self._host.open_session(job.session_id, **self._options)
                while await _is_open(session, job):
                    try:
                        if reason := await _attempt(session, job, refusals):
                            return reason
                    except SessionBusy:
                        if await session.asks():
                            return WAITING
                        await asyncio.sleep(BUSY_SECONDS)
                return await _stored_reason(session, job.run_id, job.after)
        log.warning("The session %s was deleted, or is in another store than this worker's", job.session_id)
        return DELETED

    @activity.defn(name=INTERRUPT)
    async def interrupt(self, job: RunJob) -> None:
        with _reporting(job), suppress(SessionNotFound):
            session = await self._host.open_session(job.session_id)
            if await _is_open(session, job):
                await session.interrupt()


async def _attempt(session: Session, job: RunJob, refusals: list[int]) -> str | None:
    """The stop reason, if this host saw the run to its end, or WAITING once the run is parked."""
    if activity.info().attempt > MAX_ATTEMPTS:
        await session.give_up(job.run_id, f"The run was cut off on {MAX_ATTEMPTS} workers in turn.")
        return None
    try:
        run = await session.recover(run_id=job.run_id)
    except (SessionBusy, SessionNotFound, StoreError):
        raise
    except Exception as error:
        refusals[0] += 1
        if refusals[0] < MAX_REFUSALS:
            raise
        await session.give_up(job.run_id, f"No worker could drive the run. The last one said: {error}")
        return None
    if run is None:
        return None
    refusals[0] = 0
    while not run.done:
        if run.parked:
            return WAITING
        with suppress(TimeoutError):
            await asyncio.wait_for(run.result(), BUSY_SECONDS)
    await run.result()
    if await _is_open(session, job):
        raise StoreError("This worker lost the run before it could store the end.")
    return await _stored_reason(session, run.id, job.after)  # another worker may have ended it


async def _is_open(session: Session, job: RunJob) -> bool:
    ticket = (await session.info()).ticket
    return ticket is not None and ticket.run_id == job.run_id


async def _stored_reason(session: Session, run_id: str, after: int) -> str:
    reason = DELETED  # unless it is found, the session was deleted and made again under the same id
    async with session.events(after) as events:
        async for event in events:
            if event.type == "stop_reason_decided" and event.run_id == run_id:
                reason = str(event.payload.reason)
    return reason


@asynccontextmanager
async def _beating(details: list[int]) -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            activity.heartbeat(*details)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        activity.heartbeat(*details)


@contextmanager
def _reporting(job: RunJob) -> Iterator[None]:
    """Log an error here, and give Temporal only its kind, since its text may quote the task."""
    try:
        yield
    except Exception as error:
        trace = not isinstance(error, QuintetError)
        log.warning("Cannot drive the run %s of %s: %s", job.run_id, job.session_id, error, exc_info=trace)
        raise ApplicationError("The worker's log has the cause.", type=type(error).__name__) from None
