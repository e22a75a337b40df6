"""`repo_search`: ranked search, for when the model knows the subject but not the exact text."""

from pathlib import Path

from quintet_actors.errors import ToolError
from quintet_actors.ports.tool import Effect, ToolContext

from ..context.retrieval import Survey
from ..files.workspace import WorkspaceFiles
from ..permissions.guard import Permissions
from ..util.processes import Processes
from ..util.threads import in_thread
from .define import define

# The model asked, so it can wait longer than the start of a run does.
SECONDS = 10
FILES, LINES = 12, 3


@define(Effect.READ)
async def repo_search(query: str, *, context: ToolContext) -> str:
    """Rank the workspace's files and lines by relevance to some keywords or names."""
    bounds, permissions = await context.use(WorkspaceFiles).bounds(), context.use(Permissions)
    survey = await Survey.begin(Path(bounds.root), query)
    if not survey.terms:
        raise ToolError(
            "The query has no word to search for. Give names or keywords of 3 letters or more, or use grep."
        )
    await survey.finish(context.use(Processes), SECONDS)
    hits = await in_thread(
        lambda: survey.hits(lambda path: permissions.readable(path) and not bounds.is_own(path), FILES, LINES)
    )
    text = "\n".join(map(str, hits)) or "Nothing matches."
    return text if survey.searched else f"{text}\n[The search was cut short. Use rarer words, or grep with a path.]"
