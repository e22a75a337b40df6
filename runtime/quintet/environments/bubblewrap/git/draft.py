"""The copy of a git folder on which a command with the right to change git works. It blocks.

Only what is known to be plain state is copied back: objects, refs, reflogs, the index, and a merge or rebase under way.
So no file that git obeys, today or in a later version, can be planted.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from attrs import evolve

from quintet_actors.errors import WorkspaceError

from ..credentials import without_credentials
from .history import STAND_IN
from .refs import STASH, Made, Refs, keep_the_users
from .repository import GITLINK, IndexEntry, Repository, as_lines, quoted, small_file

SHARED = "shared"  # the folder in which the sandbox shows the repository's own objects, read-only
MAX_UNPACKED = 100  # more new objects than this arrive as a pack, as in git
_STATE = re.compile(
    r"(?:worktrees/[^/]+/)?(?:[A-Z_]+|index|sharedindex\.\w+|packed-refs|shallow"
    r"|(?:refs|logs|reftable|rebase-merge|rebase-apply|sequencer|rr-cache)/.+)(?<!\.lock)"
)
_FIXED = re.compile(r"info/[^/]+|worktrees/[^/]+/(?:commondir|gitdir|info/[^/]+)")  # copied in, and never back
_OBJECT = re.compile(r"objects/(?:[0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(?:pack|idx))|lfs/objects/../../\w{64}")
_FOLDERS = ("refs", "logs", "reftable", "rebase-merge", "rebase-apply", "sequencer", "rr-cache", "info", "worktrees")
# The steps and options of a rebase or a cherry-pick that start a program.
_RUNS_CODE = re.compile(rb"(?im)^[ \t\r]*(?:x|exec)[ \t].*\n?|^.*\bstrategy[ \t]*=.*\n?")
_TRACKING = r"^branch\..+\.(remote|merge)$"
_FORMAT = r"^(core\.repositoryformatversion|extensions\.(objectformat|refstorage))$"
_INSIDE = b"""
[commit] gpgsign = false
[tag] gpgsign = false
[gc] auto = 0
[maintenance] auto = false
[lfs] storage = lfs
"""

Hides = Callable[[IndexEntry], bool]


class Draft:
    """Of a checkout around the workspace `root`, git is told to leave the rest alone, since that is read-only."""

    def __init__(self, real: Repository, folder: Path, made: Made, root: Path) -> None:
        self._within = root.relative_to(real.top).parts if root.is_relative_to(real.top) else ()
        self._prefix = "".join(f"{part}/" for part in self._within)
        self.folder, self._real, self._made = folder, real, made
        self._own = f"{real.git_dir.relative_to(real.common)}/".removeprefix("./")
        self._copy = evolve(real, git_dir=folder / self._own, common=folder)
        self._files = _read(real.common)
        self._hidden: list[IndexEntry] = []
        self._marked: set[str] = set()
        rows = (row.partition(" ") for row in _settings(real, real.common / "config", _FORMAT))
        self._format = "".join("[{}] {} = {}\n".format(*key.split("."), value) for key, _, value in rows).encode()
        self._config = without_credentials(small_file(real.common / "config")) + _INSIDE
        self._before = Refs({}, {}, "")
        self._index: list[IndexEntry] = []
        self._masked_index: tuple[int, int] | None = None

    @property
    def hidden_paths(self) -> set[str]:
        return {entry.path for entry in self._hidden}

    def others(self) -> list[Path]:
        """What the draft lacks of the real folder, such as the hooks, and other worktrees. They stay read-only."""
        copied = (*_FOLDERS, "config", "objects", "lfs", SHARED)
        worktrees = [path for path in self._real.common.glob("worktrees/*") if path != self._real.git_dir]
        return worktrees + [
            path
            for path in self._real.common.iterdir()
            if path.name not in copied and not _STATE.fullmatch(path.name.removesuffix(".lock"))
        ]

    def fill(self, hides: Hides, masked: Sequence[Path]) -> None:
        """Copy the repository's state, and tell git to leave the hidden files alone."""
        if (lock := self._real.git_dir / "index.lock").exists():
            raise WorkspaceError(f"{lock} exists, so another git is at work. Try again")
        for name, data in self._files.items():
            _put(self.folder / name, data)
        self._disarm()
        self._before, self._index = Refs.of(self._copy), self._copy.index()
        self._hidden = list(filter(hides, self._index))
        if alone := {entry.path for entry in (*self._hidden, *self._outside(self._index))}:
            plain = {row[2:] for row in os.fsdecode(self._copy.git("ls-files", "-tz")).split("\0") if row[:1] == "H"}
            self._marked = plain & alone
            self._update_index("--skip-worktree", "--stdin", rows=sorted(self._marked))
        with suppress(FileNotFoundError):  # git compares the index's time with those of the files
            shutil.copystat(self._real.git_dir / "index", self._copy.git_dir / "index")
        steps = [Path("/", *self._within[: at + 1]) for at in range(len(self._within))]
        rest = as_lines(f"\n{_escaped(step.parent).rstrip('/')}/*\n!{_escaped(step)}" for step in steps)
        _put(
            self.folder / "info/exclude",
            self._files.get("info/exclude", b"") + rest + ignore_list(self._real.top, masked),
        )
        self._masked_index = _stamp(self._copy.git_dir / "index")
        _put(self.folder / "config", self._config)
        _put(self.folder / "objects/info/alternates", as_lines([str(self._real.common / SHARED / "objects")]))

    def bring_back(self, hides: Hides, *, may_drop: bool) -> list[str]:
        """Make the real repository what the command made of the draft. Returns notes on what was left out."""
        index_changed = _stamp(self._copy.git_dir / "index") not in (None, self._masked_index)
        notes, config = [], self._disarm()
        self._import_objects()
        if not may_drop and (kept := keep_the_users(self._copy, self._before, self._made)):
            notes.append(
                f"Put back, since only the user may drop or rewind it: {', '.join(kept)}. "
                'If the task needs that, run the line with git="drop", which asks them.'
            )
        known = [f"^{id}" for id in self._before.ids.values()]
        self._copy.lines("rev-list", "--quiet", "--objects", "--missing=error", "--all", "--stdin", given=known)
        if index_changed:
            notes += self._mend_index(hides)
        files = _read(self.folder)
        changes = {name: files.get(name) for name in {*files, *self._files} if self._comes_back(name)}
        if not index_changed:
            changes.pop(f"{self._own}index", None)
        self._apply({name: data for name, data in self._checked(changes, may_drop) if data != self._files.get(name)})
        if config != self._config and self._track(config):
            notes.append("Changes to git's config are not kept. Use `git -c NAME=VALUE`, or ask the user.")
        if any(
            name.startswith("worktrees/") and name.endswith("/gitdir") for name in files.keys() - self._files.keys()
        ):
            notes.append("A new worktree lasts only for its command. Use `git clone . /tmp/NAME` or `git archive`.")
        return notes

    def _disarm(self) -> bytes:
        """Leave only plain state and objects, so that git can be run on the draft. Returns the config that it had."""
        config = b"" if (self.folder / "config").is_symlink() else small_file(self.folder / "config")
        for name in list(_walk(self.folder, None)):
            path = self.folder / name
            plain = path.is_file() and not path.is_symlink()
            if not (plain and (_STATE.fullmatch(name) or _OBJECT.fullmatch(name) or name.endswith("/gitdir"))):
                path.unlink()
        for name in ("objects/info", "refs"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        _put(self.folder / "config", self._format)
        _put(self.folder / "objects/info/alternates", as_lines([quoted(self._real.common / "objects")]))
        if self._own:
            _put(self._copy.git_dir / "commondir", b"../..\n")
        return config

    def _import_objects(self) -> None:
        """Git hashes each anew, so none arrives under another's id."""
        alternates = self.folder / "objects/info/alternates"
        aside = alternates.rename(self.folder / "alternates")
        found = self._copy.lines("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        aside.rename(alternates)
        absent = self._real.lines("cat-file", "--batch-check=", given=found, may_fail=True) if found else []
        if new := [row.partition(" ")[0] for row in absent if row]:
            pack = self._copy.git("pack-objects", "-q", "--stdout", stdin=as_lines(new))
            self._real.git(
                *(("index-pack", "--stdin") if len(new) > MAX_UNPACKED else ("unpack-objects", "-q")), stdin=pack
            )
            self._made.objects.update(new)
        for path in self.folder.glob("lfs/objects/*/*/*"):
            target = self._in_real(str(path.relative_to(self.folder)))
            with path.open("rb") as file:
                if not target.exists() and hashlib.file_digest(file, "sha256").hexdigest() == path.name:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    Path(shutil.copy(path, target.with_suffix(".new"))).rename(target)

    def _mend_index(self, hides: Hides) -> list[str]:
        """A hidden file's entry changes only with HEAD, and no folder becomes a submodule, whose config git obeys."""
        now, notes = self._copy.index(), []
        hidden = list(filter(hides, now))
        if hidden != self._hidden:
            paths = {entry.path for entry in {*hidden} ^ {*self._hidden}}
            was, head = _entries_at(self._real, paths), _entries_at(self._copy, paths)
            moved = {path for path in paths if was.get(path) != head.get(path)}
            wanted = [
                *(head[path] for path in moved & head.keys()),
                *(e for e in self._hidden if e.path in paths - moved),
            ]
            self._replace(paths, wanted, len((hidden or self._hidden)[0].id))
            if left := [entry.path for entry in hidden if _remove_stand_in(self._real.top, entry)]:
                notes.append(f"Hidden, and so not checked out: {', '.join(left)}. The user can `git restore` it.")
        if stale := {entry.path for entry in self._outside(now) ^ self._outside(self._index)}:
            notes.append(
                f"Files outside the workspace, such as {min(stale)}, now differ from git's index. Tell the user."
            )
        if still := self._marked & {entry.path for entry in self._copy.index() if entry.stage == "0"}:
            self._update_index("--no-skip-worktree", "--stdin", rows=sorted(still))
        known = {entry.path for entry in self._index if entry.mode == GITLINK}
        links = [entry for entry in now if entry.mode == GITLINK and entry.path not in known]
        if links := [entry for entry in links if os.path.lexists(self._real.top / entry.path / ".git")]:
            self._replace({entry.path for entry in links}, [], len(links[0].id))
            notes.append(f"Only the user may add a repository as a submodule, so {links[0].path} was unstaged.")
        return notes

    def _outside(self, index: Sequence[IndexEntry]) -> set[IndexEntry]:
        return {entry for entry in index if not entry.path.startswith(self._prefix)}

    def _replace(self, paths: set[str], entries: Sequence[IndexEntry], id_length: int) -> None:
        rows = [f"0 {'0' * id_length}\t{path}" for path in paths]
        self._update_index("--index-info", rows=rows + [f"{e.mode} {e.id} {e.stage}\t{e.path}" for e in entries])

    def _update_index(self, *options: str, rows: Sequence[str]) -> None:
        self._copy.git("update-index", "-z", *options, stdin=as_lines(rows, "\0"))

    def _comes_back(self, name: str) -> bool:
        """Another worktree's state is not this one's to change."""
        in_common = name.startswith(("refs/", "logs/refs/", "reftable/", "rr-cache/", "packed-refs", "shallow"))
        mine = name.startswith(self._own) and not name.removeprefix(self._own).startswith("worktrees/")
        return bool(_STATE.fullmatch(name)) and (in_common or mine)

    def _checked(self, changes: dict[str, bytes | None], may_drop: bool) -> Iterator[tuple[str, bytes | None]]:
        """The changes, less the lines that would run a program and the cuts to the user's reflogs."""
        refs = {"HEAD", *Refs.of(self._copy).ids} - {STASH}
        for name, data in changes.items():
            short, old = name.removeprefix(self._own), self._files.get(name, b"")
            if short.startswith("logs/") and short.removeprefix("logs/") in refs and not may_drop:
                data = data if (data or b"").startswith(old) else old
            elif data and data != old and short.endswith(("/git-rebase-todo", "sequencer/todo", "sequencer/opts")):
                data = _RUNS_CODE.sub(lambda line: line[0] if line[0] in old.splitlines(True) else b"", data)  # noqa: B023
            elif data and re.fullmatch(r"rebase-\w+/strategy", short) and not re.fullmatch(rb"\w+\s*", data):
                continue
            yield name, data

    def _apply(self, changes: dict[str, bytes | None]) -> None:
        """Take git's own lock on each file, and then change them all, with HEAD last."""
        with ExitStack() as locks:
            for name in sorted(changes, key=lambda name: changes[name] is not None):
                path, data = self._in_real(name), changes[name]
                # An editor's `git status` rewrites the index at any time, and changes only its times.
                is_index = name == f"{self._own}index"
                if not (self._real.index() == self._index if is_index else _content(path) == self._files.get(name)):
                    raise WorkspaceError(f"the user changed git's {name} meanwhile")
                if data is not None and not any(changes.get(str(above), b"") is None for above in Path(name).parents):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with open(lock := Path(f"{path}.lock"), "xb") as file:
                        locks.callback(lock.unlink, missing_ok=True)
                        file.write(data)
            for name in sorted(
                changes, key=lambda name: (name != "packed-refs", changes[name] is not None, name.endswith("HEAD"))
            ):
                self._change(name, changes[name])

    def _change(self, name: str, data: bytes | None) -> None:
        path = self._in_real(name)
        if data is None:
            path.unlink(missing_ok=True)
            with suppress(OSError):  # an empty `rebase-merge` would count as a rebase under way
                for folder in Path(name).parents[:-1]:
                    if str(folder) not in ("refs", "refs/heads", "refs/tags"):
                        (self._real.common / folder).rmdir()
        elif (lock := Path(f"{path}.lock")).exists():
            shutil.copystat(self.folder / name, lock)
            lock.rename(path)
        else:  # a file was in the way of its folder
            _put(path, data)

    def _track(self, config: bytes) -> bool:
        """Keep which remote branch each branch follows. Returns whether the command set anything else."""
        settings = []
        for text in (self._config, config):
            _put(self.folder / "settings", text)
            settings.append(set(_settings(self._real, self.folder / "settings", ".")))
        rows = [row.partition(" ") for row in settings[1] - settings[0]]
        tracking = [row for row in rows if re.match(_TRACKING, row[0]) and re.fullmatch(r"\w[\w./-]*|\.", row[2])]
        for key, _, value in tracking:
            self._real.git("config", "--file", str(self._real.common / "config"), key, value)
        return any(row not in tracking and not _set_by_init(row[0]) for row in rows)

    def _in_real(self, name: str) -> Path:
        path = self._real.common / name
        if path.resolve() != path:
            raise WorkspaceError(f"git's {name} is behind a link")
        return path


def ignore_list(top: Path, paths: Sequence[Path]) -> bytes:
    """The lines with which git ignores those of these paths that are in a checkout."""
    return as_lines(["", *(f"/{_escaped(path.relative_to(top))}" for path in paths if path.is_relative_to(top))])


def _escaped(path: Path) -> str:
    return re.sub(r"[\\*?[ ]", r"\\\g<0>", str(path)).replace("\n", "?")


def _set_by_init(key: str) -> bool:
    return bool(re.match(rf"{_FORMAT}|core\.(filemode|bare|logallrefupdates|ignorecase)$|lfs\.repositoryf", key))


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.lstat()
        return status.st_ino, status.st_ctime_ns
    return None


def _settings(repository: Repository, file: Path, keys: str) -> list[str]:
    return repository.lines("config", "--file", str(file), "--no-includes", "--get-regexp", keys, may_fail=True)


def _entries_at(repository: Repository, paths: set[str]) -> dict[str, IndexEntry]:
    """What HEAD holds at these paths."""
    rows = os.fsdecode(repository.git("ls-tree", "-rz", "HEAD", may_fail=True)).split("\0")[:-1]
    found = ((about.split(), path) for about, path in (row.split("\t", 1) for row in rows) if path in paths)
    return {path: IndexEntry(about[0], about[2], "0", path) for about, path in found}


def _remove_stand_in(top: Path, entry: IndexEntry) -> bool:
    """Git writes the stand-in where it checks out a hidden file that was not on disk."""
    path = top / entry.path
    if found := path.resolve() == path and small_file(path).strip() == (STAND_IN % entry.id).encode().strip():
        path.unlink()
    return found


def _walk(folder: Path, only: Sequence[str] | None, prefix: str = "") -> Iterator[str]:
    """All but the folders below `folder`. At the top it enters `only` these. No link is followed."""
    with os.scandir(folder / prefix) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name
            elif only is None or entry.name in only:
                yield from _walk(folder, None, f"{prefix}{entry.name}/")


def _read(folder: Path) -> dict[str, bytes]:
    names = (name for name in _walk(folder, _FOLDERS) if _STATE.fullmatch(name) or _FIXED.fullmatch(name))
    return {name: data for name in names if (data := _content(folder / name)) is not None}


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() and not path.is_symlink() else None


def _put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
