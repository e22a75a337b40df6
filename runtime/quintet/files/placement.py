"""Where a workspace's files really are: at its own path or, for a view, in a copy."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import Factory, frozen

MAX_LINKS = 40  # on the way to one file, as in Linux


@frozen
class Placement:
    """Commands see at `root` what is stored in `source`.

    A layered folder is not copied. `source` holds only what was written in it, over the folders that `layers` lists
    for it, topmost first. They are mounted together on `source`, in a mount namespace of the view's own.
    """

    root: Path
    source: Path
    layers: Mapping[Path, tuple[Path, ...]] = Factory(dict)  # by the folder's path under `root`, or `root` itself
    holder: int | None = None  # a process in that namespace
    mounted_at: int = 0  # by the clock of file times
    enter: Sequence[str] = ()  # the words that run a program in it

    @property
    def is_copy(self) -> bool:
        return self.root != self.source

    @property
    def merged(self) -> Path:
        """Where this process finds all the files. `realpath` would lose the way there."""
        return Path(f"/proc/{self.holder}/root{self.source}") if self.holder else self.source

    def in_source(self, path: Path) -> Path:
        """Where a program that has entered the namespace finds what is shown at `path`."""
        return self._moved(path, self.root, self.source)

    def on_disk(self, path: Path) -> Path:
        """Where this process finds what is shown at `path`."""
        return self._moved(path, self.root, self.merged)

    def shown(self, path: Path) -> Path:
        return self._moved(self._moved(path, self.merged, self.root), self.source, self.root)

    def resolve(self, path: Path) -> Path:
        """The path with its links resolved, as commands would see it."""
        if not self.is_copy:
            return Path(os.path.realpath(path))
        done, names, links = "", list(reversed(self.shown(path).parts)), 0  # as text, which is many times quicker
        root, merged = str(self.root), str(self.merged)
        while names:
            name = names.pop()
            step = "" if name.startswith("/") else done.rpartition("/")[0] if name == ".." else f"{done}/{name}"
            if links < MAX_LINKS and os.path.islink(stored := _moved(step, root, merged)):
                names += reversed(Path(os.readlink(stored)).parts)
                links += 1
            else:
                done = step
        return Path(done or "/")

    def _moved(self, path: Path, old: Path, new: Path) -> Path:
        return Path(_moved(str(path), str(old), str(new))) if self.is_copy else path


def _moved(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path
