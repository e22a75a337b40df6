"""One run's sandbox: its scratch space, and the mounts that each command gets. Everything here blocks."""

import os
import re
import tempfile
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from quintet_actors.errors import WorkspaceError
from quintet_actors.ports.tool import Verdict
from quintet_actors.state.checks import Check

from ...files.bounds import RESERVED, own_environment
from ...permissions.guard import Permissions
from ...permissions.secrets import SECRET_FOLDERS, is_secret_name, is_test_key
from ...util.variables import passes_through
from ..settings import Sandbox
from . import host_paths
from .git_config import users_git_config
from .inventory import Find, Inventory, drop_stale_bytecode
from .layout import HIDDEN_TEXT, Layout, Mode
from .masked_index import MaskedIndex
from .sealed import Sealed

MAX_MOUNTS = 1500  # bubblewrap takes 9,000 arguments, and its start slows with the square of the mounts
_CACHES = (".cache", ".npm")
_ELSEWHERE = ("XDG_CACHE_HOME", "XDG_RUNTIME_DIR", "XDG_DATA_HOME", "XDG_STATE_HOME", "TMP", "TEMP")
_NAMES_A_CACHE = re.compile(r".*CACHE(_DIR|_FOLDER)?", re.IGNORECASE)

Finds = dict[Find, list[Path]]


class MountPlanner:
    def __init__(
        self,
        root: Path,
        sandbox: Sandbox,
        env: Mapping[str, str],
        permissions: Permissions,
        checks: Sequence[Check],
        scratch_prefix: str,
    ) -> None:
        self._root, self._home = root, _home_of(env)
        self._env = {name: env[name] for name in env if name not in _ELSEWHERE}
        self._env |= {"TMPDIR": "/tmp", "HOME": str(self._home)}
        self._git_config, ignore_list = users_git_config(root)
        self._readable, self._writable = (_granted(root, paths) for paths in (sandbox.readable, sandbox.writable))
        self._tools = host_paths.tools(root, env, checks)
        self._projects = host_paths.projects(root, env, self._tools)
        self._tools |= host_paths.own_python(root) | host_paths.files_outside({ignore_list}, root)
        self._checks = checks
        self._secrets = host_paths.secrets(env) - self._readable - self._writable
        self._inventories = {top: Inventory(top, partial(_classify, None)) for top in self._projects}
        self._inventories[root] = Inventory(root, partial(_classify, permissions))
        self._made_here: dict[Path, int | None] = {}  # of each secrets file and nested `.git`: when, if a command did
        self._started = 0
        self._last_command = range(0)  # in nanoseconds
        self.scratch = Path(tempfile.gettempdir(), scratch_prefix + uuid.uuid4().hex)
        self._sealed = Sealed(self.scratch)
        self._index = MaskedIndex(root, self.scratch / "index")

    def layout(self, hidden: Sequence[Path], check: Check | None) -> Layout:
        """The mounts for a command that starts now. One that is a `check` sees nothing that others left in /tmp."""
        if not (self.scratch / "hidden").exists():
            self.scratch.mkdir(0o700, exist_ok=True)
            (self.scratch / "hidden").write_text(HIDDEN_TEXT)
        layout = Layout(self.scratch)
        self._show(layout, Mode.EMPTY if check else Mode.SCRATCH)
        started, finds = time.time_ns(), self._finds(check)
        self._hide(layout, finds, [path for path in map(Path.resolve, hidden) if path != self._root], check)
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
            path for path in finds[Find.HIDDEN] if path not in leading and named.isdisjoint((path, *path.parents))
        ]
        secrets = [*self._secrets, *filter(self._is_the_users, finds[Find.SECRET])]
        layout.protect([*private, *secrets, *forbidden, self.scratch], Mode.HIDE)
        layout.pin(layout.masked)
        layout.cover({path: self._sealed.of(path) for path in forbidden if check or not path.is_dir()})

    def _freeze(self, layout: Layout, finds: Finds) -> None:
        reserved = {*(self._root / name for name in RESERVED), *filter(self._is_the_users, finds[Find.REPOSITORY])}
        python = {path for path in [own_environment(str(self._root))] if path} - self._writable
        for path in sorted([*reserved - self._writable, *python, *finds[Find.READ_ONLY]]):
            if layout.mode_at(Path(os.path.realpath(path))) is Mode.WRITE:
                layout.protect([path], Mode.READ)
        layout.pin([*python, *finds[Find.READ_ONLY]])
        layout.cover(self._index.covers(layout.masked))

    def command_ended(self) -> None:
        self._last_command = range(self._started, time.time_ns())

    def _is_the_users(self, path: Path) -> bool:
        """What only the run's commands have made and changed is their own, and needs no guarding from them."""
        with suppress(OSError):
            changed = path.stat().st_ctime_ns
            made = self._made_here.get(path, 0)
            own = made is not None and (changed == made or changed in self._last_command)
            self._made_here[path] = changed if own else None
        return self._made_here.get(path) is None

    def _show(self, layout: Layout, scratch: Mode) -> None:
        layout.mounts |= {Path("/tmp"): scratch, Path("/var/tmp"): Mode.EMPTY}
        layout.add([self._root, *self._writable], Mode.WRITE)
        home = self._home.resolve()
        if not layout.shows(home) and home not in (Path("/"), *layout.mounts):
            layout.add([self._home], Mode.EMPTY)
        layout.add([*self._tools, *self._projects, *host_paths.linked(self._root), *self._readable], Mode.READ)
        for cache in (home / name for name in _CACHES):
            if layout.mode_at(cache) is Mode.EMPTY:
                layout.mounts[cache] = Mode.SCRATCH
        if layout.mode_at(home / ".gitconfig") is Mode.EMPTY:
            layout.texts[home / ".gitconfig"] = self._git_config

    def _finds(self, check: Check | None) -> Finds:
        finds: Finds = {find: [] for find in Find}
        for top, inventory in self._inventories.items():
            for find, path in inventory.finds():
                if top != self._root and path.startswith(f"{self._root}/"):
                    continue
                if find is not Find.BYTECODE:
                    finds[find].append(Path(path))
                elif top == self._root:
                    drop_stale_bytecode(path, for_check=bool(check))
        return finds


