"""Which secrets files and nested repositories a run's commands made, and so may go on using. It blocks."""

import math
import time
from contextlib import suppress
from pathlib import Path

from ...files.placement import Placement
from ...files.snapshots.unreported import CLOCK_LAG_NS
from ...permissions.secrets import may_make
from ..backend import Invocation


class Authors:
    """The user may save a file while a command runs, so a secrets file is the command's only if that speaks of it."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._made: dict[Path, int | None] = {}  # when, or None for the user's
        self._line, self._began, self._ended = "", math.inf, math.inf  # of the last command, in nanoseconds

    def began(self, command: Invocation, when: int) -> None:
        if not command.as_job:
            self._line, self._began, self._ended = " ".join(command.argv), when - CLOCK_LAG_NS, math.inf

    def ended(self) -> None:
        self._ended = min(self._ended, time.time_ns())

    def is_own(self, path: Path) -> bool:
        return self._own_change(path) is not None

    def settle(self, path: Path) -> bool:
        """`is_own`, remembered before the next command begins. What was the user's once stays so."""
        self._made[path] = changed = self._own_change(path)
        return changed is not None

    def _own_change(self, path: Path) -> int | None:
        """When the run last changed it, unless someone else may have."""
        with suppress(OSError):
            changed, made = self._placement.on_disk(path).stat().st_ctime_ns, self._made.get(path, 0)
            alone = self._placement.is_copy or path.name == ".git"
            by_last = self._began <= changed < self._ended and (alone or may_make(self._line, path.name))
            return changed if made is not None and (changed == made or by_last) else None
        return None
