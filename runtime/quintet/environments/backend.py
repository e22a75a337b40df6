"""What an environment needs from a way of running commands. `local` and `bubblewrap` each provide it."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Protocol

import trio
from attrs import frozen

from quintet_actors.ports.commands import NO_RIGHTS, Rights
from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit

from ..files.placement import Placement
from ..util.processes import Finished, OutputBuffer, ProcessTree

LINGER_SECONDS = 1.0  # for what a command leaves behind, such as a `tee` with the last of its output
MAX_NAMED = 5  # of the processes that it left
LEFT_RUNNING = "[Killed, since the command had ended: %s. To keep a process, start it with background=true.]"


@frozen(kw_only=True)
class Invocation:
    """One command to start. Its caller holds a process slot."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]  # beyond the run's own
    timeout: float
    check: Check | None = None  # the verifier that this is, or stands in for
    sink: OutputBuffer | None = None
    shared: Path | None = None  # a folder of this machine that it may write, at the same path
    rights: Rights = NO_RIGHTS
    as_job: Callable[[ProcessTree], None] | None = None  # it is a background job, which is told its processes
    apart: bool = False  # it must not reach the servers of background jobs

    @property
    def linger(self) -> float:
        """How long what it leaves behind may go on. A job lasts as long as any of its processes."""
        return math.inf if self.as_job else LINGER_SECONDS


class Launcher(Protocol):
    """Starts the commands of one shell. It lasts as long as that does, so it may keep a sandbox or a container."""

    async def run(self, invocation: Invocation) -> Exit: ...

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        """From now on, let commands reach each other's servers, if that can be done."""

    def scratch_path(self, name: str) -> tuple[str, str]:
        """Where a new file of this name can be put for commands to read: on disk, and as they see it. It blocks."""

    def git_objects(self) -> Path | None:
        """Where the repository's objects are without those that commands may not see, if that matters. It blocks."""

    def can_write_git(self) -> bool:
        """Whether a confined command could write a `.git` that git outside would then obey. It blocks."""

    def close(self) -> None:
        """Remove scratch space. It blocks."""


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def keeps_path(self) -> bool:
        """It can show a copy at the workspace's own path."""

    def launcher(self, placement: Placement, env: Mapping[str, str]) -> Launcher:
        """It blocks."""

    def describe(self) -> list[str]:
        """For the model: what commands can and cannot do."""

    def close(self) -> None:
        """Remove what its launchers shared, once they have all been closed. It blocks."""

    def for_view(self, *, network: bool) -> "Backend": ...

    async def can_layer(self, root: Path) -> bool:
        """Whether `mount` is worth trying."""

    def mount(self, placement: Placement, scratch: Path) -> AbstractAsyncContextManager[Placement | None]:
        """The placement with its layers mounted, for the block. None if they cannot be."""


def exit_of(done: Finished) -> Exit:
    error = ErrorClass.TIMED_OUT if done.status is None else None
    names = ", ".join(f"`{line[:80]}`" for line in done.left[:MAX_NAMED])
    output = done.output.decode(errors="replace") + (f"\n{LEFT_RUNNING % names}\n" if names else "")
    return Exit(status=done.status, output=output, error=error)
