"""Installed packages in a view with the old yardstick. It blocks.

A runner that was there is put back. New packages stay, less their start-up hooks and plugins. An installed copy of the
project gets the workspace's code, so that the tests cannot be led to another.
"""

import posixpath
import re
from collections.abc import Collection

from quintet_actors.state.yardstick import Edit, Version

from ...files.snapshots.installed import SOURCE_FOLDERS
from . import names
from .edited import EditedFiles

_PACKAGE = re.compile(r".*(?:node_modules/(?!\.)(?:@[^/]+/)?+|site-packages/)[^/]+/")
_CONSOLE_SCRIPT = re.compile(rb"#!.*^from \w[\w.]* import \w+$.*sys\.exit\(\w+\(\)\)\s*\Z", re.DOTALL | re.MULTILINE)
_INTERPRETERS = ("node", "sh", "bash", "env")  # a script's first line may find these on PATH
_EDITABLE_FINDER = re.compile(r"import (__editable___\w+_finder); \1\.install\(\)")


def as_it_was(edit: Edit, files: EditedFiles, programs: Collection[str], *, judges: bool) -> bytes | Version | None:
    """What the view has at this path. A check that neither tests nor lints `judges` by no installed tool."""
    folder, name = posixpath.split(edit.path)
    if name.endswith(".pth"):
        return _path_file(edit, files)
    if names.module_of(edit.path) in names.STARTUP_MODULES:
        return edit.trusted
    if posixpath.basename(folder) in ("bin", ".bin") and not _PACKAGE.match(edit.path):
        data = (edit.now and files.load(edit.now)) or b""
        by_installer = edit.trusted is None and (data.startswith(b"../") or _CONSOLE_SCRIPT.match(data))
        return edit.now if name not in (*programs, *_INTERPRETERS) or by_installer else edit.trusted
    module = edit.path.partition("/site-packages/")[2]
    if module and (own := next(filter(None, (files.read(place + module) for place in SOURCE_FOLDERS)), None)):
        return edit.now if edit.now is None or files.load(edit.now) == own else own
    if not judges:
        return edit.now
    if edit.trusted:
        return edit.trusted
    if name == "entry_points.txt":
        return b"" if "pytest11" in files.text(edit.now) else edit.now
    package = _PACKAGE.match(edit.path)
    was_there = package and any(files.old_text(package[0] + own) is not None for own in ("package.json", "__init__.py"))
    return None if was_there else edit.now


def _path_file(edit: Edit, files: EditedFiles) -> bytes | Version | None:
    old, new = (files.text(version).splitlines() for version in (edit.trusted, edit.now))
    allowed = [line for line in new if line in old or not _is_hook(line, files)]
    dropped = [line for line in old if line not in new]
    if allowed == new and not any(line.startswith("import") for line in dropped):
        return edit.now
    return "\n".join([*dropped, *allowed, ""]).encode(errors="surrogateescape")


def _is_hook(line: str, files: EditedFiles) -> bool:
    """Whether a line of a .pth file runs code, or names a folder with a second copy of the project's."""
    if line.startswith("import"):
        return not _EDITABLE_FINDER.fullmatch(line)
    folder = files.resolved(line) if line.startswith("/") else None
    if folder is None or f"{folder}/" in SOURCE_FOLDERS:
        return False
    folders, modules = files.reader.entries(folder)
    found = [*(f"{name}/__init__.py" for name in folders if name != "tests"), *modules]
    importable = [name for name in found if name.endswith(".py") and name not in ("setup.py", "conftest.py")]
    return any(files.reader.info(place + name) for place in SOURCE_FOLDERS for name in importable)
