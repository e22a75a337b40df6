"""Finding the files of installed libraries that something other than their installer has written. It blocks.

It looks at the time of every source file in them, so it runs at a verdict and at a run's end, never at each turn.
"""

import base64
import hashlib
import json
import math
import os
import posixpath
import re
import tarfile
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain

from .. import disk
from .installed import Finder
from .scan import BYTES_PER_STEP

_NODE_SOURCE = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".json")
# What npm, pnpm and Yarn write when they have finished. Bun writes nothing.
_RECEIPTS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_PACKAGE = re.compile(r".*node_modules/(@[^/]+/)?[^/]+(?=/)")
_TOP_PACKAGE = re.compile(r".*?(node_modules|site-packages)/(@[^/]+/)?\.?[^/.]*")
_BUN_LOCKS = ("bun.lock", "bun.lockb")
_GENERATED = ("__pycache__", "@generated", "_virtualenv.py")
_RECORD_ROW = re.compile(r'^"?(.*?)"?,([^,\n]*),\d*\r?$', re.MULTILINE)
_MAX_LIST_BYTES = 32 << 20
_CLOCK_TICK = 0.01  # seconds by which a file's time may lag the clock


class Patches(Finder):
    """The patched files of one workspace or private copy."""

    _published: Mapping[str, Mapping[str, str]] = {}  # the last package that was read from npm's cache

    def mark(self) -> int:
        """The time now. Whatever is written in a library after this returns has a later one."""
        now = time.time_ns()
        if self._folders:
            time.sleep(_CLOCK_TICK)
        return now

    def packages(self) -> set[str]:
        """The path of each top-level package or module, less its ending."""
        found: set[str] = set()
        waiting = [top for f in self._folders for top in ([f] if f.endswith("node_modules") else self.sites(f))]
        while waiting:
            folder = waiting.pop()
            for name in chain(*self.names(folder)):
                if name.startswith("@"):
                    waiting.append(f"{folder}/{name}")
                else:
                    found.add(_top_package(f"{folder}/{name}"))
        return found

    def node_folders(self) -> list[str]:
        return [folder for folder in self._folders if folder.endswith("node_modules")]

    def since(self, since: int, known: Collection[str], installs: Collection[int]) -> Iterator[str]:
        """Those written after a `mark`, in the `packages` known then or installed since. Any other is a new package.

        `installs` are the earlier values of `last_install`.
        """
        for folder in self._folders:
            if folder.endswith("node_modules"):
                for path in self._in_node_modules(folder, since, installs):
                    if self._installed_at > since or _top_package(path) in known:
                        yield path
            else:
                for site in self.sites(folder):
                    yield from self._in_site(site, since, known)

    @cached_property
    def _folders(self) -> list[str]:
        return list(self.environments())

    def _in_node_modules(self, folder: str, since: int, installs: Collection[int]) -> Iterator[str]:
        """An installer replaces a package whole, and then writes its receipt."""
        for path, status in self._written(folder, since, _NODE_SOURCE):
            package = found[0] if (found := _PACKAGE.match(path)) else folder
            replaced = self.time(f"{package}/package.json", "st_ctime_ns")
            ends = (end for end in installs if end >= replaced and self._installed_at < math.inf)
            if (
                replaced > since and status.st_mtime_ns <= min(ends, default=self._installed_at)
            ) or path in self._patch_files:
                continue
            if not self._is_as_published(package, path):
                yield path

    def _is_as_published(self, package: str, path: str) -> bool:
        """Whether it equals the file in npm's cache, as it does once a line for debugging has been taken out again."""
        if package not in self._published:
            self._published = {package: _cached_package(self._integrities.get(package, ""))}
            self._spend(1000)
        digest = self._published[package].get(path.removeprefix(f"{package}/"))
        return digest is not None and self._has_hash(path, f"sha256={digest}")

    @cached_property
    def _integrities(self) -> dict[str, str]:
        found = {}
        for folder in self._folders:
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                for name, about in json.loads(self.text(f"{folder}/{_RECEIPTS[0]}", _MAX_LIST_BYTES))[
                    "packages"
                ].items():
                    found[posixpath.join(posixpath.dirname(folder), name)] = str(about.get("integrity"))
        return found

    @cached_property
    def _installed_at(self) -> float:
        return math.inf if any(map(self.time, _BUN_LOCKS)) else last_install(self.stored(""), self._folders)

    @cached_property
    def _patch_files(self) -> set[str]:
        """The files that patch-package changes at each install. Its patches are the project's own files."""
        found: set[str] = set()
        for project in map(posixpath.dirname, self._folders):
            for name in self.names(patches := posixpath.join(project, "patches"))[1]:
                paths = re.findall(r"^\+\+\+ b/(node_modules/\S+)", self.text(f"{patches}/{name}"), re.MULTILINE)
                found.update(posixpath.join(project, path) for path in paths)
        return found

    def _in_site(self, site: str, since: int, known: Collection[str]) -> Iterator[str]:
        """An installer lists each file with its hash."""
        if not (written := dict(self._written(site, since, ("",)))):
            return
        suspect = {path for path in written if path.endswith(".py") and _top_package(path) in known}
        intact: set[str] = set()
        for info in (f"{site}/{name}" for name in self.names(site)[0] if name.endswith(("-info", ".egg"))):
            recorded_at = self.time(f"{info}/RECORD")
            for name, recorded in _RECORD_ROW.findall(self.text(f"{info}/RECORD", _MAX_LIST_BYTES)):
                if status := written.get(path := f"{site}/{name}"):
                    is_part_of_install = since < recorded_at >= status.st_ctime_ns
                    (intact if is_part_of_install or self._has_hash(path, recorded) else suspect).add(path)
            if not recorded_at:  # setuptools' own installs have no such list
                tops = [info, *(f"{site}/{name}" for name in self.text(f"{info}/top_level.txt").split())]
                intact |= {path for path in suspect for top in tops if path.startswith((f"{top}/", f"{top}.py"))}
        yield from suspect - intact  # two packages may list one file

    def _has_hash(self, path: str, recorded: str) -> bool:
        algorithm, _, wanted = recorded.partition("=")
        with suppress(OSError, ValueError), disk.open_in(None, self.stored(path)) as file:
            self._spend(4 + os.fstat(file.fileno()).st_size // BYTES_PER_STEP)
            digest = hashlib.file_digest(file, algorithm).digest()
            return wanted in (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())
        return True

    def _written(self, top: str, since: int, endings: tuple[str, ...]) -> Iterator[tuple[str, os.stat_result]]:
        """Hidden folders hold caches and generated code, but for the one in which pnpm keeps the packages."""
        waiting = [top]
        while waiting:
            folder, items = waiting.pop(), []
            with suppress(OSError), os.scandir(f"{self._placement.source}/{folder}") as found:
                items = [it for it in found if (it.name[0] != "." or it.name == ".pnpm") and it.name not in _GENERATED]
            self._spend(len(items) + 1)
            for item in items:
                if item.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}/{item.name}")
                elif item.name.endswith(endings) and item.is_file():  # pnpm links to packages such as bn.js
                    with suppress(OSError):
                        if self._is_newer(status := item.stat(follow_symlinks=False), since):
                            yield f"{folder}/{item.name}", status

    def _is_newer(self, status: os.stat_result, since: int) -> bool:
        """A file's change time also moves when it is copied, linked to or made executable."""
        return status.st_ctime_ns > since and (
            status.st_mtime_ns > since or not (self._placement.is_copy or status.st_nlink > 1 or status.st_mode & 0o100)
        )

    def time(self, path: str, field: str = "st_mtime_ns") -> int:
        with suppress(OSError):
            return int(getattr(os.lstat(self.stored(path)), field))
        return 0


