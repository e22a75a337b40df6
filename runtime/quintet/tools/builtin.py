"""The built-in tools, in the order in which the model sees them."""

from collections.abc import Collection

import trio

from quintet_actors.errors import ConfigError
from quintet_actors.ports.tool import Tool

_loaded: dict[bool, dict[str, Tool]] = {}  # by whether there is a workspace


async def builtin_tools(names: Collection[str] | None, *, workspace: bool) -> list[Tool]:
    """All that the session can use, or the named ones, and always `finish`. They are imported on first use."""
    if workspace not in _loaded:
        _loaded[workspace] = {tool.spec.name: tool for tool in await trio.to_thread.run_sync(_all, workspace)}
    tools = _loaded[workspace]
    if unknown := [name for name in names or () if name not in tools]:
        where = "" if workspace else " without a workspace"
        raise ConfigError(f"There is no built-in tool {unknown[0]!r}{where}. Choose from: {', '.join(tools)}.")
    return [tool for name, tool in tools.items() if names is None or name in (*names, "finish")]


def _all(workspace: bool) -> tuple[Tool, ...]:
    from . import planning, web

    anywhere = (web.web_fetch, planning.plan, planning.todo_write, planning.ask_user, planning.finish)
    if not workspace:
        return anywhere
    from . import agents, checkpoints, git, reading, repository, search, shell, skills, writing

    return (
        reading.read_file,
        writing.write_file,
        writing.edit_file,
        search.glob,
        search.grep,
        repository.repo_search,
        shell.shell,
        shell.job,
        git.git,
        checkpoints.review,
        checkpoints.checkpoint,
        skills.load_skill,
        agents.spawn_agent,
        *anywhere,
    )
