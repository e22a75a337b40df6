"""Where a workspace's files really are: at its own path or, for a view, in a copy."""

import os
from collections.abc import Mapping
from pathlib import Path

from attrs import Factory, frozen


@frozen
class Placement:
    """Commands see at `root` what is stored in `source`.

    A large ignored folder is not copied. Its copy holds only what the view wrote, over the folders that `layers` lists
    for it, topmost first.
    """

    root: Path
    source: Path
    layers: Mapping[Path, tuple[Path, ...]] = Factory(dict)  # by the folder's path under `root`

    @property
    def is_copy(self) -> bool:
        return self.root != self.source

    def layer_of(self, path: Path) -> Path | None:
        """The layered folder that is at or above a path."""
        return next((step for step in (path, *path.parents) if step in self.layers), None) if self.layers else None

    def in_source(self, path: Path) -> Path:
        return self.source / path.relative_to(self.root) if self.is_copy and path.is_relative_to(self.root) else path

    def shown(self, path: Path) -> Path:
        return self.root / path.relative_to(self.source) if self.is_copy and path.is_relative_to(self.source) else path

    def on_disk(self, path: Path) -> Path:
        """Where the file that is shown at `path` is stored. For a layered folder, that is its lowest part."""
        top = self.in_source(path)
        if not (layer := self.layer_of(path)):
            return top
        candidates = (top, *(lower / path.relative_to(layer) for lower in self.layers[layer]))
        found = list(filter(os.path.lexists, candidates)) or [top]
        return found[-1] if os.path.isdir(found[0]) and not os.path.islink(found[0]) else found[0]

    def resolve(self, path: Path) -> Path:
        """The path with its links resolved, as commands would see it."""
        return self.shown(Path(os.path.realpath(self.in_source(path))))
