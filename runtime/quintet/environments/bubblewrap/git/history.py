"""A repository's objects without the contents of hidden files. It blocks.

A command can read a pack without git, so the contents must not be there at all. Where history holds any, the sandbox
gets a store of its own: all else that is reachable, and a stand-in under each hidden id. What has been searched and
packed is kept between runs, so only new commits cost anything.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from attrs import evolve, frozen

from ..stamps import changed_at
from .repository import Repository, as_lines, quoted

STAND_IN = "# The sandbox hides this version of the file: %s\n"
MAX_PACKS = 50  # one is added whenever the repository changes; past these, all is packed anew
MAX_HASHED = 16 << 20  # bytes of a file on disk that is compared with what history holds
MAX_KEPT_BYTES = 2 << 30  # of all repositories' packs. Past it, those used longest ago are deleted
IN_USE_SECONDS = 600  # but none that was looked at so lately
_CHANGE = re.compile(r":+(?:[0-7]{6} )++([^\0]+) [A-Z]+\0([^\0]*)\0")
_ENTRY = re.compile(r"\d+ (\w+) \d\t([^\0]*)\0")
_LFS_POINTER = b"version https://git-lfs"
_MAX_POINTER = 1024

Pick = Callable[[Iterable[str]], set[str]]


@frozen
class Objects:
    """The store that the sandbox may see."""

    folder: Path
    hidden: frozenset[str] = frozenset()
    hides_lfs: bool = False  # a hidden file's content is among those that Git LFS keeps


class History:
    """`hidden` picks from the repository's paths. What is learnt is kept in `folder`, which is for its rules alone."""

    def __init__(self, repository: Repository, hidden: Pick, folder: Path, *, borrows: bool) -> None:
        self._repository, self._hidden, self._folder = repository, hidden, folder
        self._borrows = borrows  # some of its objects are in another repository, which the sandbox does not show
        own, common = repository.git_dir, repository.common
        self.signs = own, own / "FETCH_HEAD", common, common / "refs/heads"  # one of these changes when history does
        self._stamp: object = None
        self._masked: set[Path] = set()
        self._objects = Objects(repository.common / "objects")

    def objects(self, masked: Sequence[Path]) -> Objects:
        """This starts git only if the repository has changed. `masked` are the files that are hidden on disk."""
        inside = f"{self._repository.top}/"
        masked = [path for path in masked if str(path).startswith(inside)]
        stamp = list(map(changed_at, self.signs))
        if stamp != self._stamp or not self._masked.issuperset(masked) or not self._objects.folder.exists():
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with (self._folder / "lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._objects, self._stamp = self._refresh(masked), stamp
                self._masked.update(masked)
        return self._objects

    def _refresh(self, masked: Sequence[Path]) -> Objects:
        repository, known = self._repository, _load(self._folder / "known.json")
        tips = repository.lines("rev-list", "--no-walk", "--all", "--reflog", may_fail=True)
        staged = _ENTRY.findall(os.fsdecode(repository.git("ls-files", "-sz")))
        changes = self._changes(tips, known.get("tips", ()))
        hidden = self._hidden(path for rows in (staged, changes) for _, path in rows)
        found = {*known.get("found", ())}
        found.update(blob for rows in (staged, changes) for ids, path in rows if path in hidden for blob in ids.split())
        # One that was staged and then unstaged has no name any more.
        length = len(tips[0]) if tips else 40
        found |= {_id_of(path, length) for path in masked} - {""}
        # What a visible file holds is no secret.
        public = set(known.get("public", ()))
        shared = ((blob, path) for blob, path in staged if blob in found and path not in hidden)
        public |= {blob for blob, path in shared if _id_of(repository.top / path, len(blob)) == blob}
        sizes = self._blobs(found - public)
        _save(self._folder / "known.json", tips=tips, found=found, public=public)
        if not sizes and not self._borrows:
            return Objects(repository.common / "objects")
        small = as_lines(blob for blob, size in sizes.items() if size < _MAX_POINTER)
        hides_lfs = _LFS_POINTER in repository.git("cat-file", "--batch", stdin=small)
        return Objects(self._pack(sorted(sizes), tips), frozenset(sizes), hides_lfs)

    def _changes(self, tips: list[str], searched: Iterable[str]) -> list[tuple[str, str]]:
        """Each change in the commits not yet searched, as the ids before and after it, and its path."""
        if not set(tips).difference(searched):
            return []
        git = self._repository.git
        commits = git("rev-list", "--ignore-missing", "--stdin", stdin=as_lines([*tips, *_excluded(searched)]))
        changes = git("diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-commit-id", stdin=commits)
        return _CHANGE.findall(os.fsdecode(changes))

    def _blobs(self, ids: set[str]) -> dict[str, int]:
        """The size of each that is a blob here, and not empty."""
        rows = map(
            str.split, self._repository.lines("cat-file", "--batch-check", given=ids, may_fail=True) if ids else ()
        )
        return {row[0]: int(row[2]) for row in rows if row[1] == "blob" and row[2] != "0"}

    def _pack(self, hidden: list[str], tips: list[str]) -> Path:
        store = self._folder / f"objects-{hashlib.sha256(as_lines(hidden)).hexdigest()[:16]}"
        packed = _load(store / "packed.json")
        if not packed or len(list(store.glob("pack/*.pack"))) > MAX_PACKS:
            packed = {}
            self._clear()
            (store / "pack").mkdir(parents=True)
            for blob in hidden:
                text = (STAND_IN % blob).encode()
                (store / blob[:2]).mkdir(exist_ok=True)
                (store / blob[:2] / blob[2:]).write_bytes(zlib.compress(b"blob %d\0%b" % (len(text), text)))
        repository = self._repository
        listing = ("--objects", "--no-object-names", "--missing=allow-any", "--all", "--indexed-objects", "--stdin")
        wanted = repository.lines(
            "rev-list", "--ignore-missing", *listing, given=[*tips, *_excluded(packed.get("tips", ()))]
        )
        _link_loose(wanted, repository.common / "objects", store)
        inside = evolve(repository, env={"GIT_OBJECT_DIRECTORY": str(store)})
        absent = inside.lines("cat-file", "--batch-check=", given=wanted, may_fail=True)  # an empty line if present
        if lacking := [row.partition(" ")[0] for row in absent if row]:
            packing = ("pack-objects", "-q", "--delta-base-offset", "--window=0", "--compression=1")
            # Git drafts a pack in the store that it reads from, so the real one serves only as an alternate.
            borrowing = {**inside.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted(repository.common / "objects")}
            evolve(repository, env=borrowing).git(*packing, str(store / "pack/pack"), stdin=as_lines(lacking))
        _save(store / "packed.json", tips=tips)
        return store

    def _clear(self) -> None:
        """Delete this repository's older stores, and make room among those of others."""
        for store in self._folder.glob("objects-*"):
            shutil.rmtree(store, ignore_errors=True)
        kept = 0
        for lock in sorted(self._folder.parent.glob("*/lock"), key=_age):
            with suppress(OSError):
                kept += sum(file.lstat().st_size for file in lock.parent.glob("objects-*/*/*"))
            if kept > MAX_KEPT_BYTES and lock.parent != self._folder and _age(lock) > IN_USE_SECONDS:
                shutil.rmtree(lock.parent, ignore_errors=True)


def _link_loose(ids: Iterable[str], objects: Path, store: Path) -> None:
    """A loose object's file holds nothing else, so it can be shared. Packing it would compress it all over again."""
    for prefix, group in groupby(sorted(ids), lambda id: id[:2]):
        with suppress(OSError):  # as on another file system. What is still lacking gets packed
            loose = set(os.listdir(objects / prefix))
            (store / prefix).mkdir(exist_ok=True)
            for name in loose.intersection(id[2:] for id in group).difference(os.listdir(store / prefix)):
                os.link(f"{objects}/{prefix}/{name}", f"{store}/{prefix}/{name}", follow_symlinks=False)


def _excluded(commits: Iterable[str]) -> list[str]:
    return [f"^{commit}" for commit in commits]


def _age(path: Path) -> float:
    return time.time() - changed_at(path) / 1e9


def _id_of(path: Path, length: int) -> str:
    """The id that a regular file has as a blob, or nothing."""
    with suppress(OSError):
        if path.is_file() and path.resolve() == path and path.stat().st_size <= MAX_HASHED:
            data = path.read_bytes()
            return hashlib.new("sha1" if length == 40 else "sha256", b"blob %d\0%b" % (len(data), data)).hexdigest()
    return ""


def _load(path: Path) -> dict[str, list[str]]:
    with suppress(OSError, ValueError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _save(path: Path, **lists: Iterable[str]) -> None:
    (draft := path.with_suffix(".new")).write_text(json.dumps({name: list(ids) for name, ids in lists.items()}))
    draft.replace(path)
