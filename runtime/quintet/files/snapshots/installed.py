"""The installed code of test runners and linters, and the start-up hooks beside it, which snapshots do not see.

It is read at a run's baseline, at its claims and at its end, never at each turn. It blocks.
"""

import json
import marshal
import os
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .. import disk
from ..placement import Placement
from .entries import entry_of
from .keeping import Allowance
from .object_store import ObjectStore
from .scan import BYTES_PER_STEP, COARSE_TICK_NS, Spend

Listing = dict[str, tuple[int | None, str]]  # by path, a sum of its `lstat` and its entry

KEPT_BYTES = 2 << 20
_PYTHON = re.compile(
    r"(_?pytest\w*|pluggy|iniconfig|py|xdist|execnet|coverage|hypothesis|nose2|tox|nox|unittest|doctest|sitecustomize"
    r"|usercustomize|black|flake8|pyflakes|pycodestyle|isort|mypy|pylint|ruff)(\..*)?"
)
# Runners are followed through all that they depend on. Linters are large, and taken by themselves.
_NODE_RUNNERS = ("ava", "chai", "expect", "jasmine", "jest", "mocha", "qunit", "should", "tap", "tape", "uvu", "vitest")
_NODE_LINTERS = ("eslint", "prettier", "typescript")
SOURCE_FOLDERS = ("", "src/", "lib/")  # where a Python project keeps what it installs
_CODE = (".py", ".pyc", ".so", ".js", ".cjs", ".mjs", ".json", ".node")
_SKIPPED = frozenset({"__pycache__", "node_modules", "typeshed"})


class _Sources(Allowance):
    """A linter's own program is often tens of megabytes. It is hashed, so a change shows, but it cannot be put back."""

    def takes(self, size: int, group: str | None) -> bool:
        return size <= KEPT_BYTES


def dump(listing: Listing) -> bytes:
    return marshal.dumps(listing, 2)  # this version gives equal bytes for equal values


def load(data: bytes | None) -> Listing:
    return dict(marshal.loads(data)) if data else {}


