"""`.git` and quintet.toml where no mount can guard them, since bubblewrap guards only what exists. It blocks."""

import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ...files.bounds import RESERVED


def unguarded(root: Path) -> dict[str, str | None]:
    """The reserved names that no mount can hold: those that are missing (None), and links with their targets."""
    return {name: _link(root / name) for name in RESERVED if (root / name).is_symlink() or not (root / name).exists()}


def set_aside(root: Path, before: Mapping[str, str | None]) -> str:
    """Put the `unguarded` names back as they were, and say so. Nothing is deleted, since the user may have made it."""
    notes = []
    for name, target in before.items():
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


def _link(path: Path) -> str | None:
    return os.readlink(path) if path.is_symlink() else None
