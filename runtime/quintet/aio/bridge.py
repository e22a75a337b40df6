"""Calls both ways between an asyncio loop and one Trio thread, with contextvars and cancellation carried across."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Generic, TypeVar

import outcome
import trio

from quintet_actors.errors import StoreError

T = TypeVar("T")

# How long cancelled work on the loop, or a call that outlives the host, may take to end. Then it is left behind.
GRACE_SECONDS = 5
# A loop tells nobody that it has closed, so the thread looks this often.
WATCH_SECONDS = 0.25
log = logging.getLogger("quintet")


class _CallQueue:
    """Runs calls in order on another thread. Waking a thread is dear, so one wake-up serves all that have gathered."""

    def __init__(self, schedule: Callable[[Callable[[], None]], object]) -> None:
        self._schedule, self._calls, self._awake = schedule, deque[Callable[[], object]](), False

    def post(self, call: Callable[[], object]) -> None:
        """Queue a call and wake the other side. The call is dropped if that side has ended."""
        self.add(call)
        self.flush()

    def add(self, call: Callable[[], object]) -> None:
        """Queue a call for the next `flush`."""
        self._calls.append(call)

    def flush(self) -> None:
        if self._calls and not self._awake:
            self._wake()

    def _wake(self) -> None:
        self._awake = True
        with suppress(RuntimeError):
            self._schedule(self._drain)

    def _drain(self) -> None:
        self._awake = False
        try:
            for _ in range(len(self._calls)):
                self._calls.popleft()()
        except BaseException:  # Ctrl-C lands anywhere, and the loop runs on to clean up
            self._wake()
            raise


class _FlushEachTick(trio.abc.Instrument):
    """Wakes the loop once for all that Trio's tasks posted in a tick. Woken for each call, it would interrupt them."""

    def __init__(self, queue: _CallQueue) -> None:
        self._queue = queue

    def before_io_wait(self, timeout: float) -> None:
        self._queue.flush()


class _Pending(asyncio.Event, Generic[T]):
    """What the loop waits for. It is set without a result if Trio ended before it got to the call."""

    result: outcome.Outcome[T] | None = None

    async def wait_out(self) -> None:
        """Wait through any cancellation, and raise that afterwards."""
        cancelled = None
        while not self.is_set():
            try:
                await self.wait()
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled


class _LoopCall(Generic[T]):
    """A call that Trio has the loop make, as a task in the caller's context. It has no result if it was cancelled."""

    __slots__ = ("_call", "_context", "_task", "_tasks", "_to_trio", "done", "result")

    def __init__(self, call: Callable[[], Awaitable[T]], tasks: set[asyncio.Task[None]], to_trio: _CallQueue) -> None:
        self._call, self._context, self._tasks, self._to_trio = call, copy_context(), tasks, to_trio
        self.done = trio.Event()
        self.result: outcome.Outcome[T] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._work(), context=self._context)
        self._tasks.add(self._task)
        self._task.add_done_callback(self._finish, context=self._context)

    def cancel(self) -> None:
        self._task.cancel()

    async def _work(self) -> None:
        try:
            self.result = outcome.Value(await self._call())
        except (Exception, SystemExit) as error:
            self.result = outcome.Error(error)

    def _finish(self, task: asyncio.Task[None]) -> None:
        self._tasks.remove(task)
        self._to_trio.post(self.done.set)


