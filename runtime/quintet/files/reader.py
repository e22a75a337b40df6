"""The `FileReader` port, for files on this machine. Everything here blocks."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from attrs import evolve

from quintet_actors.ports.files import FileInfo

from . import disk
from .bounds import Bounds
from .placement import Placement
from .project import project_files


class DiskReader:
    def __init__(self, placement: Placement, bounds: Bounds) -> None:
        """`bounds` are those of `placement.root`."""
        self._placement, self._top = placement, str(placement.merged)
        self._bounds = evolve(bounds, resolve=self.resolve) if placement.is_copy else bounds
        self.root, self.is_own = str(placement.root), bounds.is_own

    def locate(self, path: str) -> str:
        return self._bounds.locate(self._shown(path))

    def locate_for_writing(self, path: str) -> str:
        return self._bounds.locate_for_writing(self._shown(path))

    def resolve(self, path: str) -> str:
        return str(self._placement.resolve(Path(self.root, path)))

    def open(self, path: str) -> BinaryIO:
        stored = str(self.on_disk(path))
        if stored.startswith(inside := f"{self._top}/"):
            return disk.open_file(self._top, stored.removeprefix(inside))
        return disk.open_in(None, stored)

    def info(self, path: str) -> FileInfo | None:
        try:
            status = os.lstat(stored := self.on_disk(path))
        except OSError:
            return None
        writable = os.access(stored, os.W_OK)
        return FileInfo(
            mode=status.st_mode,
            size=status.st_size,
            writable=writable,
            changed=status.st_ctime_ns,
            links=status.st_nlink,
        )

    def entries(self, directory: str) -> tuple[list[str], list[str]]:
        _, directories, files = next(os.walk(self.on_disk(directory)), ("", [], []))
        return sorted(directories), sorted(files)

    def walk(self) -> Iterator[str]:
        return project_files(self._top)

    def _shown(self, path: str) -> str:
        return str(self._placement.shown(Path(path))) if os.path.isabs(path) else path

    def on_disk(self, path: str) -> Path:
        return self._placement.on_disk(Path(self.root, path))


# For the user's own instructions and skills, which are on this machine wherever the workspace is.
USER_FILES = DiskReader(Placement(Path("/"), Path("/")), Bounds("/", ()))
