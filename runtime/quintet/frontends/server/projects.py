"""The projects under a server's root, for clients to choose from."""

import os
from collections import deque
from pathlib import Path

MAX_DEPTH, MAX_FOLDERS = 3, 5_000  # that are looked into, the shallowest first
_MARKS = {
    *(".git", ".hg", "AGENTS.md", "Makefile", "CMakeLists.txt", "pyproject.toml", "setup.py", "package.json"),
    *("Cargo.toml", "go.mod", "pom.xml", "build.gradle", "build.gradle.kts", "Gemfile", "composer.json"),
}
_FETCHED = {"node_modules", "vendor", "venv", "target", "__pycache__"}


def find_projects(root: Path, data_dir: Path) -> list[str]:
    """The outermost folders that look like projects, relative to the root, but for Quintet's own. It blocks.

    Unless the root is a project itself, each of its folders with no project inside counts as one.
    """
    found, top, own = [], [], data_dir.resolve()
    waiting = deque([Path()])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            break
        folder = waiting.popleft()
        is_project, inside = _look_into(root / folder)
        inside = [name for name in inside if root / folder / name != own]
        if is_project:
            found.append(folder)
        if not folder.parts:
            top = [] if is_project else inside
        if not folder.parts or not (is_project or len(folder.parts) == MAX_DEPTH):
            waiting += [folder / name for name in inside]
    holders = {folder.parts[0] for folder in found if folder.parts}
    return sorted([*map(str, found), *(name for name in top if name not in holders)], key=str.casefold) or ["."]


def _look_into(folder: Path) -> tuple[bool, list[str]]:
    """Whether it is a project, and the folders in it that might hold one."""
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
        names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return False, []
    inside = [name for name in names if name.isprintable() and name[0] != "." and name not in _FETCHED]
    return any(entry.name in _MARKS for entry in entries), inside
