"""The walk of a layered copy. What the copy has not written is as its snapshot has it, and is not looked at."""

import os
from contextlib import suppress
from typing import NamedTuple

from ..ignore_rules import Scope
from .object_store import ObjectStore, Trees
from .scan import VANISHED, Listing, Scan, Spend


class Layers(NamedTuple):
    written: str  # the folder that holds all that the copy has written
    tree: str  # that was checked out


class LayeredScan(Scan):
    def __init__(
        self, layers: Layers, root: str, objects: ObjectStore, known: dict[str, Listing], spend: Spend
    ) -> None:
        super().__init__(root, objects, known, spend, None)
        self._written, self._trees = layers.written, Trees(objects, layers.tree)

    def _judged(self, fd: int, scope: Scope, names: list[str], keeps: bool) -> Listing:
        written: set[str] = set()
        with suppress(*VANISHED):
            written.update(os.listdir(f"{self._written}/{scope.folder}"))
        found = super()._judged(fd, scope, [name for name in names if name.removesuffix("/") in written], keeps)
        if unwritten := [name for name in names if name.removesuffix("/") not in written]:
            entries = self._trees.of(scope.folder)
            found.places.update({name: entries[name] for name in unwritten if name in entries})
        return found
