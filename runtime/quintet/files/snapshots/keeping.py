"""Which ignored files are recorded for undo, and whose contents are kept."""

import os
from collections import Counter
from enum import IntEnum

from ..ignore_rules import UNSEEN, UNSEEN_PLACES, Scope

# Ignored folders and files that a package manager or a build makes again.
BUILD_FOLDERS = frozenset({"build", "_build", "dist", "target", "obj", "coverage", "vendor", "deps"})
REMADE_FOLDERS = BUILD_FOLDERS | {
    "node_modules", "bower_components", ".venv", "venv", "site-packages", "__pypackages__", ".eggs", ".pnpm-store",
    ".yarn", "Pods", ".terraform", ".direnv", ".dart_tool", ".stack-work", ".cache", ".ccache", ".build", "DerivedData",
    "htmlcov", ".next", ".nuxt", ".svelte-kit", ".angular", ".astro", ".vite", ".zig-cache",
}  # fmt: skip
REMADE_SIGNS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")  # in a folder of any name
REMADE_FILES = (".pyc", ".pyo", ".o", ".class", ".tsbuildinfo")

MAX_KEPT_BYTES = 256 << 20
# Media and data sets must not be copied whole. These bound what one walk keeps of the project's assets, of its loose
# ignored files, and of each ignored folder. Source files count against none.
ASSET_BYTES, IGNORED_FOLDER_BYTES = 1 << 30, 256 << 20
SMALL_SOURCE_BYTES, SOURCE_BYTES = 64 << 10, 8 << 20
BLOCK_BYTES = 4096  # even an empty file takes time to keep


class Keep(IntEnum):
    """What is recorded of an entry that checks do not see."""

    NOTHING = 0
    PLACE = 1  # of a folder: only where it is, so that undo can move it back or say that it is lost
    ALL = 2


def keep_of(folder: int, scope: Scope, name: str) -> Keep:
    """A folder's name ends with a slash."""
    plain = name.removesuffix("/")
    path = scope.folder + plain
    if plain == ".git" and scope.folder:
        return Keep.ALL if name == plain else Keep.PLACE
    if plain in UNSEEN or path.endswith(UNSEEN_PLACES) or path in scope.rules.skip:
        return Keep.NOTHING
    if name == plain:
        return Keep.NOTHING if name.endswith(REMADE_FILES) else Keep.ALL
    if plain in REMADE_FOLDERS or plain.endswith(".egg-info"):
        return Keep.PLACE
    signed = any(os.access(name + sign, os.F_OK, dir_fd=folder) for sign in REMADE_SIGNS)
    return Keep.PLACE if signed else Keep.ALL


class Allowance:
    """What one walk may still keep."""

    def __init__(self) -> None:
        self._spent: Counter[str | None] = Counter()

    def takes(self, size: int, group: str | None) -> bool:
        """`group` is an ignored file's topmost ignored folder, "" if it has none, and None for an asset."""
        limit = IGNORED_FOLDER_BYTES if group else ASSET_BYTES
        if size > MAX_KEPT_BYTES or self._spent[group] + size > limit:
            return False
        self._spent[group] += max(size, BLOCK_BYTES)
        return True


def is_source(size: int, start: bytes) -> bool:
    return size <= SMALL_SOURCE_BYTES or (size <= SOURCE_BYTES and b"\0" not in start)
