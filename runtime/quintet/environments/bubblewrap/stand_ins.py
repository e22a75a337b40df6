"""What the sandbox shows in place of a path that rules forbid reading. It blocks.

An empty file or folder would not do: an empty script passes, and so does a suite whose failing tests are not there.
"""

import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

MAX_NAMES = 5000  # copied from one folder, in about a tenth of a second; a larger one cannot even be listed


class StandIns:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._made: dict[Path, Path] = {}

    def of(self, path: Path) -> Path:
        """A file that cannot be opened, or a folder of such files under the names that it had when first asked for."""
        if not path.is_dir():
            (self._scratch / "sealed").touch(mode=0)
            return self._scratch / "sealed"
        if path not in self._made:
            self._made[path] = self._skeleton(path)
        return self._made[path]

    def _skeleton(self, folder: Path) -> Path:
        copy = Path(tempfile.mkdtemp(dir=self._scratch))
        names = list(itertools.islice(_names(folder), MAX_NAMES))
        if len(names) == MAX_NAMES or not os.access(folder, os.R_OK | os.X_OK):
            copy.chmod(0)
            return copy
        for name in names:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).touch(mode=0)
        return copy


def _names(folder: Path) -> Iterator[str]:
    return (os.path.relpath(f"{at}/{name}", folder) for at, _, names in os.walk(folder) for name in names)
