"""Copying a folder to another path, so that the virtual environments in it work there. Call this in a Trio thread."""

import os
import re
import shutil
import stat
from collections.abc import Set
from pathlib import Path

import trio

from ..environments.redirect import is_venv

# The files of a virtual environment that name its place, or that of an editable install.
_NAMING = ("bin/*", *(f"lib/python*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "*editable*.py")))
_MAX_SCRIPT_BYTES = 1 << 20


def is_dependency(folder: Path) -> bool:
    return folder.name == "node_modules" or is_venv(folder)


def copy_tree(origin: Path, part: str, top: Path, left_out: Set[Path]) -> None:
    """Copy `part` of `origin` to the same place in `top`, if the folder for it is there. No link is followed."""
    named = re.compile(re.escape(os.fsencode(origin)) + rb"(?![\w.-])")

    def moved(text: bytes) -> bytes:
        return named.sub(lambda _: os.fsencode(top), text)

    def copy(source: Path, target: Path) -> None:
        trio.from_thread.check_cancelled()
        mode = source.lstat().st_mode
        if stat.S_ISLNK(mode):
            target.symlink_to(os.fsdecode(moved(os.fsencode(os.readlink(source)))))
        elif stat.S_ISREG(mode):
            shutil.copy2(source, target)
        elif stat.S_ISDIR(mode):
            target.mkdir(exist_ok=True)
            for child in source.iterdir():
                if child not in left_out and child.name != "__pycache__":  # bytecode names the original's files
                    copy(child, target / child.name)
            if is_venv(target):
                relocate(target)

    def relocate(venv: Path) -> None:
        for file in (file for pattern in _NAMING for file in venv.glob(pattern)):
            if file.is_file() and file.resolve().is_relative_to(venv) and file.stat().st_size < _MAX_SCRIPT_BYTES:
                text = file.read_bytes()
                if b"\0" not in text and (changed := moved(text)) != text:
                    file.write_bytes(changed)

    target = top / part
    if not part or (
        target.parent.is_dir() and target.parent.resolve() == target.parent and not os.path.lexists(target)
    ):
        copy(origin / part, target)
