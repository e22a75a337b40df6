"""How each of the user's repositories appears to a command. It blocks."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from attrs import Factory, define

from quintet_actors.errors import WorkspaceError

from ....util import process_tree
from ....util.variables import find_program, passes_through
from ...backend import Invocation
from ..credentials import without_credentials
from ..hiding import HiddenPaths
from ..layout import Layout, Mount
from .draft import SHARED, Draft, ignore_list
from .history import History, Objects
from .masked_index import MaskedIndex
from .refs import Made
from .repository import IndexEntry, Repository, git_folders, small_file
from .rescue import Rescue

# It locks the index to look at what is staged, and needs nothing that it writes there to last.
_LOCKS_THE_INDEX = re.compile(r"\bpre[-_]commit run\b")
_TEMPLATE = Path("/var/tmp/.git-template")


@define
class Known:
    """What one run knows of a repository. Its sub-agents and views share it."""

    repository: Repository
    history: History
    hidden: HiddenPaths
    configs: Sequence[Path]  # the files in it that may hold a token
    made: Made = Factory(Made)

    def hides_entry(self, objects: Objects, entry: IndexEntry) -> bool:
        return entry.id in objects.hidden or self.hidden.has(f"{self.repository.top}/{entry.path}")


def needs_draft(invocation: Invocation) -> bool:
    """Whether a command gets a draft of the repository that it can write to."""
    locks = not invocation.as_job and bool(_LOCKS_THE_INDEX.search(" ".join(invocation.argv)))
    return invocation.rights.git or locks


class GitMounts:
    """`rules_key` stands for the rules by which paths are `hidden`. Searched histories are kept in `cache`."""

    def __init__(self, root: Path, known: dict[Path, Known], hidden: HiddenPaths, rules_key: str, cache: Path) -> None:
        self._root, self._known, self._hidden, self._key, self._cache = root, known, hidden, rules_key, cache
        self._program = find_program("git", root)
        self._indexes: dict[Path, MaskedIndex] = {}
        self._drafts: dict[Path, tuple[Draft, Known, Objects]] = {}  # by the real folder that each stands for

    def mount(self, layout: Layout, tops: Sequence[Path], invocation: Invocation) -> None:
        """Show these checkouts' repositories without what is hidden. The first is the workspace's own."""
        masked, shown, rights, drafts = layout.masked, set(), invocation.rights, needs_draft(invocation)
        for top in tops:
            own, inside = top == tops[0], top.is_relative_to(self._root)
            layout.stamps.add_details([top / ".git"])
            known = self._find(top, trusted=own or not inside)
            if known:
                layout.stamps.add_details([*known.history.signs, *known.configs, known.repository.git_dir / "index"])
                copy = layout.scratch / f"index-{len(self._indexes)}"
                index = self._indexes.setdefault(top, MaskedIndex(known.repository, copy))
                layout.cover({} if known.repository.common in self._drafts else index.covers(masked))
            if not known or (common := known.repository.common) in shown:  # worktrees share one
                continue
            shown.add(common)
            if layout.mode_at(common) in (Mount.READ, Mount.LAYER):
                self._show(layout, known, masked, writable=drafts and (own or inside))
                if rights.git and own:
                    layout.add(_hooks_outside(known.repository, self._root), Mount.READ)
        if rights.git:
            for draft, known, objects in self._drafts.values():
                top = known.repository.top
                paths = {str(path.relative_to(top)) for path in masked if path.is_relative_to(top)}
                Rescue(draft, objects.hidden, frozenset(paths | draft.hidden_paths), rights.drop).save()
            for path in masked:  # git can neither stage nor stash a device
                if layout.placement.on_disk(path).is_file():
                    layout.mount(path, Mount.HIDE, "--dev-bind", os.devnull)
        if rights.git and not os.path.lexists(self._root / ".git"):  # a new repository ignores them from the start
            layout.texts[_TEMPLATE / "info/exclude"] = ignore_list(self._root, masked)
            layout.variables["GIT_TEMPLATE_DIR"] = str(_TEMPLATE)

    def _show(self, layout: Layout, known: Known, masked: Sequence[Path], *, writable: bool) -> None:
        common, objects, configs = known.repository.common, known.history.objects(masked), set(known.configs)
        if writable and common not in self._drafts:
            draft = Draft(known.repository, Path(tempfile.mkdtemp(dir=layout.scratch)), known.made, self._root)
            draft.fill(partial(known.hides_entry, objects), masked)
            self._drafts[common] = draft, known, objects
        if common in self._drafts:
            _show_draft(layout, self._drafts[common][0], common, objects, writable=writable)
            configs.discard(common / "config")
        elif objects.folder != common / "objects":
            layout.bind(common / "objects", objects.folder)
            layout.protect([common / "lfs/objects"] if objects.hides_lfs else [], Mount.HIDE)
        for config in filter(layout.shows, configs):
            _show_config(layout, config)

    def objects(self, top: Path, masked: Sequence[Path]) -> Path | None:
        known = self._find(top, trusted=True)
        return known.history.objects(masked).folder if known else None

    def bring_back(self, *, may_drop: bool) -> list[str]:
        """Give each repository what the last command made of its draft. Returns notes for the model."""
        notes = []
        while self._drafts:
            draft, known, objects = self._drafts.popitem()[1]
            try:
                notes += draft.bring_back(partial(known.hides_entry, objects), may_drop=may_drop)
            except (OSError, WorkspaceError) as error:
                notes.append(
                    f"Git's refs, stashes and index are as before this command: {error}. Files may differ: "
                    "`quintet undo` brings back any that it stashed or overwrote."
                )
            process_tree.remove(str(draft.folder))
        return notes

    def discard(self) -> None:
        while self._drafts:
            process_tree.remove(str(self._drafts.popitem()[1][0].folder))

    def adopt(self, scratch: Path) -> list[str] | None:
        """Replace a `.git` that a command made in the root with one that has only its state. None if there is none."""
        path = self._root / ".git"
        if not self._program or path.is_symlink() or not (path / "HEAD").is_file():
            return None
        made = Path(shutil.move(path, tempfile.mkdtemp(dir=scratch)))
        repository = Repository(self._program, self._root, path, path)
        hashes = "sha256" if b"sha256" in small_file(made / "config") else "sha1"
        repository.git("init", "-q", "--template=", f"--object-format={hashes}")
        if not (known := self._find(self._root, trusted=True)):
            return []
        draft, objects = Draft(repository, made, known.made, self._root), Objects(path / "objects")
        self._drafts[path] = draft, known, objects
        return self.bring_back(may_drop=False)

    def _find(self, top: Path, *, trusted: bool) -> Known | None:
        """One that is nested in the workspace is not `trusted`: it may be an earlier run's work, and lead anywhere."""
        if top in self._known or not self._program or not (folders := git_folders(top)):
            return self._known.get(top)
        own, common = folders
        borrows = bool(small_file(common / "objects/info/alternates").strip())
        if not trusted:
            homes = [self._root, *(each.repository.common / "modules" for each in self._known.values())]
            linked = any(path.is_symlink() for path in common.iterdir())
            if borrows or linked or not any(map(common.is_relative_to, homes)):
                return None
        repository = Repository(self._program, top, own, common)
        key = hashlib.sha256(os.fsencode(f"{top}\0{self._root}\0{self._key}")).hexdigest()[:24]
        history = History(repository, partial(self._hidden.among, top), self._cache / key, borrows=borrows)
        return self._known.setdefault(top, Known(repository, history, self._hidden, list(_configs(common))))


