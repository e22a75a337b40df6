"""Where the git repository around a folder is, and short questions to git. These block."""

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from quintet_actors.errors import WorkspaceError

from ..util.variables import find_program
from .disk import display, open_in

# Git answers these questions in milliseconds unless something blocks it, such as a pipe in place of its config.
GIT_SECONDS = 30


def repository_top(folder: Path) -> Path | None:
    """The nearest folder at or above this one that has a `.git`."""
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)


def head_commit(folder: Path) -> str:
    """The commit that is checked out, or "" if there is none. Every turn asks, so only a reftable takes a process."""
    top = str(folder)
    while not os.path.exists(f"{top}/.git"):
        if top == (top := os.path.dirname(top)):
            return ""
    own = os.path.join(top, _line(f"{top}/.git").removeprefix("gitdir: ") or ".git")
    head = _line(f"{own}/HEAD")
    if (ref := head.removeprefix("ref: ")) == "refs/heads/.invalid":
        head = ask_git(find_program("git", folder), {}, folder, "rev-parse", "-q", "--verify", "HEAD").strip()
    elif ref != head:
        common = os.path.join(own, _line(f"{own}/commondir"))
        head = _line(f"{common}/{ref}") or _line(f"{common}/packed-refs", f" {ref}").partition(" ")[0]
    return head if re.fullmatch("[0-9a-f]{40,64}", head) else ""


def _line(path: str, ending: str = "") -> str:
    """A file's first line that ends so."""
    with suppress(OSError, ValueError), open_in(None, path) as file:
        text = os.fsdecode(file.read(-1 if ending else 4096)).replace("\r", "") + "\n"
        before, found, _ = text.partition(f"{ending}\n")
        return (before.rpartition("\n")[2] + ending).strip() if found else ""
    return ""


def user_config() -> dict[str, str]:
    """The variables that lead a program to the user's own git config and ignore list."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
    return {name: os.environ[name] for name in names if name in os.environ}


def default_ignore_list() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")


def ask_git(program: str | None, env: Mapping[str, str], cwd: Path, *arguments: str, given: str = "") -> str:
    """Ask git, with every way shut by which a query could start a program. Without git there is no answer."""
    if program is None:
        return ""
    env = {**user_config(), **env, "GIT_ALLOW_PROTOCOL": ""}
    argv = [program, "-C", str(cwd), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(argv, env=env, input=given.encode(), capture_output=True, timeout=GIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise WorkspaceError(f"Git did not answer within {GIT_SECONDS} s in {display(str(cwd))}.") from None
    return os.fsdecode(done.stdout)
