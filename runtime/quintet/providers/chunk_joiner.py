"""Joins the HTTP chunks that arrive in one read.

Servers send a chunk for each token, and a busy host reads many at once. h11 spends more on a chunk than Quintet does on
its event, so it is given them as one. It still reads and judges every reply: anything unusual reaches it unchanged.
"""

import re

_HEAD = re.compile(rb"HTTP/1\.1 200 [^\r\n]*+\r\n(?:[^\r\n]++\r\n)*+\r\n")
_SIZE = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,7})\r\n")


class ChunkJoiner:
    """Rewrites the reads of one reply, until its last chunk or the first thing that is no plain chunk."""

    __slots__ = ("_joining", "_skip")

    def __init__(self) -> None:
        self._joining = True
        self._skip: int | None = None  # the bytes before the next chunk begins; None before the head

    def join(self, data: bytes) -> bytes:
        if self._skip is None:
            self._skip = head.end() if (head := _HEAD.match(data)) else 0
            self._joining = b"\r\ntransfer-encoding: chunked\r\n" in data[: self._skip].lower()
        if not self._joining:
            return data
        start = end = following = self._skip
        parts = []
        while size := _SIZE.match(data, following):
            following = size.end() + int(size[1], 16) + 2
            if not data.startswith(b"\r\n", following - 2):
                self._joining = following > len(data)
                break
            parts.append(data[size.end() : following - 2])
            end = following
        self._skip = following - len(data)
        self._joining &= self._skip >= 0
        if len(parts) < 2:
            return data
        body = b"".join(parts)
        return b"%b%x\r\n%b\r\n%b" % (data[:start], len(body), body, data[end:])