def _show_draft(layout: Layout, draft: Draft, common: Path, objects: Objects, *, writable: bool) -> None:
    """The real objects are an alternate of the draft's, and Git LFS looks for its own beside those."""
    hidden = layout.masked
    for path in [path for path in layout.mounts if path.is_relative_to(common) and path not in hidden]:
        layout.unmount(path)
    layout.bind(common, draft.folder, writable=writable)
    layout.bind(common / SHARED / "objects", objects.folder)
    if not objects.hides_lfs and (common / "lfs/objects").is_dir():
        layout.bind(common / SHARED / "lfs/objects", common / "lfs/objects")
    for path in draft.others():
        if path not in hidden and path.exists() and not path.is_symlink():
            layout.bind(path, path)
        elif path.is_symlink() and not os.path.lexists(draft.folder / path.name):
            (draft.folder / path.name).symlink_to(os.readlink(path))


def _hooks_outside(repository: Repository, root: Path) -> list[Path]:
    """Git passes over a hook that it cannot see. Only scripts count, since the repository names them."""
    named = repository.lines("config", "--local", "--includes", "--path", "core.hooksPath", may_fail=True)
    folder = repository.top / named[0] if named else repository.common / "hooks"
    if passes_through(folder, root) and not folder.is_relative_to(repository.common):  # commands can write there
        return []
    hooks = {form for path in folder.glob("*") for form in (path, path.resolve()) if not passes_through(form, root)}
    return [path for path in hooks if os.access(path, os.X_OK) and small_file(path).startswith(b"#!")]


def _show_config(layout: Layout, path: Path) -> None:
    text = small_file(path)
    clean = b"" if "credential" in path.name.lower() else without_credentials(text)
    if clean != text:
        layout.bind_text(path, clean)


def _configs(folder: Path) -> Iterable[Path]:
    """The files of a git folder, its worktrees and its submodules that are settings or stored passwords."""
    is_git_folder = (folder / "HEAD").exists()
    for path in folder.iterdir():
        if path.is_file() and any(word in path.name.lower() for word in ("config", "credential")):
            yield path.resolve()
        elif path.is_dir() and not path.is_symlink() and (path.name in ("modules", "worktrees") or not is_git_folder):
            yield from _configs(path)
