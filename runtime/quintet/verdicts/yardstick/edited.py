"""A workspace's files before and after a model's edits. It blocks."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from quintet_actors.ports.files import FileReader
from quintet_actors.state.yardstick import Edit, Version

MAX_READ_BYTES = 2 << 20
MAX_LISTED = 2000  # files under one folder


class EditedFiles:
    """Reads files as they are and as they were. `load` gives None for contents that were not kept."""

    def __init__(self, edits: Sequence[Edit], reader: FileReader, load: Callable[[Version], bytes | None]) -> None:
        self.edits = {edit.path: edit for edit in edits if edit.now != edit.trusted}
        self.reader, self.load = reader, cache(load)
        self._before = {edit.path: edit.trusted for edit in edits}

    def is_new(self, path: str) -> bool:
        return path in self._before and self._before[path] is None

    def text(self, version: Version | None) -> str:
        return _decoded((version and self.load(version)) or b"")

    def old_text(self, path: str) -> str | None:
        """A file as it was, or None if there was none."""
        if path in self._before:
            return self.text(self._before[path]) if self._before[path] else None
        return None if (data := self.read(path)) is None else _decoded(data)

    def read(self, path: str) -> bytes | None:
        """A file as it is, if it is in the workspace."""
        with suppress(OSError, ValueError), self.reader.open(self.resolved(path) or ".") as file:
            return file.read(MAX_READ_BYTES)
        return None

    def resolved(self, path: str) -> str | None:
        """Where a path's links lead, if that is in the workspace."""
        inside, found, rest = self.reader.resolve(path).partition(f"{self.reader.root}/")
        return rest if found and not inside else None

    def files_under(self, folder: str) -> list[str]:
        """The files that are under a folder, and those that were."""
        found, waiting = [path for path in self.edits if path.startswith(f"{folder}/")], [folder]
        while waiting and len(found) < MAX_LISTED:
            folders, files = self.reader.entries(at := waiting.pop())
            found += [f"{at}/{name}" for name in files]
            waiting += [f"{at}/{name}" for name in folders if not name.startswith((".", "__pycache__"))]
        return found


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "surrogateescape")
