"""Where the git repository around a folder is, found without running git. These block."""

import os
from pathlib import Path


def repository_top(folder: Path) -> Path | None:
    """The nearest folder at or above this one that has a `.git`."""
    return next((above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None)
