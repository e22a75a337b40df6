"""Merging two sets of changes to one text, line by line."""

from typing import NamedTuple

from .diffs import lines_of, matching_lines


class Merged(NamedTuple):
    data: bytes
    clean: bool  # no lines were changed by both, in different ways


def merge(base: bytes, ours: bytes, theirs: bytes) -> Merged:
    """`base` with the changes of both. Where they clash, and in a binary file, ours stand."""
    if base == ours:
        return Merged(theirs, True)
    if theirs in (base, ours) or any(b"\0" in data for data in (base, ours, theirs)):
        return Merged(ours, theirs in (base, ours))
    texts = old, left, right = lines_of(base), lines_of(ours), lines_of(theirs)
    in_left, in_right = _places(old, left), _places(old, right)
    shared = [(line, in_left[line], in_right[line]) for line in in_left if line in in_right]
    merged, clean, starts = [], True, [0, 0, 0]
    for ends in (*shared, (len(old), len(left), len(right))):
        was, mine, other = (text[start:end] for text, start, end in zip(texts, starts, ends, strict=True))
        merged += (other if mine == was else mine) + old[ends[0] : ends[0] + 1]
        clean = clean and (mine == was or other in (was, mine))
        starts = [end + 1 for end in ends]
    return Merged(b"".join(merged), clean)


def _places(old: list[bytes], new: list[bytes]) -> dict[int, int]:
    """Where each unchanged line is now."""
    return {i + step: j + step for i, j, size in matching_lines(old, new) for step in range(size)}
