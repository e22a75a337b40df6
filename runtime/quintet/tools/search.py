"""The tools that find files and text. They respect ignore rules, and show nothing that may not be read."""

import os
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated

from msgspec import Meta

from quintet_actors.errors import ToolError
from quintet_actors.ports.commands import GrepQuery, Matches
from quintet_actors.ports.files import FileReader
from quintet_actors.ports.tool import Access, Effect, ToolContext

from ..context.files import is_folder
from ..files import disk
from ..files.encodings import SNIFF_BYTES, require_text
from ..util.threads import in_thread
from .define import define
from .reading import visible_to

# More than this is better served by a narrower search.
MAX_PATHS, MAX_MATCHES, MAX_CHARACTERS = 500, 250, 28_000
MAX_PATTERN_CHARACTERS = 4000
GREP_SECONDS = 30

_NOTHING = "No matches. Ignored folders are searched only when `path` names them."
_PLAIN_FOLDERS = re.compile(r"(?:[^*?\[{\\]*/(?=.))?")


@define(Effect.READ, lambda call: Access("read", call.path or "."))
async def glob(pattern: str, context: ToolContext, path: str | None = None) -> str:
    """List the paths under `path` that match, such as `*.py` (at any depth) or `src/**/*.{ts,tsx}`."""
    files = context.environment.files
    reader = await files.reader()
    plain = _PLAIN_FOLDERS.findall(_bounded(pattern))[0]
    start = await in_thread(partial(reader.locate, os.path.join(path or ".", plain)))
    rest = f"/{pattern.removeprefix(plain)}" if plain else pattern
    found, total = await files.find("" if start == "." else start + "/", rest, 4 * MAX_PATHS)
    visible = cache(await visible_to(context))
    paths = await in_thread(lambda: [disk.display(path) for path in found if visible(path.removesuffix("/"))])
    shown = sorted(_fitting(paths, MAX_PATHS))
    if more := len(paths) - len(shown) + total - len(found):
        shown.append(f"[{more:,} more, deeper down. Narrow the search.]")
    return "\n".join(shown) or _NOTHING


def _bounded(pattern: str) -> str:
    if not pattern or len(pattern) > MAX_PATTERN_CHARACTERS or "\0" in pattern:
        raise ToolError(f"A pattern has 1 to {MAX_PATTERN_CHARACTERS:,} characters, and no NUL.")
    return pattern


def _fitting(rows: list[str], limit: int) -> list[str]:
    room = MAX_CHARACTERS
    return [row for row in rows[:limit] if (room := room - len(row) - 1) >= 0]


@define(Effect.READ, lambda call: Access("read", call.path or "."))
async def grep(
    pattern: str,
    run: ToolContext,
    path: str | None = None,
    glob: str | None = None,
    context: Annotated[int, Meta(ge=0, le=100)] | None = None,
    files_only: bool | None = None,
) -> str:
    """Find the lines that match a regex, in a file or under a folder. Start it with (?i) to ignore case. `glob` picks
    files, such as `*.py` or `!*.lock`; `context` adds that many lines around each match."""
    reader = await run.environment.files.reader()
    start = await in_thread(partial(_searchable, reader, path or "."))
    query = GrepQuery(
        pattern=_bounded(pattern),
        start=start,
        glob=_bounded(glob) if glob else None,
        context=0 if files_only else context or 0,
        files_only=bool(files_only),
    )
    found = await run.environment.commands.grep(query, GREP_SECONDS)
    visible = cache(await visible_to(run))
    # A file named as `path` has been judged already, and the person may have allowed it.
    return await in_thread(partial(_report, found, query, lambda path: path == start or visible(path)))


def _searchable(reader: FileReader, path: str) -> str:
    start = reader.locate(path)
    if not is_folder(reader, start):
        with disk.reported("search", path), reader.open(start) as file:
            require_text(path, file.read(SNIFF_BYTES), whole=False)
    return start


def _report(found: Matches, query: GrepQuery, visible: Callable[[str], bool]) -> str:
    lines, rows = [line for line in found.lines if visible(line.path)], []
    for line in lines[: MAX_MATCHES * (1 + 2 * query.context)]:
        path, mark = disk.display(line.path), ":" if line.matches else "-"
        rows.append(path if query.files_only else f"{path}{mark}{line.number}{mark}{line.text}")
    rows = _fitting(rows, len(rows))
    if found.timed_out:
        rows.append(f"[The search was stopped after {GREP_SECONDS} s. Simplify the pattern or narrow `path`.]")
    elif found.cut or len(rows) < len(lines):
        shown, total = (sum(line.matches for line in part) for part in (lines[: len(rows)], lines))
        count = f"over {total:,}" if found.cut else f"{total:,}"
        rows.append(f"[{shown} of {count} matches are shown. Narrow the pattern or `path`.]")
    return "\n".join(rows) or _NOTHING
