"""The `FileReader` port, for files on this machine. Everything here blocks."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from quintet_actors.ports.environment import FileInfo

from . import disk
from .bounds import Bounds
from .placement import Placement
from .project import project_files


class DiskReader:
    def __init__(self, placement: Placement, bounds: Bounds) -> None:
        self._placement, self._bounds = placement, bounds
        self.root, self.is_own = str(placement.root), bounds.is_own

    def locate(self, path: str) -> str:
        return self._bounds.locate(self._in_source(path))

    def locate_for_writing(self, path: str) -> str:
        return self._bounds.locate_for_writing(self._in_source(path))

    def resolve(self, path: str) -> str:
        return str(self._placement.resolve(Path(self.root, path)))

    def open(self, path: str) -> BinaryIO:
        stored = str(self.on_disk(path))
        if stored.startswith(inside := f"{self._bounds.root}/"):
            return disk.open_file(self._bounds.root, stored.removeprefix(inside))
        if self._placement.layers:
            return disk.as_file(disk.open_exactly(stored, os.O_RDONLY))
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
        places = {self.on_disk(directory), self._placement.in_source(Path(self.root, directory))}  # a layer has two
        listings = [next(os.walk(place), ("", [], [])) for place in places]
        directories = {name for _, names, _ in listings for name in names}
        return sorted(directories), sorted({name for _, _, names in listings for name in names} - directories)

    def walk(self) -> Iterator[str]:
        return project_files(self._bounds.root)

    def _in_source(self, path: str) -> str:
        return str(self._placement.in_source(Path(path))) if os.path.isabs(path) else path

    def on_disk(self, path: str) -> Path:
        return self._placement.on_disk(Path(self.root, path))


# For the user's own instructions and skills, which are on this machine wherever the workspace is.
USER_FILES = DiskReader(Placement(Path("/"), Path("/")), Bounds("/", ()))
