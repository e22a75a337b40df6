"""Which paths of a workspace the model may name."""

import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from attrs import frozen

from quintet_actors.errors import ToolError

from .own_output import output_files

CONFIG_NAME = "quintet.toml"
RESERVED = (".git", CONFIG_NAME)  # only the user writes these


@frozen
class Bounds:
    """The workspace's real path, and the real paths of Quintet's own files."""

    root: str
    own: tuple[str, ...]
    resolve: Callable[[str], str] = os.path.realpath  # follows links as commands would

    @classmethod
    def of(cls, root: Path, own: Iterable[Path]) -> "Bounds":
        return cls(os.path.realpath(root), tuple(map(os.path.realpath, (*own, *output_files()))))

    @cached_property
    def skip(self) -> Sequence[str]:
        """Quintet's own files inside the workspace."""
        return sorted({path for own in self.own if (path := self._relative(own))})

    def locate(self, path: str) -> str:
        """The path relative to the root with all links resolved, or "." for the root. ToolError if out of bounds."""
        try:
            real = self.resolve(os.path.join(self.root, path))
            os.fsencode(real)
        except ValueError:
            raise ToolError(f"{path!a} is not a valid path.") from None
        if (relative := self._relative(real)) is None:
            raise ToolError(f"{path} is outside the workspace. Give a path under {self.root}.")
        if self.is_own(relative):
            raise ToolError(f"{path} is one of Quintet's own files, which tools do not touch.")
        return relative or "."

    def locate_for_writing(self, path: str) -> str:
        relative = self.locate(path)
        targets = (self._relative(self.resolve(os.path.join(self.root, name))) for name in RESERVED)
        linked = any(_under(relative, target) for target in targets if target)
        if linked or is_reserved(relative) or is_reserved(os.path.relpath(os.path.join(self.root, path), self.root)):
            raise ToolError(f"{path} may not be written: .git and {CONFIG_NAME} are the user's. Leave it as it is.")
        if (python := own_python(self.root)) and _under(relative, os.path.relpath(python, self.root)):
            raise ToolError(f"{path} may not be written: Quintet itself runs from {python}.")
        return relative

    def is_own(self, relative: str) -> bool:
        return any(_under(relative, own) for own in self.skip)

    def _relative(self, real: str) -> str | None:
        prefix = self.root.rstrip("/") + "/"
        return real[len(prefix) :] if (real + "/").startswith(prefix) else None


def own_python(root: str) -> Path | None:
    """The Python environment that Quintet runs from, if it is in the workspace. Its code runs outside the sandbox."""
    prefix = Path(os.path.realpath(sys.prefix))
    return prefix if Path(root) in prefix.parents else None


def is_reserved(path: str) -> bool:
    names = _folded(path).split("/")
    return ".git" in names or names[-1] == CONFIG_NAME


def _under(path: str, top: str) -> bool:
    return _folded(path + "/").startswith(_folded(top + "/"))


def _folded(path: str) -> str:
    """As a file system that disregards case and invisible characters would compare it."""
    if path.isascii():
        return path.lower()
    return "".join(c for c in unicodedata.normalize("NFD", path).casefold() if unicodedata.category(c) != "Cf")
