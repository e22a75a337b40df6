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

from ....files import git_index
from .repository import Repository, small_file

_ASSUME_UNCHANGED = 0x80  # in the first of the two bytes of flags before an entry's path


class MaskedIndex:
    def __init__(self, repository: Repository, copy: Path) -> None:
        self._repository, self._copy = repository, copy
        self._key: object = None
        self._needed = False

    def covers(self, hidden: Collection[Path]) -> dict[Path, Path]:
        """The index and the copy to mount over it, if any of these paths is tracked."""
        top = self._repository.top
        names = sorted(os.fsencode(path.relative_to(top)) for path in hidden if path.is_relative_to(top))
        with suppress(OSError):
            if names and (index := Path(os.path.realpath(self._repository.git_dir / "index"))).is_file():
                status = index.stat()
                if (key := (names, status.st_ino, status.st_ctime_ns)) != self._key:
                    self._needed, self._key = self._write(index, names, status.st_mtime_ns), key
                return {index: self._copy} if self._needed else {}
        return {}

    def _write(self, file: Path, names: list[bytes], modified: int) -> bool:
        index = file.read_bytes()
        data, hidden, below = bytearray(index), set(names), tuple(name + b"/" for name in names)
        digest = hashlib.sha256 if _uses_sha256(self._repository) else hashlib.sha1
        size = digest().digest_size
        for at, path in git_index.entries(index, size):
            if path in hidden or path.startswith(below):
                data[at + git_index.STAT_BYTES + size] |= _ASSUME_UNCHANGED
        if data == index:
            return False
        if any(index[-size:]):  # git may be set to write no checksum
            data[-size:] = digest(data[:-size]).digest()
        # A running job keeps the copy that it has. Git compares the index's time with those of the files.
        new = self._copy.with_suffix(".new")
        new.write_bytes(data)
        os.utime(new, ns=(modified, modified))
        new.replace(self._copy)
        return True


def _uses_sha256(repository: Repository) -> bool:
    """The index does not say how long its object ids are."""
    return bool(re.search(rb"(?im)^\s*objectformat\s*=\s*sha256", small_file(repository.common / "config")))
