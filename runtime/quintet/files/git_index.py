"""The entries of git's index, read from its bytes. See gitformat-index(5)."""

import struct
from collections.abc import Iterator
from contextlib import suppress

STAT_BYTES = 40  # at the start of an entry. Its object's id follows, then two bytes of flags
_EXTENDED = 0x40  # in the first of those: two more follow
_STAT = struct.Struct(">II12xI12xI20s")


def entries(index: bytes, id_bytes: int) -> Iterator[tuple[int, bytes]]:
    """The offset of each entry, and its path. A damaged index ends it early."""
    version, count, at, path = int.from_bytes(index[4:8]), int.from_bytes(index[8:12]), 12, b""
    with suppress(IndexError, ValueError):
        for _ in range(count):
            entry, start = at, at + STAT_BYTES + id_bytes + 2
            if index[start - 2] & _EXTENDED:
                start += 2
            if version == 4:  # a number says how much to drop from the end of the previous path
                drop = index[start] & 0x7F
                while index[start] & 0x80:
                    start += 1
                    drop = (drop + 1) << 7 | index[start] & 0x7F
                end = index.index(0, start + 1)
                path, at = path[: len(path) - drop] + index[start + 1 : end], end + 1
            else:  # padded with NULs to a multiple of eight bytes
                end = index.index(0, start)
                path, at = index[start:end], at + (end - at + 8) // 8 * 8
            yield entry, path


def stats(index: bytes) -> list[tuple[int, int, int, int, bytes]]:
    """Of each entry in an index of SHA-1 ids: the seconds and nanoseconds of its change time, inode, size and id."""
    return [_STAT.unpack_from(index, at) for at, _ in entries(index, 20)]
