"""What an environment needs from a way of running commands. `local` and `bubblewrap` each provide it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import trio
from attrs import frozen

from quintet_actors.state.checks import Check, ErrorClass
from quintet_actors.state.facts import Exit

from ..files.placement import Placement
from ..util.processes import Finished, OutputBuffer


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


class Launcher(Protocol):
    """Starts the commands of one shell. It lasts as long as that does, so it may keep a sandbox or a container."""

    async def run(self, invocation: Invocation) -> Exit: ...

    async def share_loopback(self, nursery: trio.Nursery) -> bool:
        """From now on, let commands reach each other's servers, if that can be done."""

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

    @property
    def overlays(self) -> bool:
        """It can show a `Placement` that has layers."""

    def launcher(self, placement: Placement, env: Mapping[str, str]) -> Launcher:
        """It blocks."""

    async def for_view(self, placement: Placement, scratch: Path, *, network: bool) -> "Backend":
        """The backend for a view of these files that is kept in `scratch`."""


def exit_of(done: Finished) -> Exit:
    error = ErrorClass.TIMED_OUT if done.status is None else None
    return Exit(status=done.status, output=done.output.decode(errors="replace"), error=error)