def last_install(root: str, folders: Collection[str]) -> int:
    """When an installer last finished in any of these node_modules, or 0."""
    times = [0]
    for path in (f"{root}/{folder}/{name}" for folder in folders for name in _RECEIPTS):
        with suppress(OSError):
            times.append(os.lstat(path).st_mtime_ns)
    return max(times)


def _top_package(path: str) -> str:
    return found[0] if (found := _TOP_PACKAGE.match(path)) else path


def _cached_package(integrity: str) -> dict[str, str]:
    """The SHA-256 of each source file of a package in npm's cache. Nothing if it is not there."""
    named = (value for name, value in os.environ.items() if name.lower() == "npm_config_cache")
    cache = next(named, os.path.expanduser("~/.npm"))
    with suppress(OSError, ValueError, EOFError, tarfile.TarError, zlib.error):
        name = base64.b64decode(integrity.removeprefix("sha512-")).hex()
        with tarfile.open(f"{cache}/_cacache/content-v2/sha512/{name[:2]}/{name[2:4]}/{name[4:]}") as archive:
            return {
                member.name.partition("/")[2]: hashlib.sha256(file.read()).hexdigest()
                for member in archive
                if member.isfile() and member.name.endswith(_NODE_SOURCE) and (file := archive.extractfile(member))
            }
    return {}
