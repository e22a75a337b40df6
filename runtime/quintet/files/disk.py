"""Reading and writing under a root. No link is followed, even one that a running command swaps in meanwhile."""

import errno
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader

from quintet_actors.errors import ToolError

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_DRAFT = re.compile(r"\.quintet-[0-9a-f]{12}")
_BOUND_TO_CONTENTS = {"security.capability", "security.ima", "security.evm"}


@contextmanager
def reported(action: str, path: str) -> Iterator[None]:
    """Turn a failure on a path that the model named into a result that it can read."""
    try:
        yield
    except OSError as error:
        advice = " Use glob to find files." if error.errno in (errno.ENOENT, errno.EISDIR) else ""
        raise ToolError(f"Cannot {action} {display(path)}: {error.strerror}.{advice}") from None


def display(path: str) -> str:
    """A path as well-formed text. Bytes that are not UTF-8 are written as escapes."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def folders_above(path: str) -> list[str]:
    """Those on the way to a relative path, topmost first, with no slash at their ends."""
    return [path[:at] for at, letter in enumerate(path) if letter == "/"]


@contextmanager
def parent_of(root: str, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The open folder that holds a normalised relative path, and the path's last name."""
    *folders, name = path.split("/")
    fd = os.open(root, FOLDER_FLAGS)
    try:
        for folder in folders:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=fd)
            fd, outer = os.open(folder, FOLDER_FLAGS, dir_fd=fd), fd
            os.close(outer)
        yield fd, name
    finally:
        os.close(fd)


def open_in(folder: int | None, name: str) -> BufferedReader:
    """Open a regular file for reading. Anything else is an OSError, and a pipe does not block."""
    return as_file(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder))


def as_file(fd: int) -> BufferedReader:
    if not stat.S_ISREG(mode := os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(errno.EISDIR, "Is a folder") if stat.S_ISDIR(mode) else OSError(errno.EINVAL, "Not a plain file")
    return open(fd, "rb")


def open_exactly(path: str, flags: int) -> int:
    """Open an absolute path that has no link on its way, not even for a moment. It needs Linux."""
    fd = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if os.readlink(f"/proc/self/fd/{fd}") != path:
        os.close(fd)
        raise OSError(errno.ELOOP, "A link is in the way", path)
    return fd


def open_file(root: str, path: str) -> BufferedReader:
    with parent_of(root, path) as (folder, name):
        return open_in(folder, name)


def put(root: str, path: str, data: bytes, mode: int | None = None, *, drafts: str | None = None) -> None:
    """Replace a file all at once, or not at all. It keeps its owner and attributes, and its mode unless one is given.

    The new file is drafted in the folder `drafts` if that is on the same mount, and otherwise beside the old.
    """
    with parent_of(root, path, create=True) as (folder, name):
        if drafts:
            os.makedirs(drafts, 0o700, exist_ok=True)
            try:
                with parent_of(drafts, "") as (elsewhere, _):
                    if os.fstat(elsewhere).st_dev == os.fstat(folder).st_dev:
                        return _replace(elsewhere, folder, name, data, mode)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
        return _replace(folder, folder, name, data, mode)


def _replace(drafts: int, folder: int, name: str, data: bytes, mode: int | None) -> None:
    draft = f".quintet-{os.urandom(6).hex()}"
    try:
        if mode is not None and stat.S_ISLNK(mode):
            os.symlink(data, draft, dir_fd=drafts)
        else:
            _write(drafts, draft, data, mode, _status(folder, name), _attributes(folder, name))
        os.replace(draft, name, src_dir_fd=drafts, dst_dir_fd=folder)
    except OSError:
        with suppress(OSError):
            os.unlink(draft, dir_fd=drafts)
        raise


def remove_drafts(root: str, folder: str) -> None:
    """Delete what a `put` that was killed has left in a folder."""
    with parent_of(root, os.path.join(folder, "")) as (fd, _):
        for name in filter(_DRAFT.fullmatch, os.listdir(fd)):
            os.unlink(name, dir_fd=fd)


def _status(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def _attributes(folder: int, name: str) -> dict[str, bytes]:
    """A file's extended attributes, its access control list among them. Python reads them on Linux alone."""
    if sys.platform == "linux":
        path = f"/proc/self/fd/{folder}/{name}"
        with suppress(OSError):
            keys = set(os.listxattr(path, follow_symlinks=False)) - _BOUND_TO_CONTENTS
            return {key: os.getxattr(path, key, follow_symlinks=False) for key in keys}
    return {}


def _write(
    folder: int, name: str, data: bytes, mode: int | None, old: os.stat_result | None, attributes: dict[str, bytes]
) -> None:
    if mode is None and old and stat.S_ISREG(old.st_mode):
        mode = old.st_mode
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600, dir_fd=folder)
    with open(fd, "wb") as file:
        file.write(data)
        file.flush()
        if old:
            with suppress(OSError):  # only root may give a file away
                os.fchown(fd, old.st_uid, old.st_gid)
        for key, value in attributes.items():
            with suppress(OSError):  # some are root's to set
                os.setxattr(fd, key, value)
        if mode is not None:
            os.fchmod(fd, stat.S_IMODE(mode))
        os.fsync(fd)
