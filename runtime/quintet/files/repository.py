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
    """The commit that is checked out, or "" if there is none. It starts no process, but for a reftable."""
    if (top := repository_top(folder)) is None:
        return ""
    own = top / (_line(top / ".git").removeprefix("gitdir: ") or ".git")
    head = _line(own / "HEAD")
    if (ref := head.removeprefix("ref: ")) == "refs/heads/.invalid":
        head = ask_git(find_program("git", folder), {}, folder, "rev-parse", "-q", "--verify", "HEAD").strip()
    elif ref != head:
        common = own / _line(own / "commondir")
        head = _line(common / ref) or _line(common / "packed-refs", f" {ref}").partition(" ")[0]
    return head if re.fullmatch("[0-9a-f]{40,64}", head) else ""


def _line(path: Path, ending: str = "") -> str:
    with suppress(OSError, ValueError), open_in(None, str(path)) as file:
        return next(filter(lambda line: line.endswith(ending), (os.fsdecode(line).strip() for line in file)), "")
    return ""


def user_config() -> dict[str, str]:
    """The variables that lead a program to the user's own git config and ignore list."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
    return {name: os.environ[name] for name in names if name in os.environ}


def default_ignore_list() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")


def ask_git(program: str | None, env: Mapping[str, str], cwd: Path, *arguments: str) -> str:
    """Ask git, with every way shut by which a query could start a program. Without git there is no answer."""
    if program is None:
        return ""
    env = {**user_config(), **env, "GIT_ALLOW_PROTOCOL": ""}
    argv = [program, "-C", str(cwd), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=GIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise WorkspaceError(f"Git did not answer within {GIT_SECONDS} s in {display(str(cwd))}.") from None
    return os.fsdecode(done.stdout)
