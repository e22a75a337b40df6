"""One run's sandbox: its scratch space, and the mounts that each command gets. Everything here blocks."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.tool import Verdict
from quintet_actors.state.checks import Check

from ...files.bounds import RESERVED, own_python
from ...files.placement import Placement
from ...permissions.guard import Permissions
from ...permissions.secrets import SECRET_FOLDERS, is_secret_name, is_test_key
from ...util.variables import passes_through
from ..inventory import DEPENDENCIES, Inventory, PathKind, drop_stale_bytecode
from ..settings import Sandbox
from . import host_paths
from .git_config import users_git_config
from .layout import HIDDEN_TEXT, Layout, Mount
from .masked_index import MaskedIndex
from .stand_ins import StandIns

MAX_MOUNTS = 1500  # bubblewrap takes 9,000 arguments, and its start slows with the square of the mounts
_CACHES = (".cache", ".npm")
_ELSEWHERE = ("XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "TMP", "TEMP")
_NAMES_A_CACHE = re.compile(r".*CACHE(_DIR|_FOLDER)?", re.IGNORECASE)

Finds = dict[PathKind, list[Path]]


class MountPlanner:
    """Decides what the commands of one shell may see and write."""

    def __init__(
        self,
        placement: Placement,
        sandbox: Sandbox,
        env: Mapping[str, str],
        permissions: Permissions,
        checks: Sequence[Check],
        scratch_prefix: str,
        *,
        overlays: bool,
    ) -> None:
        self._root = root = placement.root
        self._placement, self._overlays, self._home = placement, overlays, _home_of(env)
        self._env = {name: env[name] for name in env if name not in _ELSEWHERE}
        self._env |= {"TMPDIR": "/tmp", "HOME": str(self._home)}
        self._git_config, ignore_list = users_git_config(root)
        self._readable, self._writable = (_granted(root, paths) for paths in (sandbox.readable, sandbox.writable))
        self._tools = host_paths.tools(root, env, checks)
        self._projects = host_paths.projects(root, env, self._tools)
        self._tools |= host_paths.python_installation(root) | host_paths.files_outside({ignore_list}, root)
        self._checks = checks
        self._secrets = host_paths.secrets(env) - self._readable - self._writable
        self._inventories = {top: Inventory(top, partial(_classify, None)) for top in self._projects}
        self._classify = partial(_classify, permissions)
        self._inventories[root] = Inventory(placement.source, self._classify)
        self._lower_finds = list(self._finds_in_layers())
        self._made_here: dict[Path, int | None] = {}  # of each secrets file and nested `.git`: when, if a command did
        self._started = 0
        self._last_command = range(0)  # in nanoseconds
        self.scratch = Path(tempfile.gettempdir(), scratch_prefix + uuid.uuid4().hex)
        self._stand_ins = StandIns(self.scratch)
        self._index = MaskedIndex(root, self.scratch / "index")

    def layout(self, hidden: Sequence[Path], check: Check | None) -> Layout:
        """The mounts for a command that starts now. One that is a `check` sees nothing that others left in /tmp.

        The `hidden` paths are real ones.
        """
        if not (self.scratch / "hidden").exists():
            self.scratch.mkdir(0o700, exist_ok=True)
            (self.scratch / "hidden").write_text(HIDDEN_TEXT)
        layout = Layout(self.scratch, self._placement)
        self._show(layout, Mount.EMPTY if check else Mount.SCRATCH)
        started, finds = time.time_ns(), self._finds(check)
        self._hide(layout, finds, [path for path in layout.under_shown(hidden) if path != self._root], check)
        self._freeze(layout, finds)
        if len(layout.mounts) > MAX_MOUNTS:
            raise WorkspaceError(
                f"The sandbox would have to guard {len(layout.mounts):,} paths, and can guard {MAX_MOUNTS:,}. "
                "Let the read and write rules name whole folders, or allow the secrets files that are harmless."
            )
        self._started = started
        return layout

    def variables(self, layout: Layout) -> dict[str, str]:
        """The run's environment. A tool whose cache is set to a place that is not there gets its default instead."""
        caches = {name: Path(value) for name, value in self._env.items() if _NAMES_A_CACHE.fullmatch(name)}
        absent = {name for name, path in caches.items() if path.is_absolute() and not layout.mode_at(path)}
        return {name: value for name, value in self._env.items() if name not in absent}

    def _hide(self, layout: Layout, finds: Finds, private: Sequence[Path], check: Check | None) -> None:
        """A check of the caller's may open what the model may not, if it names it."""
        named = host_paths.named_by(check, self._root) if check and check in self._checks else set()
        named -= {self._root, *self._root.parents}
        leading = {folder for path in named for folder in path.parents}
        forbidden = [
            path for path in finds[PathKind.HIDDEN] if path not in leading and named.isdisjoint((path, *path.parents))
        ]
        secrets = [*self._secrets, *filter(self._is_the_users, finds[PathKind.SECRET])]
        layout.protect([*private, *secrets, *forbidden, self.scratch], Mount.HIDE)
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
        layout.cover(self._index.covers(layout.masked))

    def command_ended(self) -> None:
        self._last_command = range(self._started, time.time_ns())

    def _is_the_users(self, path: Path) -> bool:
        """What only the run's commands have made and changed is their own, and needs no guarding from them."""
        with suppress(OSError):
            changed = self._placement.on_disk(path).stat().st_ctime_ns
            made = self._made_here.get(path, 0)
            own = made is not None and (changed == made or changed in self._last_command)
            self._made_here[path] = changed if own else None
        return self._made_here.get(path) is None

    def _show(self, layout: Layout, scratch: Mount) -> None:
        layout.mounts |= {Path("/tmp"): scratch, Path("/var/tmp"): Mount.EMPTY}
        layout.mounts[self._root] = Mount.WRITE
        self._show_writable(layout)
        home = self._home.resolve()
        if not layout.shows(home) and home not in (Path("/"), *layout.mounts):
            layout.add([self._home], Mount.EMPTY)
        layout.add([*self._tools, *self._projects, *host_paths.linked(self._root), *self._readable], Mount.READ)
        for cache in (home / name for name in _CACHES):
            if layout.mode_at(cache) is Mount.EMPTY:
                layout.mounts[cache] = Mount.SCRATCH
        if layout.mode_at(home / ".gitconfig") is Mount.EMPTY:
            layout.texts[home / ".gitconfig"] = self._git_config

    def _show_writable(self, layout: Layout) -> None:
        """A view's writes stay in the view, also those to the paths that the user has granted."""
        if not self._placement.is_copy:
            layout.add(self._writable, Mount.WRITE)
            return
        layout.mounts |= dict.fromkeys(self._placement.layers, Mount.LAYER)
        layout.pin(self._placement.layers)
        for path in sorted(self._writable):
            if path.is_relative_to("/dev"):
                layout.add([path], Mount.WRITE)
            elif not path.resolve().is_relative_to(self._root):
                apart = not self.scratch.resolve().is_relative_to(path.resolve())
                layout.add([path], Mount.DISCARD if self._overlays and apart and path.is_dir() else Mount.READ)

    def _finds_in_layers(self) -> Iterator[tuple[PathKind, Path]]:
        """What must be hidden in the folders that a view shows without having copied them."""
        for folder, lowers in self._placement.layers.items():
            relative = folder.relative_to(self._root)
            for lower in lowers if folder.name not in (".git", *DEPENDENCIES) else ():
                top = lower.parents[len(relative.parts) - 1]
                for kind, path in Inventory(top, self._classify).finds(f"{relative}/"):
                    if kind in (PathKind.SECRET, PathKind.HIDDEN):
                        yield kind, self._root / Path(path).relative_to(top)

    def _finds(self, check: Check | None) -> Finds:
        finds: Finds = {find: [] for find in PathKind}
        for find, lower in self._lower_finds:
            finds[find].append(lower)
        for top, inventory in self._inventories.items():
            for find, path in inventory.finds():
                if top != self._root and path.startswith(f"{self._root}/"):
                    continue
                if find is not PathKind.BYTECODE:
                    finds[find].append(self._placement.shown(Path(path)))
                elif top == self._root:
                    drop_stale_bytecode(path, for_check=bool(check))
        return finds


