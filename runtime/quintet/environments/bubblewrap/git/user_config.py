"""The harmless part of the user's git config, for git inside the sandbox. It blocks.

The whole file may hold tokens. With none of it, a test that commits has no author, and `git clean` deletes the files
that the user ignores everywhere, which no snapshot holds.
"""

import json
import os
from pathlib import Path

from ....files.repository import ask_git, default_ignore_list
from ....util.variables import find_program, passes_through

_IGNORE_LIST = "core.excludesfile"
_FILES = (_IGNORE_LIST, "core.attributesfile", "core.hookspath")
_HARMLESS = (
    r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile|attributesfile|hookspath)"
    r"|filter\.lfs\.[a-z]+|merge\.(conflictstyle|ff)|pull\.(rebase|ff)|rerere\.enabled)$"
)
# Whatever git runs here is confined, so every folder is safe. Git LFS writes even to answer `git status`.
_ALWAYS = {"safe.directory": "*", "lfs.storage": "/tmp/.git-lfs"}


def users_git_config(root: Path) -> tuple[bytes, set[Path]]:
    """The text of a `.gitconfig`, and the ignore list, attributes and hooks that it names."""
    query = ("config", "--includes", "--show-scope", "--show-origin", "-z", "--get-regexp", _HARMLESS)
    fields = ask_git(find_program("git", root), {}, root, *query).split("\0")
    settings = {**_ALWAYS, _IGNORE_LIST: str(default_ignore_list())}
    for scope, origin, row in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        by_the_model = passes_through(root / origin.removeprefix("file:"), root)
        if scope == "global" and "\n" in row and not by_the_model:
            key, value = row.split("\n", 1)
            settings[key] = value
    files = {key: os.path.expanduser(settings[key]) for key in _FILES if key in settings}
    settings |= files
    return os.fsencode("".join(map(_line, settings, settings.values()))), set(map(Path, files.values()))


def _line(key: str, value: str) -> str:
    section, *within, name = key.split(".")
    section += "".join(f' "{each}"' for each in within)
    return f"[{section}] {name} = {json.dumps(value, ensure_ascii=False)}\n"
