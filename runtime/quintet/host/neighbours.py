"""The workspaces of a store's other sessions that lie in what the sandbox would show to a run."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..files.repository import ask_git, repository_top
from ..store.database import SqlConnection
from ..util.variables import find_program
from .resources import Resources


async def idle_neighbours(resources: Resources, root: Path, readable: Sequence[str]) -> list[Path]:
    """The workspaces to hide. On the user's own command line, tracked and granted folders stay in sight."""
    in_thread = resources.processes.in_thread
    top = await in_thread(partial(repository_top, root.parent))
    granted = (
        []
        if resources.user_files
        else await in_thread(lambda: [(root / os.path.expanduser(each)).resolve() for each in readable])
    )
    if not (shown := [*granted, *([top] if top else [])]):
        return []
    stored = await resources.store.read(partial(_workspaces_under, shown))
    apart = sorted(path for path in stored if not (path.is_relative_to(root) or root.is_relative_to(path)))
    return await in_thread(partial(_untracked, top, root, apart)) if top and apart and resources.user_files else apart


def _workspaces_under(folders: Sequence[Path], connection: SqlConnection) -> set[Path]:
    sql = "SELECT DISTINCT workspace FROM sessions WHERE substr(workspace, 1, ?) = ?"
    starts = [os.path.join(folder, "") for folder in folders]
    return {Path(path) for start in starts for (path,) in connection.execute(sql, (len(start), start))}


def _untracked(top: Path, root: Path, folders: Sequence[Path]) -> list[Path]:
    places = {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
    tracked = set(ask_git(find_program("git", root), places, top, "ls-tree", "-rdz", "--name-only", "HEAD").split("\0"))
    return [folder for folder in folders if str(folder.relative_to(top)) not in tracked]
