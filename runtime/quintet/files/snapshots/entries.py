"""Entries: what a tree says of one file. An entry is "MODE-DIGEST", perhaps with a flag after it. "" is no file."""

import os
import stat
from contextlib import suppress
from io import BufferedReader

from .. import disk
from ..patches import blob_hash, blob_id
from .keeping import Allowance, is_source
from .object_store import FLAGS, PIECE_BYTES, ObjectStore, digest_of, digest_of_file

# Hashing a larger file would take many seconds, so its times and size stand for it.
MAX_HASHED_BYTES = 1 << 30
PLACE = "160000-"  # starts the entry of a folder whose files are not recorded


def plain(entry: str) -> str:
    return entry.rstrip(FLAGS)


def entry_of(
    folder: int, name: str, status: os.stat_result, objects: ObjectStore, allowance: Allowance, group: str | None
) -> str:
    """Record a file or link. `group` is as in `Allowance.takes`. Pipes, sockets and devices have no entry."""
    if stat.S_ISLNK(status.st_mode):
        return f"{stat.S_IFLNK:o}-{objects.put(os.fsencode(os.readlink(name, dir_fd=folder)))}"
    if not stat.S_ISREG(status.st_mode):
        return ""
    size, ignored = status.st_size, group is not None
    if ignored and not allowance.takes(size, group):
        return outline(name, status)
    if size <= MAX_HASHED_BYTES:
        with suppress(PermissionError), disk.open_in(folder, name) as file:
            if objects.borrowed and objects.borrowed.size(blob := _blob_id_of_file(file, size)) is not None:
                return f"{status.st_mode:o}-{blob}"
            kept = ignored or is_source(size, file.peek()) or allowance.takes(size, None)
            return f"{status.st_mode:o}-{objects.put_file(file) if kept else _hash_only(file, size, objects)}"
    return _by_times(status)


def outline(name: str, status: os.stat_result) -> str:
    """An entry that is made without reading, and that stays the same when the file or folder is moved."""
    if stat.S_ISDIR(status.st_mode):
        return PLACE + digest_of(b"%d %s" % (status.st_ino, os.fsencode(name)))
    return f"{status.st_mode:o}-{digest_of(b'%d %d %d' % (status.st_ino, status.st_size, status.st_mtime_ns))}"


def _by_times(status: os.stat_result) -> str:
    identity = status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode
    return f"{status.st_mode:o}-{digest_of(repr(identity).encode())}"


def _hash_only(file: BufferedReader, size: int, objects: ObjectStore) -> str:
    """Git's id is noted too, since a patch that replaces or deletes the file needs it."""
    blob, digest = _blob_id_of_file(file, size), digest_of_file(file)
    objects.rows("REPLACE INTO blob_ids VALUES (?, ?)", digest, blob)
    return digest


def _blob_id_of_file(file: BufferedReader, size: int) -> str:
    """Git's id of a file, which can then be read again."""
    blob = blob_hash(size)
    while piece := file.read(PIECE_BYTES):
        blob.update(piece)
    file.seek(0)
    return blob.hexdigest()


def entry_at(root: str, path: str, objects: ObjectStore) -> str:
    """Record whatever file or link is at a path now."""
    try:
        with disk.parent_of(root, path) as (folder, name):
            return entry_of(folder, name, os.lstat(name, dir_fd=folder), objects, Allowance(), None)
    except (FileNotFoundError, NotADirectoryError):
        return ""


def status_at(root: str, path: str) -> os.stat_result | None:
    try:
        with disk.parent_of(root, path) as (folder, name):
            return os.lstat(name, dir_fd=folder)
    except (FileNotFoundError, NotADirectoryError):
        return None


def entries_at(root: str, path: str) -> set[str]:
    """Each entry that would be true of a path now. Nothing is stored."""
    if (status := status_at(root, path)) is None:
        return {""}
    with disk.parent_of(root, path) as (folder, name):
        if stat.S_ISLNK(status.st_mode):
            target = os.fsencode(os.readlink(name, dir_fd=folder))
            return {f"{stat.S_IFLNK:o}-{digest}" for digest in (digest_of(target), blob_id(target))}
        if not stat.S_ISREG(status.st_mode):
            return {"", outline(name, status)}
        found = {outline(name, status), _by_times(status)}
        if status.st_size <= MAX_HASHED_BYTES:
            with suppress(PermissionError), disk.open_in(folder, name) as file:
                digests = _blob_id_of_file(file, status.st_size), digest_of_file(file)
                found.update(f"{status.st_mode:o}-{digest}" for digest in digests)
        return found
