"""The host's child processes: bounded in number, time and output, and never left behind."""

import itertools
import math
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import trio
from attrs import define, frozen

from . import process_tree
from .threads import Threads

T = TypeVar("T")
Child = subprocess.Popen[bytes]
WhileQueued = Callable[[], AbstractAsyncContextManager[object]]

DEFAULT_CAP = 1 << 20  # bytes kept of one stream: far more than a model is shown
DRAIN_SECONDS = 0.2  # how long a child that outlives its parent may go on holding the pipe
LOOK_SECONDS = 0.5  # between looks at a tree whose first process has ended
_threads = Threads(math.inf)  # the slots bound them


class OutputBuffer:
    """The start and the end of a stream, in at most about `cap` bytes."""

    def __init__(self, cap: int = DEFAULT_CAP) -> None:
        self._half, self._data = cap // 2, bytearray()
        self.cut = 0

    def add(self, chunk: bytes | bytearray) -> None:
        self._data += chunk
        if (excess := len(self._data) - 2 * self._half) > 0:
            del self._data[self._half : self._half + excess]
            self.cut += excess

    async def read_from(self, stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            self.add(chunk)

    def take(self) -> bytes:
        """What came since the last call, with a mark where the middle was cut."""
        data, cut, self._data, self.cut = self._data, self.cut, bytearray(), 0
        if cut:
            data[self._half : self._half] = f"\n[... {cut:,} bytes cut ...]\n".encode()
        return bytes(data)


@frozen(kw_only=True)
class Finished:
    """How a program ended, and what it printed."""

    status: int | None  # None: it timed out. Death by a signal is 128 plus its number, as in a shell
    output: bytes
    errors: bytes  # standard error, if it was kept apart
    cut: bool  # `output` passed the cap and lost its middle
    left: Sequence[str] = ()  # the command lines of the processes that outlived it, and were ended


@define
class ProcessTree:
    """A child, and all that it starts. The methods block."""

    child: Child
    mark: str
    older: frozenset[str]
    patience: float = 0  # for the others to end by themselves, once the child has
    ended: Sequence[str] = ()  # the command lines of those that had to be ended

    def members(self) -> set[int]:
        return process_tree.members({self.child.pid}, self.mark, self.older)

    def pause(self) -> bool:
        return process_tree.pause(self.child.pid, self.mark, self.older)

    def resume(self) -> None:
        process_tree.resume(self.child.pid, self.mark, self.older)


class Processes:
    """Runs programs. Background jobs are counted apart from the rest, so they can never take the last slot."""

    def __init__(self, limit: int) -> None:
        self._slots = trio.Semaphore(limit)
        self.job_slots = trio.Semaphore(limit)
        # Bubblewrap dies with the thread that started it, so that thread lives as long as the host.
        self._spawner = ThreadPoolExecutor(1, "quintet-spawner")
        token = secrets.token_hex(4)
        self._mark = f"QUINTET_TREE_{token}"
        self.scratch_prefix = f"quintet-scratch-{token}-"  # the watchdog removes temporary folders so named
        self._numbers = itertools.count()
        self._watchdog: Child | None = None
        self._is_watched, self._telling = False, threading.Lock()

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | str,
        env: Mapping[str, str],
        timeout: float,
        stdin: bytes = b"",
        split: bool = False,
        cap: int = DEFAULT_CAP,
        sink: OutputBuffer | None = None,
        fds: Sequence[int] = (),
        queue: bool = True,
        linger: float = DRAIN_SECONDS,
        started: Callable[[ProcessTree], None] | None = None,
    ) -> Finished:
        """Run a program to its end or its timeout, which starts once it has a slot. OSError: it could not start.

        However this is left, the whole tree has ended. `split` keeps standard error apart. Output also readable on the
        way goes to `sink`. `fds` are inherited. `queue=False` is for one who holds a slot already. What it leaves
        behind may print for `linger` seconds more; with no limit, this lasts until all of that has ended.
        """
        output, errors = sink or OutputBuffer(cap), OutputBuffer(cap)
        status = None
        slot = self.slot() if queue else nullcontext()
        async with slot, self.open_tree(argv, cwd, env, bool(stdin), split, fds) as tree:
            child = tree.child
            if started:
                started(tree)
            with trio.move_on_after(timeout):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_feed, child.stdin, stdin)
                    nursery.start_soon(drain, child.stdout, output)
                    nursery.start_soon(drain, child.stderr, errors)
                    code = await self.in_thread(child.wait, abandon=True)
                    while linger == math.inf and len(await self.in_thread(tree.members)):  # noqa: ASYNC110
                        await trio.sleep(LOOK_SECONDS)
                    status = status_of(code)
                    tree.patience = DRAIN_SECONDS
                    nursery.cancel_scope.relative_deadline = DRAIN_SECONDS if linger == math.inf else linger
        left = () if status is None else tree.ended
        return Finished(status=status, cut=bool(output.cut), output=output.take(), errors=errors.take(), left=left)

    @asynccontextmanager
    async def slot(self, while_queued: WhileQueued = nullcontext) -> AsyncIterator[None]:
        """The right to run one process. `while_queued` is entered for as long as this waits for it."""
        if self._slots.value:
            self._slots.acquire_nowait()
        else:
            async with while_queued():
                await self._slots.acquire()
        try:
            yield
        finally:
            self._slots.release()

    async def in_thread(self, call: Callable[[], T], *, abandon: bool = False) -> T:
        """Do a child's blocking chores without competing for Trio's shared threads."""
        return await _threads.run(call, abandon=abandon)

    @asynccontextmanager
    async def open_tree(
        self, argv: Sequence[str], cwd: Path | str, env: Mapping[str, str], stdin: bool, split: bool, fds: Sequence[int]
    ) -> AsyncIterator[ProcessTree]:
        """A process with open pipes, which takes no slot. Leaving ends its tree."""
        tree = await self.in_thread(partial(self._start, argv, cwd, env, stdin, split, fds, process_tree.listed))
        try:
            yield tree
        finally:
            with trio.CancelScope(shield=True):
                await self.in_thread(partial(self.end, tree))

    def start(self, argv: Sequence[str], fds: Sequence[int]) -> ProcessTree:
        """A process with open pipes that stays until its `end`, and takes no slot. This blocks."""
        return self._start(argv, "/", {}, True, False, fds, frozenset)  # a list of older ones would soon be stale

    def _start(
        self,
        argv: Sequence[str],
        cwd: Path | str,
        env: Mapping[str, str],
        stdin: bool,
        split: bool,
        fds: Sequence[int],
        list_older: Callable[[], frozenset[str]],
    ) -> ProcessTree:
        number = f"{next(self._numbers)}."
        popen = partial[Child](
            subprocess.Popen,
            argv,
            cwd=cwd,
            env={**env, self._mark: number},
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if split else subprocess.STDOUT,
            bufsize=0,
            pass_fds=fds,
            start_new_session=True,
        )
        older = list_older()
        return ProcessTree(self._spawner.submit(self._spawn, popen, older).result(), f"{self._mark}={number}", older)

    def _spawn(self, popen: Callable[[], Child], older: frozenset[str]) -> Child:
        self._watch(older)
        try:
            child = popen()
        except ValueError as error:  # a NUL byte or a lone surrogate in an argument
            raise OSError(str(error)) from None
        self._tell(f"+{child.pid}")
        return child

    def touched_on_crash(self, path: Path) -> AbstractContextManager[None]:
        """If Quintet is killed inside the block, the file gets the time by which its commands had ended too."""
        return self._on_crash(f"/{bytes(path).hex()}")

    def run_on_crash(self, argv: Sequence[str]) -> AbstractContextManager[None]:
        """If Quintet is killed inside the block, this runs once its commands have ended, before scratch space goes."""
        return self._on_crash("!" + os.fsencode("\0".join(argv)).hex())

    @contextmanager
    def _on_crash(self, name: str) -> Iterator[None]:
        """Entering and leaving block."""
        if not self._is_watched:
            self._spawner.submit(self._watch).result()
        self._tell(f"+{name}")
        try:
            yield
        finally:
            self._tell(f"-{name}")

    def _watch(self, older: frozenset[str] = frozenset()) -> None:
        if self._watchdog is None:
            older = older or process_tree.listed()
            self._watchdog = self.start_watchdog(os.path.join(tempfile.gettempdir(), self.scratch_prefix))
            self._tell(" ".join(older))
            self._is_watched = True

    def start_watchdog(self, scratch: str, fds: Sequence[int] = ()) -> Child:
        """Start the process that, if Quintet is killed, ends its children and removes folders so named. This blocks."""
        return subprocess.Popen(
            [sys.executable, "-I", "-S", process_tree.__file__, f"{self._mark}=", scratch],
            cwd="/",
            env={},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=fds,
            start_new_session=True,
        )

    def end(self, tree: ProcessTree, *, search: bool = True) -> None:
        """End a tree and close its pipes. Without `search`, its processes are known to have ended. This blocks."""
        child = tree.child
        if search:
            tree.ended = process_tree.end([child.pid], tree.mark, tree.older, tree.patience)
        self._tell(f"-{child.pid}")
        for pipe in filter(None, (child.stdin, child.stdout, child.stderr)):
            pipe.close()
        with suppress(subprocess.TimeoutExpired):
            child.wait(process_tree.GRACE_SECONDS)

    def _tell(self, line: str) -> None:
        if self._watchdog and self._watchdog.stdin:
            with self._telling, suppress(BrokenPipeError, ValueError):  # or it has been closed
                self._watchdog.stdin.write(f"{line}\n".encode())

    def _close(self, watchdog: Child) -> None:
        with watchdog:
            watchdog.kill()
        self._spawner.shutdown()


@asynccontextmanager
async def open_processes(limit: int) -> AsyncIterator[Processes]:
    """The host's one `Processes`. It starts no thread or process until it is used."""
    processes = Processes(limit)
    try:
        yield processes
    finally:
        if processes._watchdog:
            with trio.CancelScope(shield=True):
                await processes.in_thread(partial(processes._close, processes._watchdog))


def status_of(code: int) -> int:
    """A child's return code as a shell gives it."""
    return code if code >= 0 else 128 - code


async def _feed(pipe: IO[bytes] | None, data: bytes) -> None:
    if pipe:
        with pipe, suppress(trio.BrokenResourceError):
            async with trio.lowlevel.FdStream(os.dup(pipe.fileno())) as stream:
                await stream.send_all(data)


async def drain(pipe: IO[bytes] | None, output: OutputBuffer) -> None:
    """Read a child's pipe to its end."""
    if pipe:
        async with trio.lowlevel.FdStream(os.dup(pipe.fileno())) as stream:
            await output.read_from(stream)
