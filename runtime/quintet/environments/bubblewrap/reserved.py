"""`.git` and quintet.toml where no mount can guard them, since bubblewrap guards only what exists. It blocks.

If Quintet is killed during a command, the watchdog runs this module.
"""

import itertools
import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ...files.bounds import RESERVED

_AS_INIT_WRITES = re.compile(
    r"\[core\](\n\t(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks) = \w+)*\n"
)


def unguarded(root: Path) -> dict[str, str | None]:
    """The reserved names that no mount can hold: those that are missing (None), and links with their targets."""
    return {name: _link(root / name) for name in RESERVED if (root / name).is_symlink() or not (root / name).exists()}


def set_aside(root: Path, before: Mapping[str, str | None], was_job: bool) -> str:
    """Put the `unguarded` names back as they were, and say so. Nothing is deleted, since the user may have made it."""
    notes = []
    for name, target in before.items():
        if was_job and name == ".git" and _is_new_repository(root / name):  # `git init` was run beside it
            continue
        path = root / name
        with suppress(OSError):
            if os.path.lexists(path) and (target is None or _link(path) != target):
                names = (root / f"{name}.refused{number or ''}" for number in itertools.count())
                moved = path.rename(next(free for free in names if not os.path.lexists(free)))
                maker = "`git init`" if name == ".git" else "the user"
                notes.append(f"[Only {maker} may create {name}. It was renamed to {moved.name}.]")
            if target and not os.path.lexists(path):
                path.symlink_to(target)
    return "\n".join(notes)


def set_aside_command(root: Path, before: Mapping[str, str | None], was_job: bool) -> list[str]:
    """The program that does `set_aside`. Its last word tells it from that of another command at the same time."""
    return [sys.executable, "-I", "-m", __name__, str(root), json.dumps([before, was_job]), str(id(before))]


def _is_new_repository(git: Path) -> bool:
    """Whether a `.git` has no setting or hook beyond those of `git init`, so that whoever made it, it runs nothing."""
    with suppress(OSError, ValueError):
        plain = not any(path.is_symlink() for path in (git, git / "config", git / "hooks"))
        plain = plain and not os.path.lexists(git / "commondir") and (git / "config").is_file()
        hooks = os.listdir(git / "hooks") if (git / "hooks").exists() else []
        if plain and all(name.endswith(".sample") for name in hooks) and (git / "config").stat().st_size < 1000:
            return bool(_AS_INIT_WRITES.fullmatch((git / "config").read_text()))
    return False


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None


if __name__ == "__main__":
    set_aside(Path(sys.argv[1]), *json.loads(sys.argv[2]))
