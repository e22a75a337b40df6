"""Making the copy that a view shows: a snapshot's files, and the workspace's ignored ones. It blocks."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.state.yardstick import Replacements, Version

from .. import disk
from . import base
from .extraction import copy_path, extract
from .history import Snapshots
from .object_store import UNCHECKED, Trees, run_of, split_entry, tree_of
from .scan import VANISHED

# An ignored folder within both is copied even where it could be layered, since a mount point cannot be removed.
MAX_COPIED_ENTRIES, MAX_COPIED_BYTES = 200, 8 << 20
# So is a snapshot within this, in a fraction of a second, since a layer's folders cannot be renamed, only moved.
MAX_COPIED_FILES = 2000


@frozen(kw_only=True)
class Checkout:
    """What to put in `target`. See `Environment.view` for the first two."""

    snapshot: str
    extra: Replacements
    target: str
    base: Path | None = None  # the one that `target` shows already
    layered: Collection[str] = ()  # the ignored folders that it shows already


def plan_layers(snapshots: Snapshots, wanted: Checkout, layered: Collection[str]) -> tuple[bool, list[str]]:
    """Whether the snapshot is large, and the ignored folders to layer, which get empty ones in the target.

    `layered` are the workspace's own, when this is a view of a view.
    """
    folders = [
        path
        for path in _not_in(snapshots, wanted.snapshot)
        if path in layered or (path.endswith("/") and _is_large(f"{snapshots.root}/{path}"))
    ]
    for folder in ("", *folders):
        os.makedirs(f"{wanted.target}/{folder}", exist_ok=True)
    return sum(len(listing.names) for listing in snapshots.listings.values()) > MAX_COPIED_FILES, folders


def check_out(snapshots: Snapshots, wanted: Checkout) -> None:
    """Fill the target. It may hold a part of this already, from a try in a thread."""
    target, layered = wanted.target, tuple(wanted.layered)
    os.makedirs(target, exist_ok=True)
    if wanted.base:
        differing = base.differences(snapshots, wanted.snapshot, wanted.base)
    else:
        differing = {path: entry for path, _, entry in snapshots.objects.differences("", tree_of(wanted.snapshot))}
    for path in differing:
        if not differing[path] and not path.startswith(layered):
            _remove(target, path)
    extract(snapshots, {path: entry for path, entry in differing.items() if entry}, target)
    for path in _not_in(snapshots, wanted.snapshot):
        if path not in layered:
            with suppress(FileExistsError), disk.parent_of(target, path := path.rstrip("/"), create=True):
                copy_path(snapshots, path, target)
    empty = {
        folder for folder, _ in _seen_folders(snapshots, wanted.snapshot) if not snapshots.listings[folder].trees[0]
    }
    for folder in empty and empty & snapshots.folders(run_of(wanted.snapshot)).keys():
        with suppress(FileExistsError, NotADirectoryError), disk.parent_of(target, folder, create=True):
            pass
    # Removals go first, since a file may stand where a folder belongs.
    for path, data in sorted(wanted.extra.items(), key=lambda item: item[1] is not None):
        if {"", ".", ".."} & set(path.split("/")):
            raise WorkspaceError(f"A view's file needs a plain path under the workspace, not {path!r}.")
        if data is None:
            _remove(target, path)
        else:
            _replace(snapshots, target, path, data)


def _seen_folders(snapshots: Snapshots, snapshot: str) -> Iterator[tuple[str, list[str]]]:
    """The folders that snapshots see, as of the last look, each with the names in it that they do not."""
    snapshots.look_unless_listed(snapshot)
    trees, waiting = Trees(snapshots.objects, tree_of(snapshot)), [""]
    while waiting:
        listing = snapshots.listings[folder := waiting.pop()]
        names = [name for name, entry in listing.places.items() if not entry or entry.endswith(UNCHECKED)]
        if UNCHECKED in listing.flags:
            names += [name for name, flag in zip(listing.names, listing.flags, strict=True) if flag == UNCHECKED]
        for name, flag, _ in listing.subfolders:
            if flag and not trees.entry(folder + name):  # it is ignored, and holds nothing that is protected
                names.append(name[:-1])
            else:
                waiting.append(folder + name)
        snapshots.spend(1 + len(names))
        yield folder, names


def _not_in(snapshots: Snapshots, snapshot: str) -> Iterator[str]:
    """The topmost paths that a snapshot lacks for not seeing them. Folders end with a slash.

    What it has at such a path, or a file or link of it on the way there, comes first.
    """
    trees = Trees(snapshots.objects, tree_of(snapshot))
    for path in (folder + name for folder, names in _seen_folders(snapshots, snapshot) for name in names):
        if not any(map(trees.entry, (*disk.folders_above(path), path, f"{path}/"))):
            yield f"{path}/" if _is_folder(f"{snapshots.root}/{path}") else path


def _replace(snapshots: Snapshots, target: str, path: str, given: bytes | Version) -> None:
    mode: int | None = None
    data: bytes | Version | None = given
    if isinstance(given, Version):
        mode, digest = split_entry(given.id)
        data = snapshots.objects.get(digest)
    if isinstance(data, bytes):  # else it was too large to keep
        for step in (*disk.folders_above(path), path):  # a folder may have become a file, or the other way round
            is_folder = _is_folder(place := f"{target}/{step}")
            if is_folder and step == path:
                shutil.rmtree(place)
            elif not is_folder and step != path and os.path.lexists(place):
                os.unlink(place)
        disk.put(target, path, data, mode)


def _remove(target: str, path: str) -> None:
    """Remove a file or link, if one is there, and the folders that this leaves empty."""
    with suppress(*VANISHED), disk.parent_of(target, path) as (folder, name):
        if not _is_folder(f"{target}/{path}"):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
        with suppress(OSError):
            while path := os.path.dirname(path):
                os.rmdir(f"{target}/{path}")


def _is_folder(place: str) -> bool:
    with suppress(OSError):
        return stat.S_ISDIR(os.lstat(place).st_mode)
    return False


def _is_large(folder: str) -> bool:
    entries = size = 0
    for _, folders, files, fd in os.fwalk(folder):
        entries += len(folders) + len(files)
        with suppress(OSError):
            size += sum(os.lstat(name, dir_fd=fd).st_size for name in files[:MAX_COPIED_ENTRIES])
        if entries > MAX_COPIED_ENTRIES or size > MAX_COPIED_BYTES:
            return True
    return False
