"""Where blocking work on a workspace runs: in a thread while it is light, and in a child process once it is not.

A long walk in a thread would fight every other session for the interpreter's lock, and could not be cancelled.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import trio

from quintet_actors import errors
from quintet_actors.errors import QuintetError, WorkspaceError

from ...util.threads import in_thread
from ...util.variables import passes_through
from ..repository import user_config
from .child import LENGTH_BYTES, serve
from .history import Snapshots, TooHeavy

P = ParamSpec("P")
T = TypeVar("T")

# About what it costs to do a job over in a child: the first snapshot of five thousand small files.
THREAD_ALLOWANCE = 30_000
_SMALL_BYTES = 16 << 10  # an answer that takes less time to unpickle than to hand to a thread


def python_calling(function: Callable[..., None], root: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment that call a function with any further arguments. It blocks.

    The child runs outside the sandbox, so it gets no keys, and loads no code from the model's side of the workspace.
    """

    def trusted(path: str) -> bool:
        return os.path.isabs(path) and (path.endswith("-packages") or not passes_through(Path(path), Path(root)))

    runtime, core = Path(__file__).parents[2], Path(errors.__file__).parent
    paths = [*filter(trusted, sys.path), str(runtime.parent), str(core.parent)]
    # These two import Trio and the whole public API, which takes longer than most jobs do. The child has them empty.
    emptied = {"quintet": str(runtime), "quintet_actors.ports": str(core / "ports")}
    code = f"""import sys, types
sys.path += {paths!a}
for name, folder in {emptied!a}.items():
    sys.modules[name] = package = types.ModuleType(name)
    package.__path__ = [folder]
from {function.__module__} import {function.__name__} as main
main(*sys.argv[1:])"""
    env = {name: os.environ[name] for name in ("LANG", "LC_ALL", "LC_CTYPE") if name in os.environ} | user_config()
    for name in os.environ.keys() & {"PATH", "LD_LIBRARY_PATH"}:
        env[name] = os.pathsep.join(filter(trusted, os.environ[name].split(os.pathsep)))
    return [sys.executable, "-I", "-c", code], env


class Worker:
    """Does jobs on one `Snapshots`, one at a time. Cancelling a heavy job ends the child; the next starts another."""

    def __init__(self, snapshots: Snapshots, new_children: trio.CapacityLimiter) -> None:
        self._history, self._new_children = snapshots, new_children
        self._turn = trio.Lock()
        self._child: trio.Process | None = None

    async def do(self, job: Callable[Concatenate[Snapshots, P], T], *arguments: P.args, **_: P.kwargs) -> T:
        async with self._turn:
            try:
                if self._child is None:
                    return await in_thread(lambda: self._history.do(job, arguments, THREAD_ALLOWANCE))
            except TooHeavy:
                pass
            async with nullcontext() if self._child else self._new_children:
                return cast(T, await self._in_child((job, arguments)))

    async def aclose(self) -> None:
        """A later job opens it again."""
        with trio.CancelScope(shield=True):
            await self._end_child()
            if self._history.is_open:
                await in_thread(self._history.close)

    async def _in_child(self, request: object) -> Any:
        try:
            child = self._child or await self._start_child()
            await _send(child, request)
            result, stays = await _receive(child)
        except BaseException as error:
            await self._end_child()
            if isinstance(error, OSError | EOFError | trio.BrokenResourceError):
                raise WorkspaceError(f"The process that reads the workspace failed: {error!r}") from None
            raise
        if not stays:
            await self._end_child()
        if isinstance(result, QuintetError):
            raise result
        return result

    async def _start_child(self) -> trio.Process:
        snapshots, pipe = self._history, subprocess.PIPE
        argv, env = await in_thread(partial(python_calling, serve, snapshots.root))
        self._child = child = await trio.lowlevel.open_process(
            argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, start_new_session=True
        )
        places = snapshots.root, snapshots.directory, snapshots.skip, snapshots.protect
        await _send(child, (*places, snapshots.is_copy, snapshots.layers))
        return child

    async def _end_child(self) -> None:
        child, self._child = self._child, None
        if child and child.stdio:
            child.kill()
            with trio.CancelScope(shield=True):
                await child.wait()
                await child.stdio.aclose()


async def _send(child: trio.Process, value: object) -> None:
    assert child.stdin
    await child.stdin.send_all(pickle.dumps(value))


async def _receive(child: trio.Process) -> Any:
    assert child.stdout
    data = bytearray()
    async for chunk in child.stdout:
        data += chunk
        if len(data) - LENGTH_BYTES >= int.from_bytes(data[:LENGTH_BYTES]):
            load = partial(pickle.loads, data[LENGTH_BYTES:])
            return load() if len(data) < _SMALL_BYTES else await in_thread(load)
    raise EOFError
