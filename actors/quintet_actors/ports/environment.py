"""The environment port: all that a run does with files and processes."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from ..state.yardstick import Replacements
from .commands import Commands
from .files import Files
from .origin import Origin


class Environment(Protocol):
    """Where one run's files are and its commands run."""

    @property
    def root(self) -> str:
        """The workspace's path, as commands see it."""

    @property
    def host_path(self) -> str:
        """Where code outside the sandbox finds the same files: `root`, or a private copy."""

    @property
    def origin(self) -> Origin | None:
        """The workspace that this is a private copy of. None unless the run is isolated."""

    @property
    def sandbox(self) -> str:
        """The name of what confines commands, or "none"."""

    @property
    def files(self) -> Files: ...

    @property
    def commands(self) -> Commands: ...

    def describe(self) -> str:
        """Words for the model on the sandbox, the network, git rights and the variables that commands get."""

    def subagent(self) -> AbstractAsyncContextManager["Environment"]:
        """The same files, with commands of its own, so that a sub-agent's claim ends only its own jobs."""

    def view(
        self,
        snapshot: str,
        *,
        current: bool = False,
        extra: Replacements | None = None,
        network: bool = True,
    ) -> AbstractAsyncContextManager["Environment"]:
        """A private copy of the workspace as of `snapshot`, or with `current` as it is now.

        `extra` adds, replaces or removes files. Ignored files are as they are now. `network=False` takes away a
        sandbox's network. Leaving throws away all that was written. WorkspaceError if it cannot be made.
        """
