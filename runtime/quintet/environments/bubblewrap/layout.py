"""From a table of mounts to bubblewrap's arguments, and from a failure inside to what the user could grant."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path

from attrs import Factory, define

from ...files.placement import Placement
from .stamps import Stamps

# All namespaces but that of cgroups, which would only rename what /sys shows. Java then cannot find its limits.
_NAMESPACES = ("--unshare-user-try", "--unshare-ipc", "--unshare-pid", "--unshare-net", "--unshare-uts")
ISOLATE = (*_NAMESPACES, "--die-with-parent", "--cap-drop", "ALL")
OUTER = ("--die-with-parent", "--dev-bind", "/", "/")  # for a bubblewrap that only adds mounts, and starts another
# A hidden file reads as this. It is a valid, empty `.env`, so that programs which load one still start.
HIDDEN_TEXT = "# The sandbox hides this file. The user can show a file of the workspace by allowing read(PATH).\n"
MAX_PATHS_TRIED = 20  # of those that a failed command printed

_NO_NETWORK = re.compile(
    r"Network is unreachable|name resolution|not resolve (host|proxy)|Name or service not known|getaddrinfo"
    r"|ENETUNREACH|EAI_AGAIN|\bENOTFOUND|dns error|dial tcp|UnknownHost"
    r"|Connection refused|ECONNREFUSED|Failed to connect|network (was|connectivity is) disabled",
    re.IGNORECASE,
)
_PIPES_ERRORS = re.compile(r"2>&1\s*\||\|&")
_READ_ONLY = re.compile(r"Read-only file system|\bEROFS|Device or resource busy|\bEBUSY", re.IGNORECASE)
_SEALED = re.compile(r"Permission denied|\bEACCES\b", re.IGNORECASE)
_STAND_IN = re.compile(r"hash(-path)? mismatch")
_PATH = re.compile(r"(?<![\w./-])(?:\.\.)?(?:/[\w.@+-]+)+")


class Mount(Enum):
    READ = auto()
    WRITE = auto()
    LAYER = auto()  # a view's large ignored folder, whose writes go to the view's copy
    DISCARD = auto()  # shown and writable, but the writes are gone with the command or with the run
    HIDE = auto()
    TEXT = auto()  # a file whose content was made for the sandbox
    EMPTY = auto()  # writable, and gone when the command ends
    SCRATCH = auto()  # writable, and kept in the run's scratch folder
    LINK = auto()
    KERNEL = auto()  # the sandbox's own /proc and /dev


_WRITABLE = (Mount.WRITE, Mount.LAYER, Mount.DISCARD)


@define(eq=False)
class Layout:
    """The file system inside the sandbox. The deepest mount above a path decides what it is."""

    scratch: Path
    placement: Placement
    mounts: dict[Path, Mount] = Factory(lambda: {Path("/proc"): Mount.KERNEL, Path("/dev"): Mount.KERNEL})
    texts: dict[Path, bytes] = Factory(dict)  # files that are written into EMPTY folders as the command starts
    variables: dict[str, str] = Factory(dict)  # that go with these mounts
    own_network: bool = True
    stamps: Stamps = Factory(Stamps)  # of the paths that these mounts depend on
    _covers: dict[Path, Path] = Factory(dict)
    _words: dict[Path, tuple[str, ...]] = Factory(dict)  # of the mounts that were given in bubblewrap's own terms

    @property
    def masked(self) -> list[Path]:
        return [path for path, mode in self.mounts.items() if mode is Mount.HIDE]

    def mode_at(self, path: Path) -> Mount | None:
        return next((self.mounts[step] for step in (path, *path.parents) if step in self.mounts), None)

    def shows(self, path: Path) -> bool:
        return self.mode_at(path) in (Mount.READ, *_WRITABLE)

    def under_shown(self, real_paths: Iterable[Path]) -> list[Path]:
        """Those at or below a mount that shows files. They are compared as text, since there may be thousands."""
        shown = (Mount.READ, *_WRITABLE)
        starts = tuple(os.path.join(path, "") for path, mode in self.mounts.items() if mode in shown)
        return [path for path in real_paths if f"{path}/".startswith(starts)]

    def add(self, paths: Iterable[Path], mode: Mount) -> None:
        """Mount each path where it really is, with a link from its other name, so that one mask covers both."""
        for path in sorted(paths):
            real = self.placement.resolve(path)
            if mode is not Mount.READ or not self.shows(real):
                self.mounts[real] = mode
            if real != path:
                self.mounts.setdefault(path, Mount.LINK)

    def protect(self, paths: Iterable[Path], mode: Mount) -> None:
        """Hide what is shown of these paths, or make them read-only."""
        for path in paths:
            self.stamps.add([self.placement.on_disk(path)])
            if self.shows(real := self.placement.resolve(path)) and os.path.exists(self.placement.on_disk(real)):
                self.mounts[real] = mode

    def cover(self, covers: Mapping[Path, Path]) -> None:
        """Show stand-ins in place of hidden or read-only paths."""
        for path, other in covers.items():
            if self.mounts.get(path) is Mount.HIDE or self.mode_at(path) in (Mount.READ, Mount.LAYER):
                self.mounts.setdefault(path, Mount.READ)
                self._covers[path] = other

    def mount(self, path: Path, mode: Mount, *words: str) -> None:
        """Make a mount from these options of bubblewrap's, in place of what `mode` alone would give."""
        self.mounts[path], self._words[path] = mode, words

    def bind(self, path: Path, source: Path, *, writable: bool = False) -> None:
        self.mount(path, Mount.WRITE if writable else Mount.READ, "--bind" if writable else "--ro-bind", str(source))

    def bind_text(self, path: Path, text: bytes) -> None:
        """Show a read-only file with this content. What is stored at its path still counts as hidden."""
        if not (source := self.scratch / hashlib.sha256(text).hexdigest()).exists():
            source.write_bytes(text)
        self.mount(path, Mount.TEXT, "--ro-bind", str(source))

    def unmount(self, path: Path) -> None:
        for table in (self.mounts, self._covers, self._words):
            table.pop(path, None)

    def pin(self, paths: Iterable[Path]) -> None:
        """Make mounts of the folders above these paths, so that none can be renamed to where no rule covers it."""
        for folder in {folder for path in paths for folder in path.parents}:
            if self.mode_at(folder) is Mount.WRITE:
                self.mounts[folder] = Mount.WRITE

    def arguments(self) -> Iterator[str]:
        self._fence()
        for path, mode in sorted(self.mounts.items()):
            above = self.mode_at(path.parent)
            if mode is not Mount.LINK or above not in (Mount.READ, Mount.LINK, *_WRITABLE):
                yield from (*self._mount(path, mode), str(path))
        closed = [path for path in self.masked if self.placement.on_disk(path).is_dir()]
        if Path("/") not in self.mounts:
            closed.append(Path("/"))
        for path in closed:
            yield from ("--remount-ro", str(path))

    def _mount(self, path: Path, mode: Mount) -> tuple[str, ...]:
        source = self.placement.in_source(path)
        match mode:
            case _ if path in self._words:
                return self._words[path]
            case _ if path in self._covers:
                return "--ro-bind", str(self._covers[path])
            case Mount.READ:
                return "--ro-bind-try", str(source)
            case Mount.WRITE | Mount.LAYER:
                return "--dev-bind" if path.is_relative_to("/dev") else "--bind", str(source)
            case Mount.DISCARD:
                return "--overlay-src", str(path), "--tmp-overlay"
            case Mount.KERNEL:
                return (f"--{path.name}",)
            case Mount.SCRATCH:
                self._backing(path).mkdir(exist_ok=True)
                return "--bind", str(self._backing(path))
            case Mount.LINK:
                return "--symlink", str(self.placement.resolve(path))
            case Mount.HIDE if not self.placement.on_disk(path).is_dir():
                return "--ro-bind", str(self.scratch / "hidden")
        return ("--tmpfs",)

    def _backing(self, path: Path) -> Path:
        return self.scratch / "-".join(path.parts[1:])

    def _fence(self) -> None:
        """Let no mount hang from folders that an earlier command could have filled, or swapped for links."""
        for path, mode in list(self.mounts.items()):
            holder = next((step for step in path.parents if step in self.mounts), None)
            if holder and self.mounts[holder] is Mount.SCRATCH:
                first = holder / path.relative_to(holder).parts[0]
                if (planted := self._backing(holder) / first.name).is_symlink():
                    planted.unlink()
                if first != path or mode is Mount.LINK:
                    self.mounts.setdefault(first, Mount.EMPTY)

    def advice(self, output: str, cwd: Path, *, network: bool) -> str:
        """What could be granted to a command that failed with this output."""
        notes = []
        if not network and _NO_NETWORK.search(output):
            notes.append(
                "It has no network. Ask for it with network=true on the shell call. The user can give it to every "
                "command and check with the sandbox's `network` setting."
            )
        if _READ_ONLY.search(output):
            notes.append(
                "`.git`, quintet.toml and all outside the workspace and /tmp are read-only. For a script that "
                'changes the repository, set git="write" on the shell call. '
                "The user can grant a path as `writable` under [sandbox] in their config."
            )
        if self._covers.keys() & self.masked and _SEALED.search(output):
            notes.append(
                "What the rules forbid reading cannot be opened, except by a check of the user's that names it."
            )
        if _STAND_IN.search(output):
            notes.append("What the rules hide is hidden in git's history too, so git finds those objects damaged.")
        named = list(dict.fromkeys(_PATH.findall(output)))[-MAX_PATHS_TRIED:]
        named = [name for name in named if self.mode_at(cwd / name) is not Mount.KERNEL]  # outside, those are others'
        if missing := [str(path) for name in named if self._lacks(path := Path(os.path.realpath(cwd / name)))]:
            notes.append(
                f"It hides {missing[-1]}. The user can grant it as `readable` under [sandbox] in their config."
            )
        return f"[The command ran in a sandbox. {' '.join(notes)}]" if notes else ""

    def _lacks(self, path: Path) -> bool:
        if self.mode_at(path) is Mount.KERNEL or any(mount.is_relative_to(path) for mount in self.mounts):
            return False
        return not self.shows(path) and os.path.exists(path)


def hides_network_failure(line: str, output: str) -> bool:
    """Whether a line that exited with 0 lacked the network, as `cargo test 2>&1 | tail` may."""
    return bool(_PIPES_ERRORS.search(line) and _NO_NETWORK.search(output))


def variables(env: Mapping[str, str]) -> Iterator[str]:
    """The command's environment. Bubblewrap itself gets none, since it starts outside and would obey LD_PRELOAD."""
    for name, value in env.items():
        yield from ("--setenv", name, value)
