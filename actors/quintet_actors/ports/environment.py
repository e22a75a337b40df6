"""The environment port: all that a run does with files and processes."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..state.checks import Check, Command
from ..state.facts import Change, Exit, FileFact

Notify = Callable[[str], Awaitable[None]]


class Files(Protocol):
    """The workspace's files, for one run. A snapshot is an id, equal for equal files. Failures are WorkspaceError."""

    async def lock(self, notify: Notify) -> None:
        """Hold the workspace until the run ends, waiting visibly and within a bound. Free once held."""

    async def snapshot(self, baseline: str | None) -> str:
        """Record the files as they are, under the ignore rules of `baseline`. With None, this is the baseline."""

    async def changes(self, before: str, after: str) -> Sequence[Change]:
        """What differs between two snapshots of one run, sorted by path. They may come from an earlier process."""

    async def inspect(self, path: str, tokens: Sequence[str] = ()) -> FileFact:
        """Look at a declared path on disk, ignored or not."""


class Commands(Protocol):
    """The workspace's processes, for one run."""

    @property
    def sandboxed(self) -> bool: ...

    @property
    def has_jobs(self) -> bool:
        """A background job is alive."""

    def parse(self, line: str) -> Command | None:
        """The one plain command that a shell line is, or None if it is anything more."""

    async def verify(self, check: Check) -> Exit:
        """Run a check within its timeout. However it is left, its whole process tree has ended."""

    async def end_jobs(self) -> None: ...


class Environment(Protocol):
    """Where one run's files are and its commands run."""

    @property
    def root(self) -> str:
        """The workspace's path, as commands see it."""

    @property
    def sandbox(self) -> str:
        """The name of the sandbox, or "none"."""

    @property
    def files(self) -> Files: ...

    @property
    def commands(self) -> Commands: ...

    def subagent(self) -> AbstractAsyncContextManager["Environment"]:
        """The same files, with commands of their own, so that a sub-agent's claim ends only its own jobs."""
