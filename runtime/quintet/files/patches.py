"""Patches that `git apply` takes, whatever the files' names, sizes and contents."""

import hashlib
import stat
import zlib
from base64 import b85encode
from string import ascii_lowercase, ascii_uppercase

from .diffs import ABSENT, Side, header, hunks, names_of

# Matching the lines of a larger file takes too much memory, so it goes in whole, as a binary one does.
MAX_TEXT_BYTES = 16 << 20
_LENGTH_MARKS = (ascii_uppercase + ascii_lowercase).encode()  # the first letter of a binary line gives its length


def patch(path: str, old: Side, new: Side, old_id: str = "") -> bytes:
    """The new contents must be at hand. If the old are not, `old_id` is their `blob_id`."""
    assert new.data is not None
    if old.mode and new.mode and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return patch(path, old, ABSENT, old_id) + patch(path, ABSENT, new)
    old, new = old._replace(mode=_git_mode(old.mode)), new._replace(mode=_git_mode(new.mode))
    head, before, after = header(path, old.mode, new.mode).encode(), old.data, new.data or b""
    if before == after:
        return head if old.mode != new.mode else b""
    if before is not None and _is_text(before) and _is_text(after):
        return head + "--- {}\n+++ {}\n".format(*names_of(path, old.mode, new.mode)).encode() + hunks(before, after)
    ids = f"{old_id or _id_of(old)}..{_id_of(new)}"
    way_back = b"" if before is None else _literal(before)
    return head + f"index {ids}\nGIT binary patch\n".encode() + _literal(after) + way_back


def blob_hash(size: int) -> "hashlib._Hash":
    """Given contents of this size, it makes the id by which git knows them."""
    return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)


def blob_id(data: bytes) -> str:
    (found := blob_hash(len(data))).update(data)
    return found.hexdigest()


def _id_of(side: Side) -> str:
    return blob_id(side.data) if side.mode and side.data is not None else "0" * 40


def _git_mode(mode: int) -> int:
    if not stat.S_ISREG(mode):
        return stat.S_IFMT(mode)
    return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)


def _is_text(data: bytes) -> bool:
    return len(data) <= MAX_TEXT_BYTES and b"\0" not in data


def _literal(data: bytes) -> bytes:
    packed, width = zlib.compress(data, 1), len(_LENGTH_MARKS)
    rows = (packed[at : at + width] for at in range(0, len(packed), width))
    body = b"".join(b"%c%s\n" % (_LENGTH_MARKS[len(row) - 1], b85encode(row, pad=True)) for row in rows)
    return b"literal %d\n%s\n" % (len(data), body)
