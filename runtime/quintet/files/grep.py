"""A program that searches files in any encoding, and prints as ripgrep does.

It is a process of its own because a model's regex may never finish.
"""

import json
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import TextIOWrapper

from . import disk
from .encodings import SAMPLE_BYTES, encoding_of
from .finder import walk
from .patterns import Glob

# Enough of a line to see what it is, even in minified code.
LINE_CHARACTERS = 400


def main(root: str) -> None:
    """Standard input holds a `GrepQuery` as JSON, with the `files` to search or else none."""
    query = json.load(sys.stdin)
    try:
        regex = re.compile(query["pattern"])
    except (re.error, OverflowError, RecursionError) as error:
        print(f"regex parse error: {error}", file=sys.stderr)
        sys.exit(2)
    for path in query["files"] or _files_under(root, query["start"], query["glob"]):
        for row in _rows(root, path, regex, query["context"]):
            sys.stdout.buffer.write(os.fsencode(path) + b"\0" + row.encode(errors="replace") + b"\n")
            if query["files_only"]:
                break


def _files_under(root: str, start: str, glob: str | None) -> Iterable[str]:
    if not os.path.isdir(os.path.join(root, start)):
        return [start]
    paths = walk(root, "" if start == "." else start + "/", (), bool, lambda _: None)
    if not glob:
        return paths
    names, wanted = Glob(glob.removeprefix("!")).covers, not glob.startswith("!")
    return (path for path in paths if names(path) == wanted)


def _rows(root: str, path: str, regex: re.Pattern[str], context: int) -> Iterator[str]:
    with suppress(OSError), disk.open_file(root, path) as file:
        if not (encoding := encoding_of(file.read(SAMPLE_BYTES), whole=not file.read(1))):
            return
        file.seek(0)
        before, last_match = deque[str](maxlen=context), -context - 1
        for number, line in enumerate(TextIOWrapper(file, encoding.name, "replace", "\n"), 1):
            line = line.removeprefix("\ufeff").rstrip("\r\n")
            if found := regex.search(line):
                yield from before
                before.clear()
                last_match = number
                yield f"{number}:{_around(line, found.start())}"
            elif number <= last_match + context:
                yield f"{number}-{_around(line, 0)}"
            elif context:
                before.append(f"{number}-{_around(line, 0)}")


def _around(line: str, at: int) -> str:
    start = max(min(at - LINE_CHARACTERS // 4, len(line) - LINE_CHARACTERS), 0)
    end = start + LINE_CHARACTERS
    return f"{'[...] ' if start else ''}{line[start:end]}{' [...]' if end < len(line) else ''}"
