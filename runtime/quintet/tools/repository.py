"""`repo_search`: ranked search, for when the model knows the subject but not the exact text."""

from quintet_actors.errors import ToolError
from quintet_actors.ports.tool import Effect, ToolContext

from ..context.retrieval import Search
from ..util.threads import in_thread
from .define import define
from .reading import visible_to

# The model asked, so it can wait longer than the start of a run does.
SECONDS = 10
FILES, LINES = 12, 3


@define(Effect.READ)
async def repo_search(query: str, *, context: ToolContext) -> str:
    """Rank the workspace's files and lines by relevance to some keywords or names."""
    search = await Search.begin(await context.environment.files.reader(), query)
    if not search.terms:
        raise ToolError(
            "The query has no word to search for. Give names or keywords of 3 letters or more, or use grep."
        )
    await search.finish(context.environment.commands, SECONDS)
    visible = await visible_to(context)
    hits = await in_thread(lambda: search.hits(visible, FILES, LINES))
    text = "\n".join(map(str, hits)) or "Nothing matches."
    return text if search.searched else f"{text}\n[The search was cut short. Use rarer words, or grep with a path.]"
