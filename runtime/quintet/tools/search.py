"""The tools that find files and text. They respect ignore rules, and show nothing that may not be read."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from quintet_actors.errors import ToolError
from quintet_actors.ports.tool import Access, Effect, ToolContext

from ..files import disk, finder
from ..files.bounds import Bounds
from ..files.ignore_rules import UNSEEN
from ..files.repository import user_config
from ..files.snapshots.worker import python_calling
from ..files.workspace import WorkspaceFiles
from ..permissions.guard import Permissions
from ..util.processes import Finished, Processes
from ..util.threads import in_thread
from ..util.variables import find_program
from .define import define
from .files import require_text

# More than this is better served by a narrower search.
MAX_PATHS, MAX_MATCHES, MAX_CHARACTERS = 500, 250, 28_000
MAX_PATTERN_CHARACTERS = 4000
GREP_SECONDS = 30
GREP_BYTES = 4 << 20

_NOTHING = "No matches. Ignored folders are searched only when `path` names them."
_PLAIN_FOLDERS = re.compile(r"(?:[^*?\[{\\]*/(?=.))?")
_MATCH = re.compile(rb"([^\0]+)\0(\d+):([^\n]*)\n")
_NOTICE = re.compile(rb"(?m)^[^\0\n]*: (?:WARNING: stopped searching )?binary file [^\0\n]*\n")
_RIPGREP = (
    *("--no-config", "--hidden", "--no-require-git", "--no-ignore-dot", "--no-messages", "--no-ignore-messages"),
    *("--null", "--with-filename", "--line-number", "--no-heading", "--crlf"),
    *(f"--max-columns={finder.MAX_LINE_BYTES}", "--max-columns-preview"),
    *(f"--glob=!{name}" for name in sorted(UNSEEN)),
)


@define(Effect.READ, lambda call: Access("read", call.path or "."))
async def glob(pattern: str, context: ToolContext, path: str | None = None) -> str:
    """List the paths under `path` that match, such as `*.py` (at any depth) or `src/**/*.{ts,tsx}`."""
    folder = context.use(WorkspaceFiles)
    bounds = await folder.bounds()
    plain = _PLAIN_FOLDERS.findall(_bounded(pattern))[0]
    start = await in_thread(partial(bounds.locate, os.path.join(path or ".", plain)))
    rest = f"/{pattern.removeprefix(plain)}" if plain else pattern
    found, total = await folder.do(finder.find, "" if start == "." else start + "/", rest, 4 * MAX_PATHS)
    visible = _visible(context, bounds)
    paths = await in_thread(lambda: [disk.display(path) for path in found if visible(path.removesuffix("/"))])
    shown = sorted(_context_budget(paths, MAX_PATHS))
    if more := len(paths) - len(shown) + total - len(found):
        shown.append(f"[{more:,} more, deeper down. Narrow the search.]")
    return "\n".join(shown) or _NOTHING


def _bounded(pattern: str) -> str:
    if not pattern or len(pattern) > MAX_PATTERN_CHARACTERS or "\0" in pattern:
        raise ToolError(f"A pattern has 1 to {MAX_PATTERN_CHARACTERS:,} characters, and no NUL.")
    return pattern


def _visible(context: ToolContext, bounds: Bounds) -> Callable[[str], bool]:
    permissions = context.use(Permissions)
    return cache(lambda path: not bounds.is_own(path) and permissions.readable(path))


def _context_budget(rows: list[str], limit: int) -> list[str]:
    room = MAX_CHARACTERS
    return [row for row in rows[:limit] if (room := room - len(row) - 1) >= 0]


@define(Effect.READ, lambda call: Access("read", call.path or "."))
async def grep(pattern: str, context: ToolContext, path: str | None = None) -> str:
    """Find the lines that match a regex, in a file or under a folder. Start it with (?i) to ignore case."""
    bounds = await context.use(WorkspaceFiles).bounds()
    start, argv, env = await in_thread(partial(_command, bounds, _bounded(pattern), path or "."))
    with disk.reported("search", start):
        done = await context.use(Processes).run(
            argv, cwd=bounds.root, env=env, timeout=GREP_SECONDS, split=True, cap=GREP_BYTES
        )
    if done.status not in (0, 1, None) and done.errors and not done.output:
        raise ToolError(f"The search failed: {done.errors.decode(errors='replace')[-2000:]}")
    visible = _visible(context, bounds)
    # A file named as `path` has been judged already, and the person may have allowed it.
    return await in_thread(partial(_report, done, lambda path: path == start or visible(path)))


def _command(bounds: Bounds, pattern: str, path: str) -> tuple[str, list[str], dict[str, str]]:
    start = bounds.locate(path)
    if not os.path.isdir(os.path.join(bounds.root, start)):
        with disk.reported("search", path), disk.open_file(bounds.root, start) as file:
            require_text(path, file.read(finder.SNIFF_BYTES))
    if ripgrep := find_program("rg", Path(bounds.root)):
        return start, [ripgrep, *_RIPGREP, f"--regexp={pattern}", "--", f"./{start}"], user_config()
    python, env = python_calling(finder.main, bounds.root)
    return start, [*python, bounds.root, pattern, start], env


def _report(done: Finished, visible: Callable[[str], bool]) -> str:
    output = done.output[: GREP_BYTES // 2] if done.cut else done.output
    matches = sorted(match for match in _parsed(output) if visible(match[0]))
    rows = _context_budget([f"{disk.display(path)}:{n}:{text}" for path, n, text in matches[:MAX_MATCHES]], MAX_MATCHES)
    if done.status is None:
        rows.append(f"[The search was stopped after {GREP_SECONDS} s. Simplify the pattern or narrow `path`.]")
    elif done.cut or len(rows) < len(matches):
        count = f"{'over ' * done.cut}{len(matches):,}"
        rows.append(f"[{len(rows)} of {count} matches are shown. Narrow the pattern or `path`.]")
    return "\n".join(rows) or _NOTHING


def _parsed(output: bytes) -> Iterator[tuple[str, int, str]]:
    at = 0
    while found := _NOTICE.match(output, at) or _MATCH.match(output, at):
        at = found.end()
        if found.re is _MATCH:
            path, number, text = found.groups()
            yield os.path.normpath(os.fsdecode(path)), int(number), text.decode(errors="replace").removesuffix("\r")
