"""How some paths stood when a decision was made on them, to tell later whether it still holds. It blocks."""

import os
from collections.abc import Iterable
from pathlib import Path

Stamp = tuple[int, ...] | None


class Stamps:
    """Add a path before looking at it."""

    def __init__(self) -> None:
        self._identities: dict[str, Stamp] = {}
        self._details: dict[str, Stamp] = {}

    def add(self, paths: Iterable[Path]) -> None:
        """It matters which file each leads to, if any."""
        for path in map(str, paths):
            self._identities.setdefault(path, _identity(path))

    def add_details(self, paths: Iterable[Path | str]) -> None:
        """Any change to these matters, also to a folder's names."""
        for path in map(str, paths):
            self._details.setdefault(path, _details(path))

    def hold(self) -> bool:
        return all(_identity(path) == stamp for path, stamp in self._identities.items()) and all(
            _details(path) == stamp for path, stamp in self._details.items()
        )


def changed_at(path: Path) -> int:
    """The time of its last change, or 0."""
    try:
        return path.stat().st_ctime_ns
    except OSError:
        return 0


def _identity(path: str) -> Stamp:
    if not os.access(path, os.F_OK):  # most are missing, and an exception costs more than the call
        return None
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_mode


def _details(path: str) -> Stamp:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mode, status.st_size, status.st_ctime_ns
