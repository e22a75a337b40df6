"""Unified diffs in git's style, bounded in time and size."""

import difflib
import re
import stat
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count, pairwise
from operator import itemgetter, ne
from typing import NamedTuple

# Nobody reads a longer diff of one file, and larger files are generated.
MAX_TEXT_BYTES = 2 << 20
# Matching lines can take quadratic time. A longer changed stretch is first split at its unique lines.
MAX_MATCHED_LINES = 500
# Repeated lines can take cubic time. After this many comparisons in one file, changed stretches are given whole.
MAX_COMPARISONS = 1_000_000
CONTEXT_LINES = 3
_UNSAFE_IN_NAMES = re.compile('["\\\\\x00-\x1f\x7f\udc80-\udcff]')
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_LOOKS_DATED = re.compile(r" $| \d\d+-\d\d-\d\d")  # a patch may have a time after the name
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class Side(NamedTuple):
    mode: int  # 0 where there is no file
    data: bytes | None  # None if the contents are not at hand


ABSENT = Side(0, b"")


def unified(path: str, old: Side, new: Side) -> str:
    """A diff to be read. Binary and huge files are only named."""
    if old.mode and new.mode and stat.S_IFMT(old.mode) != stat.S_IFMT(new.mode):
        return unified(path, old, ABSENT) + unified(path, ABSENT, new)
    head, (a, b) = header(path, old.mode, new.mode), names_of(path, old.mode, new.mode)
    if old.data == new.data is not None:
        return head if old.mode != new.mode else ""
    if old.data is None or new.data is None or max(len(old.data), len(new.data)) > MAX_TEXT_BYTES:
        return f"{head}Files {a} and {b} differ\n"
    if b"\0" in old.data or b"\0" in new.data:
        return f"{head}Binary files {a} and {b} differ\n"
    return f"{head}--- {a}\n+++ {b}\n{hunks(old.data, new.data).decode(errors='replace')}"


def header(path: str, old_mode: int, new_mode: int) -> str:
    return f"diff --git {_quoted('a/' + path)} {_quoted('b/' + path)}\n{_modes(old_mode, new_mode)}"


def names_of(path: str, old_mode: int, new_mode: int) -> tuple[str, str]:
    return _quoted(f"a/{path}") if old_mode else "/dev/null", _quoted(f"b/{path}") if new_mode else "/dev/null"


def _quoted(name: str) -> str:
    """As git writes a name: in quotes, with escapes, if it would else be misread."""
    escaped = _UNSAFE_IN_NAMES.sub(lambda found: _ESCAPES.get(found[0]) or f"\\{ord(found[0]) & 0xFF:03o}", name)
    return name if escaped == name and not _LOOKS_DATED.search(name) else f'"{escaped}"'


def _modes(old: int, new: int) -> str:
    if not (old and new):
        return f"{'new' if new else 'deleted'} file mode {old or new:o}\n"
    return f"old mode {old:o}\nnew mode {new:o}\n" if old != new else ""


def lines_of(data: bytes) -> list[bytes]:
    return _LINE.findall(data)


def matching_lines(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, int, int]]:
    """The stretches that are equal, as their starts and their lengths, in order."""
    return _matches(old, new, 0, 0, _BoundedMatcher(), split=True)


class _BoundedMatcher(difflib.SequenceMatcher[bytes]):
    """Finds no more matches once it has made `MAX_COMPARISONS`."""

    def __init__(self) -> None:
        super().__init__(None, [], [])
        self.left = MAX_COMPARISONS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if self.left <= 0:
            return difflib.Match(alo, blo, 0)
        self.left -= sum(1 + self._counts[line] for line in self._old[alo:ahi])
        return super().find_longest_match(alo, ahi, blo, bhi)

    def blocks(self, old: list[bytes], new: list[bytes]) -> list[difflib.Match]:
        self._old, self._counts = old, Counter(new)
        self.set_seqs(old, new)
        return self.get_matching_blocks()


class _Grouper(difflib.SequenceMatcher[bytes]):
    """Groups the lines that `matching_lines` pairs into hunks."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        super().__init__(None, [], [])
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[list[int]] = []
        for i, j, size in matching_lines(self._old, self._new):
            if blocks and (last := blocks[-1])[0] + last[2] == i and last[1] + last[2] == j:
                last[2] += size
            elif size:
                blocks.append([i, j, size])
        return [difflib.Match(*block) for block in (*blocks, [len(self._old), len(self._new), 0])]


def _matches(
    old: list[bytes], new: list[bytes], i: int, j: int, matcher: _BoundedMatcher, *, split: bool
) -> Iterator[tuple[int, int, int]]:
    """`matching_lines` for the parts that start at the lines `i` and `j`."""
    head = _equal_lines(old, new)
    tail = _equal_lines(old[head:][::-1], new[head:][::-1])
    yield i, j, head
    old, new, i, j = old[head : len(old) - tail], new[head : len(new) - tail], i + head, j + head
    if 1 < len(old) * len(new) <= MAX_MATCHED_LINES**2:
        yield from ((i + a, j + b, n) for a, b, n in matcher.blocks(old, new))
    elif split:
        for (a, b), (a_end, b_end) in pairwise([(0, 0), *_anchors(old, new), (len(old), len(new))]):
            yield from _matches(old[a:a_end], new[b:b_end], i + a, j + b, matcher, split=False)
    yield i + len(old), j + len(new), tail


def _equal_lines(old: list[bytes], new: list[bytes]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The most lines that occur once in each text and in the same order, as in patience diff."""
    olds, news, places = Counter(old), Counter(new), {line: j for j, line in enumerate(new)}
    ends: list[tuple[int, int]] = []  # of the best chain of each length
    before: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((i, places[line]) for i, line in enumerate(old) if olds[line] == news[line] == 1):
        length = bisect_left(ends, pair[1], key=itemgetter(1))
        ends[length : length + 1], before[pair] = [pair], ends[length - 1] if length else None
    chain = ends[-1:]
    while chain and (earlier := before[chain[-1]]):
        chain.append(earlier)
    return chain[::-1]


def hunks(old: bytes, new: bytes) -> bytes:
    return b"".join(_hunks(lines_of(old), lines_of(new)))


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for group in _Grouper(old, new).get_grouped_opcodes(CONTEXT_LINES):
        yield b"@@ -%s +%s @@\n" % (_span(group[0][1], group[-1][2]), _span(group[0][3], group[-1][4]))
        for tag, i, i_end, j, j_end in group:
            yield from _marked(b" " if tag == "equal" else b"-", old[i:i_end])
            if tag != "equal":
                yield from _marked(b"+", new[j:j_end])


def _span(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    return (mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines)
