"""What the model is told about the repository before its first turn."""

from collections.abc import Sequence

import trio
from attrs import frozen

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.commands import Commands
from quintet_actors.ports.environment import Environment

from ..util.threads import in_thread
from ..util.tokens import count_text
from . import overview
from .files import Readable
from .retrieval import Search, printable

# For the search and for git. With the ranking after them, a large repository delays a run by under a second.
SECONDS = 0.65
# In a small workspace git takes milliseconds, so only a stall is cut short, and a busy machine changes nothing.
STALL_SECONDS = 5
HIT_FILES, HIT_LINES = 8, 2
# In tokens.
CAPS = {"summary": 400, "changed": 300, "entry_points": 200, "hits": 600}
_MARK_TOKENS = 10  # kept free for the line that says what was left out


@frozen(kw_only=True)
class RepositoryBundle:
    parts: Sequence[tuple[str, str]] = ()  # title and text, the most important first, each within its cap
    warnings: tuple[str, ...] = ()


async def load_repository(environment: Environment, query: str, readable: Readable) -> RepositoryBundle:
    """Look over the workspace for a task. What cannot be learned in time is left out."""
    reader, patience = await environment.files.reader(), trio.CancelScope()
    changed, warnings = ["Not known: git status took too long."], []

    async def ask_git() -> None:
        try:
            with patience:
                changed[:] = await _changed(environment.commands)
        except WorkspaceError as error:
            changed.clear()
            warnings.append(printable(f"The model was not told which files have changed: {error}"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask_git)
        search = await Search.begin(reader, query)
        patience.deadline = trio.current_time() + (STALL_SECONDS if search.small else SECONDS)
        await search.finish(environment.commands, SECONDS)
    return await in_thread(lambda: _bundle(search, changed, readable, tuple(warnings)))


async def _changed(commands: Commands) -> list[str]:
    """Git's short status, with changes to tracked files first."""
    if not (git := await commands.git()):
        return []
    entries = await git.fields("status", "--porcelain", "--no-renames", "--untracked-files=all", "--", ".")
    return [entry[:3] + entry[3:].removeprefix(git.prefix) for entry in entries]


def _bundle(search: Search, changed: list[str], readable: Readable, warnings: tuple[str, ...]) -> RepositoryBundle:
    summary = overview.summary(search.files, search.listed, readable)
    changed = [entry for entry in changed if readable(entry[3:])]
    entry_points = overview.entry_points(search.reader, search.files, readable)
    hits = search.hits(readable, HIT_FILES, HIT_LINES)
    scope = "" if search.searched else ", from a search that was cut short"
    parts = (
        ("Files", capped(summary, CAPS["summary"])),
        ("Uncommitted changes (git status)", capped(changed, CAPS["changed"])),
        ("Entry points", capped(entry_points, CAPS["entry_points"])),
        (f"Possibly relevant{scope} (path:line [file hash])", capped(list(map(str, hits)), CAPS["hits"])),
    )
    return RepositoryBundle(parts=[part for part in parts if part[1]], warnings=warnings)


def capped(lines: Sequence[str], tokens: int) -> str:
    """The first lines that fit, and a mark for the rest. No one line takes more than half."""
    kept, left = [], tokens - _MARK_TOKENS
    for index, line in enumerate(lines):
        line = printable(line[: 8 * tokens])
        while (cost := count_text(line) + 1) > tokens // 2:
            line = line[: len(line) * 3 // 4] + "..."
        if (left := left - cost) < 0:
            kept.append(f"[... {len(lines) - index:,} more ...]")
            break
        kept.append(line)
    return "\n".join(filter(None, kept))