class Bridge:
    """The link between one asyncio loop and one Trio thread. Make it on the loop, and use it inside `hosting`."""

    def __init__(self) -> None:
        self._loop, self._owner = asyncio.get_running_loop(), threading.current_thread()
        self._to_loop = _CallQueue(self._loop.call_soon_threadsafe)
        self.post = self._to_loop.add  # from Trio, to have a sync call made on the loop
        self._to_trio = _CallQueue(lambda _: None)  # until the thread is up
        self._nursery: trio.Nursery | None = None
        self._pending: set[_Pending[Any]] = set()
        self._tasks: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly
        self._leaving = self._ended = False
        self._leave = trio.Event()

    @asynccontextmanager
    async def hosting(self, manager: AbstractAsyncContextManager[T]) -> AsyncIterator[T]:
        """Enter `manager` on a new Trio thread. Leaving waits for the thread, even when cancelled."""
        entered, left = self._expect(), self._expect()
        thread = threading.Thread(target=copy_context().run, args=(self._run, manager, entered, left), name="quintet")
        thread.start()
        try:
            await entered.wait()
            if entered.result:
                yield entered.result.unwrap()
        finally:
            self._leaving = True
            self._to_trio.post(self._leave.set)
            if not self._loop.is_closed():
                try:
                    await left.wait_out()
                finally:
                    thread.join()  # it has nothing left to do but return
            if left.result:
                left.result.unwrap()

    async def to_trio(self, call: Callable[[], Awaitable[T]], undo: Callable[[T], Awaitable[None]] | None = None) -> T:
        """Await a call on Trio. Cancellation is forwarded and waited for; if it is too late, `undo` gets the result."""
        if asyncio.get_running_loop() is not self._loop:
            raise RuntimeError("A host belongs to the event loop that opened it. Open one in each loop.")
        if not self._ended:
            pending, scope = self._expect(), trio.CancelScope()
            self._to_trio.post(partial(copy_context().run, self._spawn, call, scope, pending))
            try:
                await pending.wait()
            except asyncio.CancelledError:
                self._to_trio.post(scope.cancel)
                with suppress(asyncio.CancelledError):
                    await pending.wait_out()
                if undo and isinstance(pending.result, outcome.Value):
                    await self.to_trio(partial(_shielded, undo, pending.result.value))
                raise
            if pending.result:
                return pending.result.unwrap()  # type: ignore[no-any-return]
        # What was hosted has closed, and answers for itself: a run still has its result, and the store refuses.
        return await asyncio.to_thread(trio.run, call)

    async def to_loop(self, call: Callable[[], Awaitable[T]]) -> T:
        """Await a call on the loop. Cancellation is forwarded, and waited for up to GRACE_SECONDS."""
        made = _LoopCall(call, self._tasks, self._to_trio)
        self.post(made.start)
        try:
            await made.done.wait()
        except trio.Cancelled:
            await self._cancel(made.cancel, made.done)
            if not made.result:
                raise
        if made.result:
            return made.result.unwrap()
        if self._leaving:
            await trio.sleep(GRACE_SECONDS)  # a closing loop cancels all tasks; the host's own interrupt is on its way
        raise RuntimeError("It was cancelled on its event loop.")

    async def _cancel(self, cancel: Callable[[], object], done: trio.Event) -> None:
        self.post(cancel)
        with trio.move_on_after(0 if self._loop_is_gone else GRACE_SECONDS, shield=True):
            await done.wait()
        if not (done.is_set() or self._loop_is_gone):
            log.warning("A tool or callback went on for %d seconds after it was cancelled", GRACE_SECONDS)
            self.post(cancel)

    @property
    def _loop_is_gone(self) -> bool:
        """Whether the loop will never run again."""
        return self._loop.is_closed() or not (self._loop.is_running() or self._owner.is_alive())

    def _expect(self) -> _Pending[Any]:
        self._pending.add(pending := _Pending[Any]())
        return pending

    def _settle(self, pending: _Pending[T], result: outcome.Outcome[T] | None) -> None:
        self._pending.discard(pending)
        pending.result = result
        pending.set()

    def _run(self, manager: AbstractAsyncContextManager[T], entered: _Pending[T], left: _Pending[None]) -> None:
        result = outcome.capture(trio.run, self._main, manager, entered)
        self._to_loop.post(partial(self._end, left, result))

    def _end(self, left: _Pending[None], result: outcome.Outcome[None]) -> None:
        self._ended = True
        self._settle(left, result)
        for pending in list(self._pending):
            self._settle(pending, None)

    async def _main(self, manager: AbstractAsyncContextManager[T], entered: _Pending[T]) -> None:
        trio.lowlevel.add_instrument(_FlushEachTick(self._to_loop))
        self._to_trio = _CallQueue(trio.lowlevel.current_trio_token().run_sync_soon)
        async with trio.open_nursery() as self._nursery:
            result = await outcome.acapture(self._hold, manager, entered)
            self._nursery.cancel_scope.relative_deadline = GRACE_SECONDS
            self._nursery = None
        result.unwrap()  # out here, the nursery cannot wrap an error in a group

    async def _hold(self, manager: AbstractAsyncContextManager[T], entered: _Pending[T]) -> None:
        async with manager as value:
            self.post(partial(self._settle, entered, outcome.Value(value)))
            while not (self._leaving or self._loop_is_gone):
                with trio.move_on_after(WATCH_SECONDS):
                    await self._leave.wait()

    def _spawn(self, call: Callable[[], Awaitable[T]], scope: trio.CancelScope, pending: _Pending[T]) -> None:
        if self._nursery:
            self._nursery.start_soon(self._serve, call, scope, pending)

    async def _serve(self, call: Callable[[], Awaitable[T]], scope: trio.CancelScope, pending: _Pending[T]) -> None:
        result: outcome.Outcome[T] | None = None
        try:
            with scope:
                result = outcome.Value(await call())
        except Exception as error:
            result = outcome.Error(error)
        finally:
            result = result or outcome.Error(StoreError("The host closed before this call could end."))
            self.post(partial(self._settle, pending, result))


async def _shielded(function: Callable[[T], Awaitable[None]], argument: T) -> None:
    with trio.CancelScope(shield=True):
        await function(argument)
