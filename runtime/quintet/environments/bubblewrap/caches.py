"""The user's package caches and tool settings inside the sandbox. It blocks.

Each cache lies under layers that go with the run. What a command fetches with the network is there for all later
ones. What other commands write is kept from the checks, which would otherwise run a dependency that the model edited.
"""

import os
import uuid
from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path

from attrs import define

from .layout import Layout, Mount
from .tool_homes import ToolHomes


class Overlays(Enum):
    """What bubblewrap and the file system of the temporary folder can do."""

    NONE = auto()
    PASSING = auto()  # writes last for one command
    LASTING = auto()


@define
class Fetched:
    """The layer that commands with the network write to. A run's sub-agents and views share it."""

    folder: Path
    version: int = 0  # it grows with each such command, since older layers above would cover the new files
    kept: bool = False  # it is a conversation's, so that a later reply need not fetch again


def mount_caches(
    layout: Layout, homes: ToolHomes, fetched: Fetched, overlays: Overlays, *, online: bool, check: bool, job: bool
) -> None:
    for holder in homes.holders:
        mode = layout.mode_at(holder)
        if holder not in layout.mounts and (mode is None or (mode is Mount.READ and holder.is_dir())):
            layout.mounts[holder] = Mount.EMPTY
            if mode and (holder / "bin").is_dir():
                layout.mounts[holder / "bin"] = Mount.READ
    fetches = online and not check
    if fetches:
        fetched.folder.mkdir(0o700, exist_ok=True)
        fetched.version += 1
    work = layout.scratch / "work" / (uuid.uuid4().hex if job else "0")
    layers = layout.scratch / "layers" / ("checks" if check else "commands") / str(0 if online else fetched.version)
    for path, tolerant in homes.caches.items():
        warm, mode = os.path.isdir(path), layout.mode_at(path)
        if mode is Mount.WRITE or (mode is Mount.READ and not warm):
            continue
        name = "-".join(path.parts[1:])
        new = fetched.folder / name
        lowers = [path] if warm else []
        if not online and fetched.version and _has_entries(new):
            lowers.append(new)
        sources = [word for lower in lowers for word in ("--overlay-src", str(lower))]
        upper = new if fetches else layers / name
        if lowers and overlays is Overlays.LASTING:
            words = [*sources, "--overlay", _made(upper), _made(work / name)]
        elif online:
            words = ["--bind", _made(upper)]
        elif lowers and overlays is Overlays.PASSING:
            words = [*sources, "--tmp-overlay"]
        elif new in lowers or (lowers and tolerant):
            words = ["--ro-bind" if tolerant else "--bind", str(lowers[-1])]
        else:
            continue
        layout.mount(path.resolve() if mode is Mount.READ else path, Mount.DISCARD, *words)


def mount_settings(layout: Layout, homes: ToolHomes, granted: Collection[Path]) -> None:
    for path, text in homes.settings.items():
        mode = layout.mode_at(path)
        if path not in granted and mode is not Mount.WRITE and (mode is not Mount.READ or path.exists()):
            layout.bind_text(path.resolve() if mode in (Mount.READ, Mount.HIDE) else path, text)


def _has_entries(folder: Path) -> bool:
    return folder.is_dir() and any(folder.iterdir())


def _made(folder: Path) -> str:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return str(folder)
