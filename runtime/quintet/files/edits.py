"""Changing a file's text while every other byte stays as it is. The model writes LF; the file keeps its line ends."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import defaultdict, deque

from quintet_actors.errors import ToolError

LF, CRLF = b"\n", b"\r\n"
MAX_LISTED_MATCHES = 10


def rewrite(data: bytes, content: str) -> bytes:
    """New contents for a whole file, with the byte order mark and the CRLF line ends that it had throughout."""
    new = content.encode()
    if data.count(LF) == data.count(CRLF) > 0 and CRLF not in new:
        new = new.replace(LF, CRLF)
    return BOM_UTF8 + new.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else new


def replace(data: bytes, old: str, new: str, everywhere: bool) -> tuple[bytes, int]:
    """The changed contents and the number of places. ToolError says what the model should mend."""
    text, sought, put = (part.replace(CRLF, LF) for part in (data, old.encode(), new.encode()))
    _check(data, sought, put)
    starts = _starts(text, sought, everywhere)
    returns = [match.start() - n for n, match in enumerate(re.finditer(CRLF, data))]  # where `text` lacks a CR
    pieces, done = [], 0
    for start in starts:
        begin, end = (at + bisect_left(returns, at) for at in (start, start + len(sought)))
        pieces += [data[done:begin], _with_line_ends(put, data, begin, end) if returns and LF in put else put]
        done = end
    return b"".join([*pieces, data[done:]]), len(starts)


def _check(data: bytes, old: bytes, new: bytes) -> None:
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file for a whole file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    if not (old + new).isascii() and data.decode(errors="replace").encode() != data:
        raise ToolError("The file is not UTF-8. Keep `old` and `new` to ASCII, or convert it with the shell first.")


def _starts(text: bytes, old: bytes, everywhere: bool) -> list[int]:
    starts: list[int] = []
    at = text.find(old)
    while at >= 0 and (everywhere or len(starts) < MAX_LISTED_MATCHES):
        starts.append(at)
        at = text.find(old, at + (len(old) if everywhere else 1))
    if not starts:
        raise ToolError(f"`old` is not in the file. {_hint(text, old)}")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(text.count(LF, 0, start) + 1) for start in starts) + (", ..." if at >= 0 else "")
        raise ToolError(f"`old` matches several places (lines {lines}). Add lines around it, or set replace_all.")
    return starts


def _hint(text: bytes, old: bytes) -> str:
    squeezed, sought = (part.translate(None, b" \t") for part in (text, old.strip()))
    if sought and (at := squeezed.find(sought)) >= 0:
        return f"The text at line {squeezed.count(LF, 0, at) + 1} differs from it only in spaces or tabs."
    return "Read the file again and copy the text exactly, without the line numbers."


def _with_line_ends(new: bytes, data: bytes, begin: int, end: int) -> bytes:
    """A line that was there keeps its end, and any other gets that of the line on which the match starts."""
    nearest = data.find(LF, begin) if data.find(LF, begin) >= 0 else data.rfind(LF)
    usual = CRLF if data.endswith(CRLF, 0, nearest + 1) else LF
    ends: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line in data[begin:end].split(LF)[:-1]:
        ends[line.removesuffix(b"\r")].append(CRLF if line.endswith(b"\r") else LF)
    *lines, last = new.split(LF)
    return b"".join(line + (ends[line].popleft() if ends[line] else usual) for line in lines) + last
