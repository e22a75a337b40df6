"""Unified diffs in git's style, bounded in time and size."""

import difflib
import json
import re
import stat
from collections.abc import Iterator
from typing import NamedTuple

from .disk import display

# Nobody reads a longer diff of one file, and larger files are generated.
MAX_TEXT_BYTES = 2 << 20
# Matching lines can take quadratic time. A longer changed stretch is matched piece by piece.
MAX_MATCHED_LINES = 2000
CONTEXT_LINES = 3
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class Side(NamedTuple):
    mode: int  # 0 where there is no file
    data: bytes | None  # None if the contents are not at hand


ABSENT = Side(0, b"")


def unified(path: str, old: Side, new: Side) -> str:
    if old.mode and new.mode and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return unified(path, old, ABSENT) + unified(path, ABSENT, new)
    a, b = _quoted(f"a/{display(path)}"), _quoted(f"b/{display(path)}")
    head = f"diff --git {a} {b}\n{_modes(old.mode, new.mode)}"
    a, b = a if old.mode else "/dev/null", b if new.mode else "/dev/null"
    if old.data == new.data is not None:
        return head if old.mode != new.mode else ""
    if old.data is None or new.data is None or max(len(old.data), len(new.data)) > MAX_TEXT_BYTES:
        return f"{head}Files {a} and {b} differ\n"
    if b"\0" in old.data or b"\0" in new.data:
        return f"{head}Binary files {a} and {b} differ\n"
    hunks = b"".join(_hunks(_LINE.findall(old.data), _LINE.findall(new.data)))
    return f"{head}--- {a}\n+++ {b}\n{hunks.decode(errors='replace')}"


def _quoted(name: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return name if quoted[1:-1] == name else quoted


def _modes(old: int, new: int) -> str:
    if not (old and new):
        return f"{'new' if new else 'deleted'} file mode {old or new:o}\n"
    return f"old mode {old:o}\nnew mode {new:o}\n" if old != new else ""


class _Matcher(difflib.SequenceMatcher[bytes]):
    """Skips equal lines in linear time, and searches only a bounded window after each difference."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self.a, self.b = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        old, new, i, j = self.a, self.b, 0, 0
        blocks: list[difflib.Match] = []
        while i < len(old) and j < len(new):
            found = _next_blocks(old[i : i + MAX_MATCHED_LINES], new[j : j + MAX_MATCHED_LINES])
            for a, b, size in found:
                if blocks and (last := blocks[-1]).a + last.size == i + a and last.b + last.size == j + b:
                    blocks[-1] = last._replace(size=last.size + size)
                else:
                    blocks.append(difflib.Match(i + a, j + b, size))
            a, b, size = found[-1] if found else (MAX_MATCHED_LINES, MAX_MATCHED_LINES, 0)
            i, j = i + a + size, j + b + size
        return [*blocks, difflib.Match(len(old), len(new), 0)]


def _next_blocks(old: list[bytes], new: list[bytes]) -> list[difflib.Match]:
    if same := next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))):
        return [difflib.Match(0, 0, same)]
    return difflib.SequenceMatcher(None, old, new).get_matching_blocks()[:-1]


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Matcher(old, new).get_grouped_opcodes(CONTEXT_LINES):
        yield b"@@ -%s +%s @@\n" % (_span(group[0][1], group[-1][2]), _span(group[0][3], group[-1][4]))
        for tag, i, i_end, j, j_end in group:
            yield from _marked(b" " if tag == "equal" else b"-", old[i:i_end])
            if tag != "equal":
                yield from _marked(b"+", new[j:j_end])


def _span(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    return (mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines)
