"""Keeping what a command did to git when Quintet is killed. The watchdog runs this module once the command has ended.

Otherwise the work that `git stash` took out of the files would go with the draft.
"""

import pickle
import sys
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from quintet_actors.errors import WorkspaceError

from .draft import Draft
from .repository import IndexEntry

_SUFFIX = ".rescue"


@frozen
class Rescue:
    """All that it takes to bring a draft back. It is kept beside the draft, where no command can see it."""

    draft: Draft
    hidden_objects: frozenset[str]
    hidden_paths: frozenset[str]
    may_drop: bool

    def save(self) -> None:
        self.draft.folder.with_suffix(_SUFFIX).write_bytes(pickle.dumps(self))

    def hides(self, entry: IndexEntry) -> bool:
        return entry.id in self.hidden_objects or entry.path in self.hidden_paths


def rescue_command(scratch: Path) -> list[str]:
    """The program that brings back the drafts in this folder."""
    return [sys.executable, "-I", "-m", __name__, str(scratch)]


def _bring_back(scratch: Path) -> None:
    for file in scratch.glob(f"*{_SUFFIX}"):
        with suppress(OSError, WorkspaceError):
            rescue = pickle.loads(file.read_bytes())
            rescue.draft.bring_back(rescue.hides, may_drop=rescue.may_drop)


if __name__ == "__main__":
    _bring_back(Path(sys.argv[1]))
