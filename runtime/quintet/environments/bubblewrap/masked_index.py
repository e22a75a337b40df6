"""A copy of git's index for the sandbox, in which hidden files are assumed to be unchanged.

Without it, git would take a hidden file's mask for an edit, and a plain `git diff` would print the secret as removed
lines. The copy is made here because a git that writes an index may run the repository's filters. It blocks.
"""

import hashlib
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from ...files.repository import repository_top

_ASSUME_UNCHANGED = 0x80  # in the first of the two bytes of flags before an entry's path
_PLAIN_PATHS = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")  # version 4 abbreviates them


class MaskedIndex:
    def __init__(self, root: Path, copy: Path) -> None:
        self._root, self._copy = root, copy
        self._key: object = None
        self._needed = False

    def covers(self, hidden: Collection[Path]) -> dict[Path, Path]:
        """The index and the copy to mount over it, if any of these paths is tracked."""
        if not (top := repository_top(self._root)):
            return {}
        names = sorted(os.fsencode(path.relative_to(top)) for path in hidden if path.is_relative_to(top))
        with suppress(OSError, ValueError):
            if names and (index := _index_of(top)).is_file():
                status = index.stat()
                if (key := (names, status.st_ino, status.st_ctime_ns)) != self._key:
                    self._needed, self._key = self._write(index.read_bytes(), names, status.st_mtime_ns), key
                return {index: self._copy} if self._needed else {}
        return {}

    def _write(self, index: bytes, names: list[bytes], modified: int) -> bool:
        data = bytearray(index)
        for entry in re.finditer(b"(?:%b)(?:/[^\0]*)?(?=\0)" % b"|".join(map(re.escape, names)), index):
            flags = entry.start() - 2
            if int.from_bytes(index[flags : entry.start()]) == len(entry[0]):  # they end with the path's length
                data[flags] |= _ASSUME_UNCHANGED
        if data == index or not index.startswith(_PLAIN_PATHS):
            return False
        if hashlib.sha1(index[:-20]).digest() == index[-20:]:
            data[-20:] = hashlib.sha1(data[:-20]).digest()
        # A running job keeps the copy that it has. Git compares the index's time with those of the files.
        new = self._copy.with_suffix(".new")
        new.write_bytes(data)
        os.utime(new, ns=(modified, modified))
        new.replace(self._copy)
        return True


def _index_of(top: Path) -> Path:
    folder = top / ".git"
    if folder.is_file():  # a worktree or a submodule
        folder = top / os.fsdecode(folder.read_bytes()).removeprefix("gitdir: ").strip()
    return Path(os.path.realpath(folder / "index"))
