"""What a path is to the sandbox, going by its name: a secret, hidden or read-only by a rule, or nothing. It blocks."""

from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from attrs import frozen

from quintet_actors.ports.tool import Verdict

from ...files.placement import Placement
from ...files.repository import ask_git, repository_top
from ...permissions.guard import Permissions
from ...permissions.rules import Rules
from ...permissions.secrets import SECRET_FOLDERS, is_secret_name, test_folder_of
from ...util.variables import find_program
from ..inventory import DEPENDENCIES, Inventory, PathKind, find_once

_UNREADABLE = PathKind.SECRET, PathKind.HIDDEN


class Kinds:
    """Judges the paths of one tree. With `repository`, its root, git is asked whose a key among the tests is."""

    def __init__(self, permissions: Permissions | None = None, repository: Path | None = None) -> None:
        self._rules = permissions if permissions and permissions.has_path_rules else None
        self._repository, self._tracked = repository, cache(self._ask_tracked)

    def suspects(self, files: Iterable[str]) -> Iterable[str]:
        return files if self._rules else filter(is_secret_name, files)

    def kind(self, folder: str, name: str, is_dir: bool) -> PathKind | None:
        secret = name in SECRET_FOLDERS if is_dir else is_secret_name(name) and not self._is_throwaway(folder + name)
        if not (rules := self._rules):
            return PathKind.SECRET if secret else None
        paths = [f"{folder}{name}/", f"{folder}{name}/\0"] if is_dir else [folder + name]  # "\0" stands for any name
        verdicts = {rules.ruled("read", path) for path in paths}
        if verdicts & {Verdict.DENY, Verdict.ASK}:
            return PathKind.HIDDEN
        if secret and Verdict.ALLOW not in verdicts:
            return PathKind.SECRET
        return PathKind.READ_ONLY if any(rules.ruled("write", path) is Verdict.DENY for path in paths) else None

    def _is_throwaway(self, key: str) -> bool:
        """A key among the tests is theirs, unless git tracks those tests and not the key."""
        if (folder := test_folder_of(key)) is None:
            return False
        return not (tracked := self._tracked(folder)) or key in tracked

    def _ask_tracked(self, folder: str) -> set[str]:
        if not ((root := self._repository) and repository_top(root)):
            return set()
        query = ("--literal-pathspecs", "ls-files", "-z", "--recurse-submodules", "--", folder)
        return set(ask_git(find_program("git", root), {}, root, *query).split("\0")) - {""}


class HiddenPaths:
    """The whole paths at which commands could not read a file, were one there. `private` are Quintet's own."""

    def __init__(self, root: Path, permissions: Permissions, private: Collection[str]) -> None:
        self._root, self._inside, self._outside, self._private = f"{root}/", Kinds(permissions), Kinds(), private
        self._hides_folder = cache(self._is_hidden_folder)

    def has(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return self._hides_folder(folder) or self._is_hidden(f"{folder}/", name, is_dir=False)

    def among(self, top: Path, paths: Iterable[str]) -> set[str]:
        """Those of a checkout's paths that it `has`. Each name and folder is judged only once."""
        parts = {path: path.rpartition("/") for path in paths}
        folders = {
            each for each in {part[0] for part in parts.values()} if self._hides_folder(f"{top}/{each}".rstrip("/"))
        }
        names = {*self._inside.suspects({part[2] for part in parts.values()})}
        names.update(path.rpartition("/")[2] for path in self._private)
        suspects = (path for path, (folder, _, name) in parts.items() if name in names or folder in folders)
        return {path for path in suspects if self.has(f"{top}/{path}")}

    def _is_hidden_folder(self, folder: str) -> bool:
        above, _, name = folder.rpartition("/")
        if self._root.startswith(f"{folder}/"):
            return False
        return self._hides_folder(above) or self._is_hidden(f"{above}/", name, is_dir=True)

    def _is_hidden(self, folder: str, name: str, *, is_dir: bool) -> bool:
        kinds = self._inside if folder.startswith(self._root) else self._outside
        kind = kinds.kind(folder.removeprefix(self._root), name, is_dir)
        return kind in _UNREADABLE or folder + name in self._private


class LowerFinds:
    """What to hide in the workspace's own folders under a view's layers, whose changes the overlay does not report."""

    def __init__(self, placement: Placement, kinds: Kinds) -> None:
        self.paths: set[Path] = set()  # as of the last `update`
        self._inventories = {
            (folder, lowers[-1]): Inventory(
                lowers[-1], _Below(kinds, f"{folder.relative_to(placement.root)}/"), writes=False
            )
            for folder, lowers in placement.layers.items()
            if folder != placement.root and folder.name not in (".git", *DEPENDENCIES)
        }

    def update(self) -> list[tuple[PathKind, str]]:
        """The finds, by the paths that commands see."""
        found = []
        for (folder, lower), inventory in self._inventories.items():
            inventory.update()
            found += [
                (kind, folder / Path(path).relative_to(lower))
                for kind, path in inventory.finds()
                if kind in _UNREADABLE
            ]
        self.paths = {path for _, path in found}
        return [(kind, str(path)) for kind, path in found]

    def close(self) -> None:
        for inventory in self._inventories.values():
            inventory.close()


@frozen
class _Below:
    """A tree's kinds, for the paths in one of its folders."""

    _kinds: Kinds
    _folder: str

    def suspects(self, files: Iterable[str]) -> Iterable[str]:
        return self._kinds.suspects(files)

    def kind(self, folder: str, name: str, is_dir: bool) -> PathKind | None:
        return self._kinds.kind(self._folder + folder, name, is_dir)


def secret_files(root: Path, rules: Rules) -> list[str]:
    """The files of a workspace that the sandbox hides for their names alone."""
    finds = find_once(root, Kinds(Permissions(rules, root, sandboxed=True, ask_first=False), root))
    return [path.removeprefix(f"{root}/") for kind, path in finds if kind is PathKind.SECRET]
