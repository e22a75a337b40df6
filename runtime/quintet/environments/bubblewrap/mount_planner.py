"""One run's sandbox: its scratch space, and the mounts that each command gets. Everything here blocks."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attrs import Factory, define

from quintet_actors.errors import WorkspaceError
from quintet_actors.state.checks import Check

from ...files.bounds import RESERVED, own_python
from ...files.placement import Placement
from ...files.repository import repository_top
from ...permissions.guard import Permissions
from ...permissions.rules import Rules, parse_rule
from ...permissions.secrets import may_make
from ...util import process_tree
from ...util.variables import passes_through
from ..backend import Invocation
from ..inventory import Inventory, PathKind
from ..settings import Sandbox
from . import host_paths
from .authors import Authors
from .caches import Fetched, Overlays, mount_caches, mount_settings
from .git.mounts import GitMounts, Known
from .git.user_config import users_git_config
from .hiding import HiddenPaths, Kinds, LowerFinds
from .layout import HIDDEN_TEXT, Layout, Mount
from .stand_ins import StandIns
from .tool_homes import tool_homes

MAX_MOUNTS = 1500  # bubblewrap takes 9,000 arguments, and its start slows with the square of the mounts
_ELSEWHERE = ("GIT_CONFIG_GLOBAL", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "TMP", "TEMP")
_NAMES_A_CACHE = re.compile(r".*CACHE(_DIR|_FOLDER)?", re.IGNORECASE)

Finds = dict[PathKind, list[Path]]
Found = list[tuple[PathKind, str]]


@define
class RunFiles:
    """What the sandboxes of one run share, with those of its sub-agents and views."""

    history_cache: Path
    fetched: Fetched
    repositories: dict[Path, Known] = Factory(dict)

    @classmethod
    def named(cls, scratch_prefix: str, history_cache: Path) -> "RunFiles":
        folder = Path(tempfile.gettempdir(), scratch_prefix + uuid.uuid4().hex)
        return cls(history_cache, Fetched(folder))


@define
class _Plan:
    """A layout, with what it was made from besides its own stamps."""

    layout: Layout
    found: Found
    hidden: list[Path]
    fetches: int


class MountPlanner:
    """Decides what the commands of one shell may see and write."""

    def __init__(
        self,
        placement: Placement,
        sandbox: Sandbox,
        env: Mapping[str, str],
        rules: Rules,
        checks: Sequence[Check],
        shared: RunFiles,
        hidden: Sequence[Path],
    ) -> None:
        self._root = root = placement.root
        self._placement, self._home = placement, _home_of(env)
        self._env = {name: env[name] for name in env if name not in _ELSEWHERE}
        self._env |= {"TMPDIR": "/tmp", "HOME": str(self._home)}
        self._homes, self._shared, self._online = tool_homes(root, self._home, env), shared, sandbox.network
        self._env = self._homes.variables | self._env
        self._git_config, git_files = users_git_config(root)
        self._readable, self._writable = (_granted(root, paths) for paths in (sandbox.readable, sandbox.writable))
        self._tools = host_paths.tools(root, env, checks)
        checkout = host_paths.checkout_around(root, hidden)
        self._projects = host_paths.projects(root, env, self._tools, checkout)
        self._in_checkout = bool(checkout)
        self._tools |= host_paths.python_installation(root) | host_paths.files_outside(
            git_files | self._homes.sources, root
        )
        self._checks = checks
        self._secrets = host_paths.secrets(env) - self._readable - self._writable
        self._inventories = {top: Inventory(top, Kinds(), writes=False) for top in self._projects}
        permissions = Permissions(rules, root, sandboxed=True, ask_first=False)
        self._inventories[root] = Inventory(placement.merged, kinds := Kinds(permissions, root))
        self._lower = LowerFinds(placement, kinds)
        self._authors = Authors(placement)
        self._latest: _Plan | None = None
        self.scratch = Path(f"{shared.fetched.folder}-{uuid.uuid4().hex[:8]}")
        self._stand_ins = StandIns(self.scratch)
        private = {text for text in map(str, hidden) if text.startswith(f"{checkout or root}/")} - {str(root)}
        every = rules.allow, rules.ask, rules.deny
        reading = [[text for text in texts if parse_rule(text).kind == "read"] for texts in every]
        key = repr((reading, sorted(private)))
        self.git = GitMounts(
            root, shared.repositories, HiddenPaths(root, permissions, private), key, shared.history_cache
        )
        self.secret_files: list[str] = []  # those of the workspace that the last command did not see

    def layout(self, hidden: Sequence[Path], invocation: Invocation, overlays: Overlays) -> Layout:
        """The mounts for a command that starts now. One that is a check sees nothing that others left in /tmp.

        The `hidden` paths are real ones.
        """
        if not (self.scratch / "hidden").exists():
            self.scratch.mkdir(0o700, exist_ok=True)
            (self.scratch / "hidden").write_text(HIDDEN_TEXT)
        layout, check = Layout(self.scratch, self._placement), invocation.check
        venvs = (venv / name for venv in host_paths.venvs(self._root) for name in ("pyvenv.cfg", "bin/python"))
        layout.stamps.add([*venvs, *self._homes.caches, *self._homes.settings, *self._readable, *self._writable])
        self._show(layout, Mount.EMPTY if check else Mount.SCRATCH, overlays)
        online, job = self._online or invocation.rights.network, bool(invocation.as_job)
        if not online and "UV_OFFLINE" not in self._env:  # else uv fails to refresh an index that its cache has
            layout.variables["UV_OFFLINE"] = "1"
        mount_caches(layout, self._homes, self._shared.fetched, overlays, online=online, check=bool(check), job=job)
        started, found = time.time_ns(), self._look(for_check=bool(check), thorough=invocation.rights.network)
        finds = self._by_kind(found)
        layout.stamps.add_details(path for kind, path in found if kind in (PathKind.SECRET, PathKind.REPOSITORY))
        self._hide(layout, finds, [path for path in layout.under_shown(hidden) if path != self._root], check)
        self._freeze(layout, finds)
        mount_settings(layout, self._homes, self._readable | self._writable)
        self.git.mount(layout, self._checkouts(finds), invocation)
        if len(layout.mounts) > MAX_MOUNTS:
            raise WorkspaceError(
                f"The sandbox would have to guard {len(layout.mounts):,} paths, and can guard {MAX_MOUNTS:,}. "
                "Let the read and write rules name whole folders, or allow the secrets files that are harmless."
            )
        self._authors.began(invocation, started)
        self._latest = _Plan(layout, found, list(hidden), self._shared.fetched.version)
        return layout

    def keeps(self, layout: Layout, hidden: Sequence[Path], invocation: Invocation) -> bool:
        """Whether a command like the last one, which starts now, would get the same mounts. It then counts as begun."""
        started, plan = time.time_ns(), self._latest
        if not plan or (plan.layout, plan.fetches, plan.found) != (layout, self._shared.fetched.version, self._look()):
            return False
        if hidden != plan.hidden and layout.under_shown(hidden) != layout.under_shown(plan.hidden):
            return False
        plan.hidden = list(hidden)
        if held := layout.stamps.hold():
            self._authors.began(invocation, started)
        return held

    def close(self) -> None:
        for inventory in self._inventories.values():
            inventory.close()
        self._lower.close()
        process_tree.remove(str(self.scratch))

    def git_objects(self) -> Path | None:
        """The objects of the workspace's repository that commands may see."""
        top = repository_top(self._root)
        return self.git.objects(top, [self._root / name for name in self.secret_files]) if top else None

    def variables(self, layout: Layout) -> dict[str, str]:
        """The run's environment. A tool whose cache is set to a place that is not there gets its default instead."""
        caches = {name: Path(value) for name, value in self._env.items() if _NAMES_A_CACHE.fullmatch(name)}
        absent = {name for name, path in caches.items() if path.is_absolute() and not layout.mode_at(path)}
        return {name: value for name, value in self._env.items() if name not in absent} | layout.variables

    def _hide(self, layout: Layout, finds: Finds, private: Sequence[Path], check: Check | None) -> None:
        """A check of the caller's may open what the model may not, if it names it."""
        named = host_paths.named_by(check, self._root) if check and check in self._checks else set()
        named -= {self._root, *self._root.parents}
        leading = {folder for path in named for folder in path.parents}
        forbidden = [
            path for path in finds[PathKind.HIDDEN] if path not in leading and named.isdisjoint((path, *path.parents))
        ]
        secrets = list(filter(self._is_the_users, finds[PathKind.SECRET]))
        self.secret_files = [str(path.relative_to(self._root)) for path in secrets if path.is_relative_to(self._root)]
        layout.protect(
            [*private, *self._secrets, *secrets, *forbidden, self.scratch, self._shared.fetched.folder], Mount.HIDE
        )
        layout.pin(layout.masked)
        stored = {path: self._placement.on_disk(path) for path in forbidden}
        layout.cover({path: self._stand_ins.of(real) for path, real in stored.items() if check or not real.is_dir()})

    def _freeze(self, layout: Layout, finds: Finds) -> None:
        reserved = {*(self._root / name for name in RESERVED), *filter(self._is_the_users, finds[PathKind.REPOSITORY])}
        python = {path for path in [own_python(str(self._root))] if path} - self._writable
        for path in sorted([*reserved - self._writable, *python, *finds[PathKind.READ_ONLY]]):
            if layout.mode_at(self._placement.resolve(path)) is Mount.WRITE:  # what is written to a layer is never kept
                layout.protect([path], Mount.READ)
        layout.pin([*python, *finds[PathKind.READ_ONLY]])

    def _top(self) -> Path | None:
        """The checkout whose repository is the workspace's own."""
        top = repository_top(self._root)
        return top if top == self._root or self._in_checkout else None

    def _checkouts(self, finds: Finds) -> list[Path]:
        """The workspace's own first, then the user's others, the shallow ones first."""
        others = {path.parent for path in finds[PathKind.REPOSITORY] if self._is_the_users(path)}
        top = self._top() or self._root
        return [top, *sorted(others - {top})]

    def command_ended(self) -> None:
        self._authors.ended()

    def users_secrets(self, job: Invocation) -> list[Path]:
        """The workspace's secrets files as of now, less those that the run or this job may have made."""
        (inventory := self._inventories[self._root]).update()
        found = [Path(path) for kind, path in inventory.finds() if kind is PathKind.SECRET]
        return [path for path in found if not (self._authors.is_own(path) or may_make(" ".join(job.argv), path.name))]

    def _is_the_users(self, path: Path) -> bool:
        return path in self._lower.paths or not self._authors.settle(path)

    def _show(self, layout: Layout, scratch: Mount, overlays: Overlays) -> None:
        layout.mounts |= {Path("/tmp"): scratch, Path("/var/tmp"): Mount.EMPTY}
        layout.mounts[self._root] = Mount.WRITE
        self._show_writable(layout, overlays)
        home = self._home.resolve()
        if not layout.shows(home) and home not in (Path("/"), *layout.mounts):
            layout.add([self._home], Mount.EMPTY)
        layout.add(
            [*self._tools, *self._projects, *host_paths.linked(self._root, self._top()), *self._readable], Mount.READ
        )
        for folder in (home / ".cache", home / ".npm", Path(self._env.get("XDG_CACHE_HOME", ""))):
            if folder.is_absolute() and folder not in layout.mounts and layout.mode_at(folder) in (Mount.EMPTY, None):
                layout.mounts[folder] = Mount.SCRATCH
        if layout.mode_at(home / ".gitconfig") is Mount.EMPTY:
            layout.texts[home / ".gitconfig"] = self._git_config

    def _show_writable(self, layout: Layout, overlays: Overlays) -> None:
        """A view's writes stay in the view, also those to the paths that the user has granted."""
        if not self._placement.is_copy:
            layout.add(self._writable, Mount.WRITE)
            return
        layout.mounts |= dict.fromkeys(ignored := self._placement.layers.keys() - {self._root}, Mount.LAYER)
        layout.pin(ignored)
        for path in sorted(self._writable):
            if path.is_relative_to("/dev"):
                layout.add([path], Mount.WRITE)
            elif not path.resolve().is_relative_to(self._root):
                apart = not self.scratch.resolve().is_relative_to(path.resolve())
                discards = overlays is not Overlays.NONE and apart and path.is_dir()
                layout.add([path], Mount.DISCARD if discards else Mount.READ)

    def _look(self, *, for_check: bool = False, thorough: bool = False) -> Found:
        """What the inventories hold now. Stale bytecode is dropped on the way."""
        found, inside = [], f"{self._root}/"
        for top, inventory in self._inventories.items():
            inventory.update(thorough=thorough or for_check)
            found += [each for each in inventory.finds() if top == self._root or not each[1].startswith(inside)]
        self._inventories[self._root].drop_stale_bytecode(for_check=for_check)
        return found + self._lower.update()

    def _by_kind(self, found: Found) -> Finds:
        finds: Finds = {kind: [] for kind in PathKind}
        shown = ((kind, self._placement.shown(Path(path))) for kind, path in found)
        for kind, path in dict.fromkeys(shown):  # a layer's are found both through it and under it
            finds[kind].append(path)
        return finds


def _home_of(env: Mapping[str, str]) -> Path:
    """Service accounts have homes such as /dev/null, where no folder can be mounted."""
    home = Path(env.get("HOME", ""))
    usable = home.is_absolute() and os.path.isdir(next(filter(os.path.exists, (home, *home.parents))))
    return home if usable else Path("/home/user")


def _granted(root: Path, paths: Iterable[str]) -> set[Path]:
    wanted = {Path(os.path.normpath(root / os.path.expanduser(path))) for path in paths}
    # A link in the workspace leads wherever the model likes.
    steady = (path for path in wanted if not passes_through(path, root) or path.resolve().is_relative_to(root))
    return set(filter(os.path.exists, steady))
