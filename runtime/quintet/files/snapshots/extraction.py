"""Writing stored files, and the workspace's own, into a folder that no command has seen yet. It blocks."""

import os
import shutil
import stat
from collections.abc import Mapping
from contextlib import suppress

from quintet_actors.errors import WorkspaceError

from .. import disk
from .entries import entry_at
from .history import Snapshots
from .object_store import IGNORED, split_entry
from .scan import BYTES_PER_STEP

STEPS_PER_FILE = 8


def extract(snapshots: Snapshots, entries: Mapping[str, str], target: str) -> None:
    """Give each of these paths its entry, in place of any file or link. Their times are now."""
    snapshots.spend(STEPS_PER_FILE * len(entries))
    for folder in {path.rpartition("/")[0] for path in entries}:
        os.makedirs(f"{target}/{folder}", exist_ok=True)
    for path, entry in entries.items():
        mode, digest = split_entry(entry)
        data, copy = snapshots.objects.get(digest), f"{target}/{path}"
        snapshots.spend(len(data or b"") // BYTES_PER_STEP)
        with suppress(FileNotFoundError):
            os.unlink(copy)
        if data is None:
            copy_path(snapshots, path, target)
            if entry_at(snapshots.root, path, snapshots.objects) != entry.removesuffix(IGNORED):
                shown = disk.display(path)
                raise WorkspaceError(f"{shown} has changed, and was too large to keep, so it cannot be shown.")
        elif stat.S_ISLNK(mode):
            os.symlink(data, copy)
        else:
            with open(copy, "xb") as file:
                file.write(data)
                os.fchmod(file.fileno(), stat.S_IMODE(mode))


def copy_path(snapshots: Snapshots, path: str, target: str) -> None:
    """Copy a file, link or tree of the workspace, with its times. What has gone or may not be read is left out.

    No link is followed, even one that a running command swaps in meanwhile.
    """

    def copy(parent: int, name: str, path: str) -> None:
        with suppress(FileNotFoundError, PermissionError):
            status, made = os.lstat(name, dir_fd=parent), f"{target}/{path}"
            snapshots.spend(STEPS_PER_FILE + status.st_size // BYTES_PER_STEP)
            with suppress(FileNotFoundError, IsADirectoryError, PermissionError):
                os.unlink(made)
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
