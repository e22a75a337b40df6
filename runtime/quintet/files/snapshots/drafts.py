"""Writing many files ahead of putting them in place, so that one flush to the disk serves them all. It blocks."""

import ctypes
import errno
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .. import disk
from .object_store import ObjectStore, split_entry

DRAFTS = "drafts"  # a folder beside the store, so that a kill leaves no draft in the workspace
# The flush takes in all that anyone has written to the file system, so a few files are better flushed one by one.
MIN_DRAFTS, MAX_DRAFTS = 64, 2000
MAX_DRAFT_BYTES, MAX_TOTAL_BYTES = 1 << 20, 64 << 20


class Drafts:
    def __init__(self, root: str, objects: ObjectStore) -> None:
        self._root, self._objects, self._folder = root, objects, objects.directory / DRAFTS
        self._ready: dict[str, str] = {}  # by a file's path, its draft's

    @contextmanager
    def ahead(self, wanted: dict[str, str]) -> Iterator[None]:
        """Have drafts of these entries, by path, for the block."""
        flush = getattr(ctypes.CDLL(None), "syncfs", None) if len(wanted) >= MIN_DRAFTS else None
        if not flush or os.stat(self._root).st_dev != os.stat(self._objects.directory).st_dev:
            yield
            return
        self._folder.mkdir(0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder) as place, disk.parent_of(place, "") as (fd, _):
            written = dict(self._write(Path(place), wanted.items()))
            self._ready = {} if flush(fd) else written
            yield
        self._ready = {}

    def _write(self, place: Path, wanted: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
        room = MAX_TOTAL_BYTES
        for number, (path, entry) in enumerate(wanted):
            mode, digest = split_entry(entry)
            if room > 0 and stat.S_ISREG(mode) and (data := self._small(digest)) is not None:
                with open(draft := f"{place}/{number}", "xb") as file:
                    room -= file.write(data)
                yield path, draft

    def _small(self, digest: str) -> bytes | None:
        return self._objects.get(digest) if self._objects.least_size(digest) < MAX_DRAFT_BYTES else None

    def put(self, path: str, entry: str) -> None:
        """As `disk.put`."""
        mode, digest = split_entry(entry)
        if draft := self._ready.pop(path, None):
            with disk.parent_of(self._root, path, create=True) as (folder, name):
                with suppress(OSError):  # there may be no old file, and only root may give a file away
                    old = os.lstat(name, dir_fd=folder)
                    os.chown(draft, old.st_uid, old.st_gid)
                os.chmod(draft, stat.S_IMODE(mode))
                try:
                    return os.replace(draft, name, dst_dir_fd=folder)
                except OSError as error:
                    if error.errno != errno.EXDEV:
                        raise
        return disk.put(self._root, path, self._objects.need(digest), mode, drafts=str(self._folder))
