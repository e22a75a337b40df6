"""The harmless part of the user's git config, for git inside the sandbox. It blocks.

The whole file may hold tokens. With none of it, a test that commits has no author, and `git clean` deletes the files
that the user ignores everywhere, which no snapshot holds.
"""

import json
import os
from pathlib import Path

from ...files.repository import ask_git, default_ignore_list
from ...util.variables import find_program, passes_through

_IGNORE_LIST = "core.excludesfile"
_HARMLESS = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile))$"


def users_git_config(root: Path) -> tuple[bytes, Path]:
    """The text of a `.gitconfig`, and the ignore list that it names."""
    query = ("config", "--global", "--includes", "--show-origin", "-z", "--get-regexp", _HARMLESS)
    fields = ask_git(find_program("git", root), {}, Path("/"), *query).split("\0")
    settings = {}
    for origin, row in zip(fields[::2], fields[1::2], strict=False):
        if "\n" in row and not passes_through(Path(origin.removeprefix("file:")), root):  # else the model wrote it
            key, value = row.split("\n", 1)
            settings[key] = value
    ignore_list = settings[_IGNORE_LIST] = os.path.expanduser(settings.get(_IGNORE_LIST, default_ignore_list()))
    return os.fsencode("".join(map(_line, settings, settings.values()))), Path(ignore_list)


def _line(key: str, value: str) -> str:
    section, name = key.split(".")
    return f"[{section}] {name} = {json.dumps(value, ensure_ascii=False)}\n"
