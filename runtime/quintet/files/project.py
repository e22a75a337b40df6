"""Listing the files that are a project's own, for a ranked search. It blocks."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from . import disk
from .ignore_rules import IgnoreRules, Scope

# A ranked search passes over larger files, which are data or generated.
MAX_SEARCHED_BYTES = 1 << 20
# Other people's code and git's own files: neither ranked, nor a source of instructions.
FOREIGN_FOLDERS = frozenset({".git", "node_modules", "site-packages"})
VENV_SIGN = "pyvenv.cfg"


def project_files(root: str) -> Iterator[str]:
    """The regular files that git would not ignore, breadth first."""
    waiting = deque([("", Scope.above(root, IgnoreRules(protect=[], skip=[])))])
    while waiting:
        with suppress(OSError):
            scope, files, folders = _read_folder(root, *waiting.popleft())
            unseen = {name for name in scope.unusual(files + folders) if scope.judge(name) is None}
            yield from [scope.folder + name for name in files if name not in unseen]
            waiting += [(scope.folder + name, scope) for name in folders if name not in unseen]


def _read_folder(root: str, folder: str, outer: Scope) -> tuple[Scope, list[str], list[str]]:
    """A folder's rules, files and subfolders. Nothing is seen in a virtual environment."""
    fd = os.open(f"{root}/{folder}", disk.FOLDER_FLAGS)
    try:
        entries = {entry.name: entry for entry in os.scandir(fd)}
        if not folder or ".gitignore" in entries or ".git" in entries:
            outer.rules.gather(root, folder, fd)
        names = sorted(entries.keys() - FOREIGN_FOLDERS)
        files = [name for name in names if entries[name].is_file(follow_symlinks=False)]
        folders = sorted([name + "/" for name in names if entries[name].is_dir(follow_symlinks=False)])
    finally:
        os.close(fd)
    return (outer, [], []) if folder and VENV_SIGN in files else (outer.enter(folder, False), files, folders)
