"""Where the git repository around a folder is, and short questions to git. These block."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from quintet_actors.errors import WorkspaceError

from .disk import display

# Git answers these questions in milliseconds unless something blocks it, such as a pipe in place of its config.
GIT_SECONDS = 30


def repository_top(folder: Path) -> Path | None:
    """The nearest folder at or above this one that has a `.git`."""
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)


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
