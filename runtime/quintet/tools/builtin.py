"""The built-in tools, in the order in which the model sees them."""

from collections.abc import Collection
from functools import cache

from quintet_actors.errors import ConfigError
from quintet_actors.tool.port import Tool

from .planning import ask_user, finish, plan, todo_write


def builtin_tools(names: Collection[str] | None, *, workspace: bool) -> list[Tool]:
    """All that the session can use, or the named ones, and always `finish`. The first call imports them."""
    if names is not None and not set(names) - {"finish", "plan"}:
        return [plan, finish] if "plan" in names else [finish]
    tools = {tool.spec.name: tool for tool in _all(workspace)}
    if unknown := [name for name in names or () if name not in tools]:
        where = "" if workspace else " without a workspace"
        raise ConfigError(f"There is no built-in tool {unknown[0]!r}{where}. Choose from: {', '.join(tools)}.")
    return [tool for name, tool in tools.items() if names is None or name in names or tool is finish]


@cache
def _all(workspace: bool) -> tuple[Tool, ...]:
    from . import web

    anywhere = (web.web_fetch, plan, todo_write, ask_user, finish)
    if not workspace:
        return anywhere
    from . import agents, checkpoints, files, git, repository, search, shell, skills

    return (
        files.read_file,
        files.write_file,
        files.edit_file,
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
