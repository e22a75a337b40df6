"""Where blocking work on a workspace runs: in a thread while it is light, and in a child process once it is not.

A long walk in a thread would fight every other session for the interpreter's lock, and could not be cancelled.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import trio

from quintet_actors.errors import QuintetError, WorkspaceError

from .history import History, TooHeavy

P = ParamSpec("P")
T = TypeVar("T")

# About 50 ms of work: the first snapshot of a thousand small files, or a later one of six thousand.
THREAD_ALLOWANCE = 6000
# File work gets threads of its own, so that a slow disk cannot starve DNS and spawning.
MAX_FILE_THREADS = 16
_threads = trio.lowlevel.RunVar[trio.CapacityLimiter]("file threads")
_LENGTH_BYTES = 8


async def in_thread(function: Callable[[], T]) -> T:
    """Cancellation waits for the function, so give it bounded work."""
    try:
        limiter = _threads.get()
    except LookupError:
        _threads.set(limiter := trio.CapacityLimiter(MAX_FILE_THREADS))
    return await trio.to_thread.run_sync(function, limiter=limiter)


def python_calling(function: Callable[..., None]) -> list[str]:
    """A command that calls a function with any further arguments. It imports nothing from its working folder."""
    paths = [path for path in sys.path if os.path.isabs(path)]
    code = f"import sys; sys.path[:] = {paths!a}; from {function.__module__} import {function.__name__} as main"
    return [sys.executable, "-I", "-c", code + "; main(*sys.argv[1:])"]


class Worker:
    """Does jobs on one History, one at a time. Cancelling a heavy job ends the child; the next starts another."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._turn = trio.Lock()
        self._child: trio.Process | None = None

    async def do(self, job: Callable[Concatenate[History, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        async with self._turn:
            try:
                if self._child is None:
                    return await in_thread(lambda: self._history.do(job, arguments, THREAD_ALLOWANCE))
            except TooHeavy:
                pass
            return cast(T, await self._in_child((job, arguments)))

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            await self._end_child()
            if "vault" in vars(self._history):
                await in_thread(self._history.close)

    async def _in_child(self, request: object) -> Any:
        try:
            child = self._child or await self._start_child()
            await _send(child, request)
            result = await _receive(child)
        except BaseException as error:
            await self._end_child()
            if isinstance(error, OSError | EOFError | trio.BrokenResourceError):
                raise WorkspaceError(f"The process that reads the workspace failed: {error!r}") from None
            raise
        if isinstance(result, QuintetError):
            raise result
        return result

    async def _start_child(self) -> trio.Process:
        argv = python_calling(serve)
        self._child = child = await trio.lowlevel.open_process(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        history = self._history
        await _send(child, (history.root, history.place, history.skip, history.protect))
        return child

    async def _end_child(self) -> None:
        child, self._child = self._child, None
        if child and child.stdio:
            child.kill()
            with trio.CancelScope(shield=True):
                await child.wait()
                await child.stdio.aclose()


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(_LENGTH_BYTES) + data


async def _send(child: trio.Process, value: object) -> None:
    assert child.stdin
    await child.stdin.send_all(pickle.dumps(value))


async def _receive(child: trio.Process) -> Any:
    assert child.stdout
    data = bytearray()
    async for chunk in child.stdout:
        data += chunk
        if len(data) - _LENGTH_BYTES >= int.from_bytes(data[:_LENGTH_BYTES]):
            return await in_thread(partial(pickle.loads, data[_LENGTH_BYTES:]))
    raise EOFError


def serve() -> None:
    """The child's life. It ends when its parent does, since that closes its input."""
    gc.disable()  # it holds millions of objects and makes next to no cycles
    history = History(*pickle.load(sys.stdin.buffer))
    history.may_fork = True
    while True:
        try:
            result = history.do(*pickle.load(sys.stdin.buffer))
        except QuintetError as error:
            result = error
        sys.stdout.buffer.write(_framed(result))
        sys.stdout.buffer.flush()
