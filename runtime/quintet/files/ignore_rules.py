"""Which paths a snapshot sees. The rules are gathered once, by the baseline's walk, and never read from disk again."""

import hashlib
import json
import os
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from attrs import define, field, frozen

from ..util.variables import find_program
from .disk import folders_above, open_in
from .patterns import Glob, Patterns, parse
from .repository import ask_git, default_ignore_list, repository_top

# What tools rewrite whenever they run. Seeing these would make every check stale its own result.
UNSEEN = frozenset({
    ".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage", ".eslintcache",
    ".tox", ".nox", ".gradle", ".parcel-cache", ".turbo", ".nyc_output", ".import_linter_cache", ".DS_Store",
})  # fmt: skip
# Caches that are known by their place, since their names alone are common.
UNSEEN_PLACES = ("node_modules/.cache", "node_modules/.vite", "node_modules/.vite-temp")
_CACHE_NAMES = frozenset(os.path.basename(path) + end for path in (*UNSEEN, *UNSEEN_PLACES) for end in ("", "/"))
# Real ignore files are a few kilobytes; a huge one would take minutes to compile.
MAX_IGNORE_BYTES = 1 << 20


@define
class IgnoreRules:
    """All that decides what is seen, as plain data. Folders are relative to the workspace and end with a slash."""

    protect: list[str]
    skip: list[str]
    ignores: dict[str, str] = field(factory=dict)  # each folder's .gitignore
    repositories: dict[str, list[tuple[str, str]]] = field(factory=dict)  # the lists that hold there from the start
    tracked: dict[str, list[str]] = field(factory=dict)  # by repository, the tracked paths that a list names

    @property
    def key_of_lists(self) -> str:
        return _key(self.ignores, self.repositories)

    def gather(self, root: str, folder: str, fd: int) -> None:
        """Add what this folder on disk says."""
        if os.access(".gitignore", os.F_OK, dir_fd=fd) and (text := _text(".gitignore", fd)):
            self.ignores[folder] = text
        if folder not in self.repositories and (not folder or os.access(".git", os.F_OK, dir_fd=fd)):
            self.gather_repository(root, folder)

    def gather_repository(self, root: str, folder: str, tracked: list[str] | None = None) -> None:
        """Unless it is given what is `tracked`, git looks at every file."""
        place, program = Path(root, folder), find_program("git", Path(root))
        if (top := repository_top(place)) is None:
            return
        git = partial(ask_git, program, {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)})
        if (lists := _lists_down_to(place, top, git)) is None:
            return
        self.repositories[folder] = lists
        if tracked is None:
            caches = (f"--exclude={name}" for name in UNSEEN)
            named = git(place, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard", *caches)
            tracked = [folder + path for path in named.split("\0") if path]
        self.tracked[folder] = tracked


def _lists_down_to(place: Path, top: Path, git: Callable[..., str]) -> list[tuple[str, str]] | None:
    """The ignore lists from outside `place`, each with the way from its folder to there. None if they ignore it."""
    users = git(top, "config", "--path", "core.excludesFile").strip() or default_ignore_list()
    own = git(top, "rev-parse", "--git-path", "info/exclude").strip() or ".git/info/exclude"
    lists = [("", _text(os.path.realpath(top / path))) for path in (users, own)]
    for name in place.relative_to(top).parts:
        lists = [(f"{way}{name}/", text) for way, text in [*lists, ("", _text(str(top / ".gitignore")))]]
        verdicts = [verdict for way, text in lists if (verdict := parse(text).verdict(way)) is not None]
        if verdicts and verdicts[-1]:
            return None
        top /= name
    return [(way, text) for way, text in lists if text]


def _text(name: str, folder: int | None = None) -> str:
    try:
        with open_in(folder, name) as file:
            return os.fsdecode(file.read(MAX_IGNORE_BYTES))
    except OSError:
        return ""


@frozen
class Scope:
    """The rules as they hold inside one folder."""

    rules: IgnoreRules
    globs: tuple[Glob, ...]
    key: str  # equal for scopes that judge alike
    folder: str = ""
    lists: tuple[tuple[str, int, Patterns], ...] = ()  # strongest first; each sees `way + path[cut:]`
    tracked: frozenset[str] = frozenset()  # with the folders that lead to them
    ignored: bool = False
    in_cache: bool = False

    @classmethod
    def above(cls, root: str, rules: IgnoreRules) -> "Scope":
        """The scope from which the workspace itself is entered, as the folder ""."""
        return cls(rules, tuple(Glob(text, root) for text in rules.protect), _key(rules.protect, rules.skip))

    def enter(self, folder: str, ignored: bool) -> "Scope":
        lists, tracked, key = self.lists, self.tracked, self.key
        if (outer := self.rules.repositories.get(folder)) is not None:
            paths = self.rules.tracked[folder]
            lists = tuple((way, len(folder), parse(text)) for way, text in reversed(outer))
            tracked = frozenset([*paths, *(f"{above}/" for path in paths for above in folders_above(path))])
            key = _key(key, folder, outer, paths)
        if text := self.rules.ignores.get(folder):
            lists, key = (("", len(folder), parse(text)), *lists), _key(key, folder, text)
        in_cache = self.in_cache or _is_cache(folder.removesuffix("/"))
        return Scope(self.rules, self.globs, key, folder, lists, tracked, ignored, in_cache)

    def judge(self, name: str) -> bool | None:
        """None if the entry is not seen, else whether it is ignored. A folder's name ends with a slash."""
        path = self.folder + name
        plain = path.removesuffix("/")
        if plain in self.rules.skip:
            return None
        if self.in_cache or _is_cache(plain):  # only what the user has both tracked and protected
            guarded = (glob.covers(path) or (path != plain and glob.may_reach(path)) for glob in self.globs)
            return False if path in self.tracked and any(guarded) else None
        if plain in self.tracked or not (self.ignored or self._named(path)):
            return False
        if path == plain:
            return any(glob.covers(path) for glob in self.globs) or None
        return path in self.tracked or any(glob.may_reach(path) for glob in self.globs) or None

    def unusual(self, names: Collection[str]) -> Collection[str]:
        """The names that need judging. All others are seen, and not ignored."""
        if self.ignored or self.in_cache:
            return set(names)
        found = set(_CACHE_NAMES.intersection(names))
        for path in self.rules.skip:
            found.update((name := path.removeprefix(self.folder), f"{name}/"))
        for way, cut, patterns in self.lists:
            found |= patterns.spoken_of(way + self.folder[cut:], names)
        return found

    def _named(self, path: str) -> bool:
        for way, cut, patterns in self.lists:
            if (verdict := patterns.verdict(way + path[cut:])) is not None:
                return verdict
        return False

    def sees(self, path: str) -> bool:
        """Whether a snapshot would hold this file. Call it on the scope `above` the workspace."""
        scope = self.enter("", False)
        *folders, name = path.split("/")
        for folder in folders:
            if (ignored := scope.judge(folder + "/")) is None:
                return False
            scope = scope.enter(f"{scope.folder}{folder}/", ignored)
        return scope.judge(name) is not None


def _is_cache(path: str) -> bool:
    return path.rpartition("/")[2] in UNSEEN or path.endswith(UNSEEN_PLACES)


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
