"""Putting stored files back on disk."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress

from quintet_actors.ports.environment import Undone

from .. import disk
from ..disk import display
from .object_store import IGNORED, ObjectStore, split_entry
from .scan import entry_of


def entry_at(root: str, path: str, objects: ObjectStore) -> str:
    """Store whatever is at a path now."""
    try:
        with disk.parent_of(root, path) as (folder, name):
            return entry_of(folder, name, os.lstat(name, dir_fd=folder), objects)
    except (FileNotFoundError, NotADirectoryError):
        return ""


def restore(
    root: str, objects: ObjectStore, steps: Iterable[tuple[str, str, str]], folders: Mapping[str, int]
) -> Undone:
    """Give each path its wanted entry, if it still has the expected one. `folders` are those that should exist."""
    restored: list[str] = []
    skipped: list[str] = []
    # Removals go first, since a file may stand where a folder belongs, or the other way round.
    for path, wanted, expected in sorted(steps, key=lambda step: bool(step[1])):
        try:
            if (now := entry_at(root, path, objects)) != wanted.removesuffix(IGNORED):
                done = now == expected.removesuffix(IGNORED) and _is_safe(objects, now)
                done = done and _apply(root, objects, path, wanted, folders)
                (restored if done else skipped).append(display(path))
        except OSError:
            skipped.append(display(path))
    return Undone(tuple(sorted(restored)), tuple(sorted(skipped)))


def _is_safe(objects: ObjectStore, entry: str) -> bool:
    """A file that was only hashed may be the last copy of one that the run moved."""
    return not entry or objects.has(split_entry(entry)[1])


def _apply(root: str, objects: ObjectStore, path: str, wanted: str, folders: Mapping[str, int]) -> bool:
    if not wanted:
        _remove(root, path, folders)
        return True
    mode, digest = split_entry(wanted)
    if (data := objects.get(digest)) is None:
        return False
    _make_room(root, path, folders)
    disk.put(root, path, data, mode)
    return True


def _remove(root: str, path: str, folders: Mapping[str, int]) -> None:
    with disk.parent_of(root, path) as (folder, name):
        os.unlink(name, dir_fd=folder)
    with suppress(OSError):  # the first folder that is not empty ends it
        while (path := os.path.dirname(path)) and path + "/" not in folders:
            with disk.parent_of(root, path) as (folder, name):
                os.rmdir(name, dir_fd=folder)


def _make_room(root: str, path: str, folders: Mapping[str, int]) -> None:
    """Bring back missing parents with their modes, and clear away empty folders that stand at the path itself."""
    for way in (path[:at] for at, letter in enumerate(path) if letter == "/"):
        with disk.parent_of(root, way) as (folder, name), suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
            if mode := folders.get(way + "/"):
                os.chmod(name, stat.S_IMODE(mode) | stat.S_IRWXU, dir_fd=folder)
    with disk.parent_of(root, path) as (folder, name), suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            for inner, *_ in os.fwalk(name, topdown=False, dir_fd=folder):
                os.rmdir(inner, dir_fd=folder)
