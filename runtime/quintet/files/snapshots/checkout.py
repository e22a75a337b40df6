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
from ..ignore_rules import Scope
from .entries import entry_at
from .history import Snapshots
from .object_store import IGNORED, run_of, split_entry, tree_of
from .scan import BYTES_PER_STEP

# An ignored folder within both is copied even where it could be layered, since a mount point cannot be removed.
MAX_COPIED_ENTRIES, MAX_COPIED_BYTES = 200, 8 << 20


@frozen(kw_only=True)
class Checkout:
    """What to put in `target`. See `Environment.view` for the first three."""

    snapshot: str
    only: Collection[str] | None
    extra: Replacements
    target: Path
    may_layer: bool
    layered: Collection[str]  # the folders that are layered already, when this is a view of a view


def check_out(snapshots: Snapshots, wanted: Checkout) -> list[str]:
    """Fill the target. Returns the large ignored folders, which it has left empty for layering."""
    shutil.rmtree(wanted.target, ignore_errors=True)  # what a try in a thread has left
    wanted.target.mkdir(parents=True)
    target, run = os.path.realpath(wanted.target), run_of(wanted.snapshot)
    for path, entry in _entries(snapshots, wanted).items():
        _write_entry(snapshots, target, path, entry)
    folders, layered = snapshots.folders(run), []
    for path, seen in _walk(snapshots, snapshots.scope(run).enter("", False)):
        if seen and path not in folders:
            continue
        # What the snapshot has at this path, or a file or link of it on the way there, comes first.
        with suppress(FileExistsError, NotADirectoryError), disk.parent_of(target, path, create=True):
            if seen:
                continue
            large = path.endswith("/") and wanted.may_layer and _is_large(f"{snapshots.root}/{path}")
            if large or path in wanted.layered:
                layered.append(path)
            else:
                _copy(snapshots, path.rstrip("/"), target)
    # Removals go first, since a file may stand where a folder belongs.
    for path, data in sorted(wanted.extra.items(), key=lambda item: item[1] is not None):
        if {"", ".", ".."} & set(path.split("/")):
            raise WorkspaceError(f"A view's file needs a plain path under the workspace, not {path!r}.")
        _replace(snapshots, target, path, data, in_layer=path.startswith(tuple(layered)))
    return layered


def _replace(snapshots: Snapshots, target: str, path: str, data: bytes | Version | None, *, in_layer: bool) -> None:
    mode = _mode_below(snapshots.root, path) if in_layer else None
    if isinstance(data, Version):
        mode, digest = split_entry(data.id)
        if (data := snapshots.objects.get(digest)) is None:
            return  # it was too large to keep
    if data is not None:
        for step in _steps_to(path):  # a folder may have become a link or a file, or the other way round
            is_folder = os.path.isdir(place := f"{target}/{step}") and not os.path.islink(place)
            if is_folder and step == path:
                shutil.rmtree(place)
            elif not is_folder and step != path and os.path.lexists(place):
                os.unlink(place)
        disk.put(target, path, data, mode)
    elif in_layer:
        with disk.parent_of(target, path, create=True) as (folder, name):
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)  # how an overlay hides a file of a lower layer
    else:
        with suppress(OSError), disk.parent_of(target, path) as (folder, name):
            os.unlink(name, dir_fd=folder)
            while path := os.path.dirname(path):  # until one is not empty
                os.rmdir(f"{target}/{path}")


def _entries(snapshots: Snapshots, wanted: Checkout) -> dict[str, str]:
    """The entry of each file in the view."""

    def files_of(snapshot: str) -> dict[str, str]:
        return {path: entry for path, _, entry in snapshots.objects.differences("", tree_of(snapshot))}

    then = files_of(wanted.snapshot)
    if wanted.only is None:
        return then
    only = {path.rstrip("/") for path in wanted.only}
    chosen = {path: entry for path, entry in then.items() if not only.isdisjoint(_steps_to(disk.display(path)))}
    # A file of then may be a folder now, or the other way round.
    above = {step for path in chosen for step in _steps_to(path)}
    kept = {}
    for path, entry in files_of(snapshots.snapshot(wanted.snapshot)).items():
        steps = _steps_to(path)
        if only.isdisjoint(map(disk.display, steps)) and path not in above and chosen.keys().isdisjoint(steps):
            kept[path] = entry
    return kept | chosen


