"""The one thread that writes. Whatever has queued up goes into one transaction, so many runs share each fsync."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import outcome
import trio

from quintet_actors.errors import QuintetError, StoreError

from .database import Database, SqlConnection, Unreachable, in_one_line

T = TypeVar("T")
WriteGroup = Callable[[SqlConnection, Sequence[Any]], Sequence[Any]]

# Bounds how long the first in a transaction waits for the last.
MAX_GROUP = 128
# Items in one statement. The statement for each size stays prepared, and twice as many would take 2 MB more.
MAX_ROWS = 64


class _QueuedWrite:
    __slots__ = ("item", "result", "task", "write")
    result: outcome.Outcome[Any]

    def __init__(self, write: WriteGroup, item: Any) -> None:
        self.write, self.item, self.task = write, item, trio.lowlevel.current_task()


class Writer:
    def __init__(self, database: Database) -> None:
        self._database, self._token = database, trio.lowlevel.current_trio_token()
        self._queue: SimpleQueue[_QueuedWrite | None] = SimpleQueue()  # bounded by the tasks that wait on it
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="quintet-store", daemon=True)
        self._thread.start()

    def check_open(self) -> None:
        if self._closed:
            raise StoreError("The host is closed. Use it only inside `async with open_host()`.")

    async def submit(self, write: WriteGroup, item: Any) -> Any:
        """Have `write` store an item, with the others queued for it, and give its result. This cannot be cancelled."""
        self.check_open()
        self._queue.put(_QueuedWrite(write, item))
        return await trio.lowlevel.wait_task_rescheduled(_refuse_cancel)

    async def call(self, change: Callable[[SqlConnection], T]) -> T:
        result: T = await self.submit(_call_each, change)
        return result

    async def close(self) -> None:
        self._closed = True
        self._queue.put(None)
        await trio.to_thread.run_sync(self._thread.join)

    def _serve(self) -> None:
        while job := self._queue.get():
            jobs = [job]
            while len(jobs) < MAX_GROUP and not self._queue.empty() and (job := self._queue.get()):
                jobs.append(job)
            self._transact(jobs)
            with suppress(trio.RunFinishedError):
                self._token.run_sync_soon(_wake, jobs)
            if job is None:
                return

    def _transact(self, jobs: list[_QueuedWrite]) -> None:
        try:
            self._database.write(partial(_write_all, jobs))
        except Exception as error:
            for job in jobs:
                if len(jobs) == 1 or isinstance(error, Unreachable):
                    job.result = outcome.Error(explain(self._database, error))
                else:  # one session's fault must not fail the others
                    self._transact([job])


def _write_all(jobs: list[_QueuedWrite], connection: SqlConnection) -> None:
    groups: dict[WriteGroup, list[_QueuedWrite]] = {}
    for job in jobs:
        groups.setdefault(job.write, []).append(job)
    for write, group in groups.items():
        for start in range(0, len(group), MAX_ROWS):
            rows = group[start : start + MAX_ROWS]
            for job, result in zip(rows, write(connection, [job.item for job in rows]), strict=True):
                job.result = outcome.Error(result) if isinstance(result, QuintetError) else outcome.Value(result)


def explain(database: Database, error: Exception) -> Exception:
    if not isinstance(error, database.errors):
        return error
    return StoreError(f"The store {database.name} failed: {in_one_line(error)}")


def _call_each(connection: SqlConnection, changes: Sequence[Callable[[SqlConnection], Any]]) -> list[Any]:
    """Make each change. One that refuses, with a QuintetError, does so before it writes anything."""
    results = []
    for change in changes:
        try:
            results.append(change(connection))
        except QuintetError as error:
            results.append(error)
    return results


def _refuse_cancel(_: object) -> trio.lowlevel.Abort:
    return trio.lowlevel.Abort.FAILED


def _wake(jobs: list[_QueuedWrite]) -> None:
    for job in jobs:
        trio.lowlevel.reschedule(job.task, job.result)