def scan(placement: Placement, objects: ObjectStore, known: Listing, spend: Spend) -> Listing:
    listing: Listing = {}
    finder, settled = Finder(placement, spend), time.time_ns() - COARSE_TICK_NS
    for path in sorted(set(finder.files())):
        with suppress(OSError):
            status = os.lstat(finder.stored(path))
            mark = hash((status.st_ctime_ns, status.st_size, status.st_ino))
            if known.get(path, (None,))[0] == mark:
                listing[path] = known[path]
                continue
            spend(4 + status.st_size // BYTES_PER_STEP)
            if entry := entry_in(placement, path, objects):
                listing[path] = mark if status.st_ctime_ns < settled else None, entry
    return listing


def entry_in(placement: Placement, path: str, objects: ObjectStore) -> str:
    """The entry of whatever commands see at a path now. No link is followed."""
    with suppress(OSError), disk.parent_of(str(placement.merged), path) as (folder, name):
        return entry_of(folder, name, os.lstat(name, dir_fd=folder), objects, _Sources(), None)
    return ""


class Finder:
    """Reads the folders in which packages are installed, as commands see them."""

    def __init__(self, placement: Placement, spend: Spend) -> None:
        self._placement, self._top, self._spend = placement, str(placement.merged), spend

    def files(self) -> Iterator[str]:
        for folder in self.environments():
            yield from self._node(folder) if folder.endswith("node_modules") else self._python(folder)

    def stored(self, path: str) -> str:
        return f"{self._top}/{path}"

    def environments(self, folder: str = "", depth: int = 3) -> Iterator[str]:
        """Virtual environments and node_modules: at the top, one folder down, and in a monorepo's packages."""
        folders, _ = self.names(folder)
        for name in folders[:200]:
            path = f"{folder}/{name}" if folder else name
            if name == "node_modules" or os.access(self.stored(f"{path}/pyvenv.cfg"), os.F_OK, follow_symlinks=False):
                yield path
            elif name != ".git" and (depth == 3 or (depth == 2 and folder in ("packages", "apps"))):
                yield from self.environments(path, depth - 1)

    def sites(self, venv: str) -> list[str]:
        return [f"{venv}/lib/{version}/site-packages" for version in self.names(f"{venv}/lib")[0]]

    def _python(self, venv: str) -> Iterator[str]:
        yield from (f"{venv}/bin/{name}" for name in self.names(f"{venv}/bin")[1])
        for site in self.sites(venv):
            folders, files = self.names(site)
            watched = self._own_modules()  # an installed copy of the project would be tested in its place
            for info in (f"{site}/{name}" for name in folders if name.endswith("-info")):
                _, found, section = self.text(f"{info}/entry_points.txt").partition("[pytest11]")
                if found:
                    watched.update(re.findall(r"=\s*(\w+)", section.partition("\n[")[0]))
                    yield from (f"{info}/entry_points.txt", f"{info}/METADATA")
            for name in (*folders, *files):
                if name.endswith(".pth") or _PYTHON.fullmatch(name) or name.removesuffix(".py") in watched:
                    yield from self._code(f"{site}/{name}") if name in folders else [f"{site}/{name}"]

    def _own_modules(self) -> set[str]:
        found = set()
        for place in SOURCE_FOLDERS:
            folders, files = self.names(place.rstrip("/"))
            found |= {name for name in folders if os.path.lexists(self.stored(f"{place}{name}/__init__.py"))}
            found |= {name.removesuffix(".py") for name in files if name.endswith(".py")}
        return found - {"test", "tests"}

    def _node(self, modules: str) -> Iterator[str]:
        yield from (f"{modules}/.bin/{name}" for name in self.names(f"{modules}/.bin")[1])
        waiting, seen = [(posixpath.dirname(modules), name) for name in (*_NODE_RUNNERS, *_NODE_LINTERS)], set()
        while waiting:
            within, name = waiting.pop()
            if (package := self._package(within, name)) and package not in seen:
                seen.add(package)
                yield from self._code(package)
                with suppress(ValueError, AttributeError, TypeError):
                    needs = json.loads(self.text(f"{package}/package.json")).get("dependencies", ())
                    waiting += [(package, need) for need in needs if name not in _NODE_LINTERS]

    def _package(self, within: str, name: str) -> str | None:
        """Where Node would find a package, if that is in the workspace."""
        root = self._placement.root
        for above in (Path(within), *Path(within).parents):
            if os.path.exists(self.stored(path := f"{above}/node_modules/{name}")):
                if os.path.islink(stored := self.stored(path)):  # as pnpm installs them
                    path = posixpath.join(posixpath.dirname(path), os.readlink(stored).removeprefix(f"{root}/"))
                path = posixpath.normpath(path)
                return path if "node_modules/" in path and not path.startswith(("/", "..")) else None
        return None

    def _code(self, folder: str) -> Iterator[str]:
        folders, files = self.names(folder)
        yield from (f"{folder}/{name}" for name in files if name.endswith(_CODE) or folder.endswith("/bin"))
        for name in folders:
            if name not in _SKIPPED:
                yield from self._code(f"{folder}/{name}")

    def names(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of a folder's subfolders and of the rest. A link is no folder."""
        found = {}
        with suppress(OSError), os.scandir(self.stored(folder)) as items:
            found = {item.name: item.is_dir(follow_symlinks=False) for item in items}
        self._spend(len(found) + 1)
        return sorted(name for name in found if found[name]), [name for name in found if not found[name]]

    def text(self, path: str, limit: int = KEPT_BYTES) -> str:
        with suppress(OSError), disk.open_in(None, self.stored(path)) as file:
            return file.read(limit).decode(errors="replace")
        return ""