def _home_of(env: Mapping[str, str]) -> Path:
    """Service accounts have homes such as /dev/null, where no folder can be mounted."""
    home = Path(env.get("HOME", ""))
    usable = home.is_absolute() and os.path.isdir(next(filter(os.path.exists, (home, *home.parents))))
    return home if usable else Path("/home/user")


def _classify(permissions: Permissions | None, folder: str, name: str, is_dir: bool) -> Find | None:
    secret = name in SECRET_FOLDERS if is_dir else is_secret_name(name) and not is_test_key(folder + name)
    if not permissions or not permissions.has_path_rules:
        return Find.SECRET if secret else None
    paths = [f"{folder}{name}/", f"{folder}{name}/\0"] if is_dir else [folder + name]  # "\0" stands for any name
    verdicts = {permissions.ruled("read", path) for path in paths}
    if verdicts & {Verdict.DENY, Verdict.ASK}:
        return Find.HIDDEN
    if secret and Verdict.ALLOW not in verdicts:
        return Find.SECRET
    return Find.READ_ONLY if any(permissions.ruled("write", path) is Verdict.DENY for path in paths) else None


def _granted(root: Path, paths: Iterable[str]) -> set[Path]:
    wanted = {Path(os.path.normpath(root / os.path.expanduser(path))) for path in paths}
    # A link in the workspace leads wherever the model likes.
    steady = (path for path in wanted if not passes_through(path, root) or path.resolve().is_relative_to(root))
    return set(filter(os.path.exists, steady))