def _steps_to(path: str) -> list[str]:
    return [*(path[:at] for at, letter in enumerate(path) if letter == "/"), path]


def _write_entry(snapshots: Snapshots, target: str, path: str, entry: str) -> None:
    mode, digest = split_entry(entry)
    data = snapshots.objects.get(digest)
    snapshots.spend(8 + len(data or b"") // BYTES_PER_STEP)
    os.makedirs(os.path.dirname(copy := f"{target}/{path}"), exist_ok=True)
    if data is None:
        _copy(snapshots, path, target)
        if entry_at(snapshots.root, path, snapshots.objects) != entry.removesuffix(IGNORED):
            raise WorkspaceError(f"{disk.display(path)} has changed, and was too large to keep, so it cannot be shown.")
    elif stat.S_ISLNK(mode):
        os.symlink(data, copy)
    else:
        with open(copy, "xb") as file:
            file.write(data)
            os.fchmod(file.fileno(), stat.S_IMODE(mode))


def _walk(snapshots: Snapshots, scope: Scope) -> Iterator[tuple[str, bool]]:
    """The folders that snapshots see (True), and the topmost paths that they do not. Folders end with a slash."""
    for name in _names(snapshots, f"{snapshots.root}/{scope.folder}"):
        path = scope.folder + name
        if (ignored := scope.judge(name)) is None:
            if path.rstrip("/") not in scope.rules.skip and name != "__pycache__/":
                yield path, False
        elif name.endswith("/"):
            yield path, True
            yield from _walk(snapshots, scope.enter(path, ignored))


def _names(snapshots: Snapshots, folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as found:
        names = [item.name + "/" if item.is_dir(follow_symlinks=False) else item.name for item in found]
        snapshots.spend(len(names))
        return names
    return []


def _copy(snapshots: Snapshots, path: str, target: str) -> None:
    """Copy a file, link or tree of the workspace, with its times. What has gone or may not be read is left out.

    No link is followed, even one that a running command swaps in meanwhile.
    """

    def copy(parent: int, name: str, path: str) -> None:
        with suppress(FileNotFoundError, PermissionError):
            status, made = os.lstat(name, dir_fd=parent), f"{target}/{path}"
            snapshots.spend(8 + status.st_size // BYTES_PER_STEP)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(name, dir_fd=parent), made)
            elif stat.S_ISREG(status.st_mode):
                with disk.open_in(parent, name) as source, open(made, "xb") as file:
                    shutil.copyfileobj(source, file)
                os.chmod(made, stat.S_IMODE(status.st_mode))
                os.utime(made, ns=(status.st_atime_ns, status.st_mtime_ns))
            elif stat.S_ISDIR(status.st_mode):
                os.makedirs(made, exist_ok=True)
                fd = os.open(name, disk.FOLDER_FLAGS, dir_fd=parent)
                try:
                    for inner in os.listdir(fd):
                        if f"{path}/{inner}" not in snapshots.skip:
                            copy(fd, inner, f"{path}/{inner}")
                finally:
                    os.close(fd)

    with suppress(FileNotFoundError), disk.parent_of(snapshots.root, path) as (parent, name):
        copy(parent, name, path)


def _is_large(folder: str) -> bool:
    entries = size = 0
    for _, folders, files, fd in os.fwalk(folder):
        entries += len(folders) + len(files)
        with suppress(OSError):
            size += sum(os.lstat(name, dir_fd=fd).st_size for name in files[:MAX_COPIED_ENTRIES])
        if entries > MAX_COPIED_ENTRIES or size > MAX_COPIED_BYTES:
            return True
    return False


def _mode_below(root: str, path: str) -> int | None:
    """A replaced file keeps its mode, also where the original is in a lower layer."""
    return os.stat(f"{root}/{path}").st_mode if os.path.isfile(f"{root}/{path}") else None
