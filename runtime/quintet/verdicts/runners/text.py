"""Small things that the readers of reports share. They block."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from attrs import evolve

from quintet_actors.ports.files import FileReader
from quintet_actors.state.reports import TestResult

MAX_SOURCE_BYTES = 2 << 20


def bytes_of(reader: FileReader, path: str, limit: int = MAX_SOURCE_BYTES) -> bytes:
    """The start of a file, or nothing if it cannot be read."""
    try:
        with reader.open(reader.resolve(path)) as file:
            return file.read(limit)
    except (OSError, ValueError):
        return b""


def text_of(reader: FileReader, path: str) -> str:
    return bytes_of(reader, path).decode("utf-8-sig", "replace")


def relative(reader: FileReader, path: str) -> str:
    """A path that a runner gave, from the workspace's root if it lies under that."""
    path = os.path.normpath(os.path.join(reader.root, path))
    return os.path.relpath(path, reader.root) if f"{path}/".startswith(f"{reader.root}/") else path


def numbered(tests: Iterable[TestResult]) -> Iterator[TestResult]:
    """Tests of one id, told apart by their order."""
    seen: Counter[str] = Counter()
    for test in tests:
        seen[test.id] += 1
        yield test if seen[test.id] == 1 else evolve(test, name=f"{test.name} #{seen[test.id]}")