def _home_of(env: Mapping[str, str]) -> Path:
    """Service accounts have homes such as /dev/null, where no folder can be mounted."""
    home = Path(env.get("HOME", ""))
    usable = home.is_absolute() and os.path.isdir(next(filter(os.path.exists, (home, *home.parents))))
    return home if usable else Path("/home/user")


def _classify(permissions: Permissions | None, folder: str, name: str, is_dir: bool) -> PathKind | None:
    secret = name in SECRET_FOLDERS if is_dir else is_secret_name(name) and not is_test_key(folder + name)
    if not permissions or not permissions.has_path_rules:
        return PathKind.SECRET if secret else None
    paths = [f"{folder}{name}/", f"{folder}{name}/\0"] if is_dir else [folder + name]  # "\0" stands for any name
    verdicts = {permissions.ruled("read", path) for path in paths}
    if verdicts & {Verdict.DENY, Verdict.ASK}:
        return PathKind.HIDDEN
    if secret and Verdict.ALLOW not in verdicts:
        return PathKind.SECRET
    return PathKind.READ_ONLY if any(permissions.ruled("write", path) is Verdict.DENY for path in paths) else None


def _granted(root: Path, paths: Iterable[str]) -> set[Path]:
    wanted = {Path(os.path.normpath(root / os.path.expanduser(path))) for path in paths}
    # A link in the workspace leads wherever the model likes.
    steady = (path for path in wanted if not passes_through(path, root) or path.resolve().is_relative_to(root))
    return set(filter(os.path.exists, steady))
