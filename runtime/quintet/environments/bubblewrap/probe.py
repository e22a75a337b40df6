"""Finding out whether bubblewrap, and its overlays, work on this machine."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import trio
from attrs import Factory, define

from quintet_actors.errors import ConfigError

from ...files.placement import Placement
from ...util.processes import Processes
from ...util.variables import find_program
from ..settings import Sandbox
from .layout import ISOLATE, OUTER

PROBE_SECONDS = 20  # bubblewrap starts in milliseconds, but the machine may be very busy
_MOUNTS = (*ISOLATE, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
_NOTHING = ("/bin/sh", "-c", ":")
PROBE = (*_MOUNTS, *_NOTHING)


@define
class _Trial:
    """One host's try of bubblewrap."""

    turn: trio.Lock = Factory(trio.Lock)
    trouble: str | None = None


_trials: WeakKeyDictionary[Processes, _Trial] = WeakKeyDictionary()


async def sandboxed(processes: Processes, sandbox: Sandbox, root: Path | None = None) -> bool:
    """Whether commands will run in the sandbox. ConfigError: it is `required`, and bubblewrap cannot run here."""
    if sandbox.mode == "off":
        return False
    if (trouble := await sandbox_trouble(processes, root)) and sandbox.mode == "required":
        raise ConfigError(f"The sandbox is required, but {trouble}.")
    return not trouble


async def sandbox_trouble(processes: Processes, root: Path | None = None) -> str:
    """Why bubblewrap cannot run here, or nothing if it can. It is tried once per host."""
    trial = _trials.setdefault(processes, _Trial())
    async with trial.turn:
        if trial.trouble is None:
            trial.trouble = await _probe(processes, root)
        return trial.trouble


async def can_overlay(processes: Processes, placement: Placement, scratch: Path) -> bool:
    """Whether writes to these files can be sent to `scratch`. That depends on bubblewrap and on both file systems."""
    upper, work = scratch / "probe-upper", scratch / "probe-work"
    for folder in (upper, work):
        await processes.in_thread(folder.mkdir)
    overlay = ("--overlay-src", str(placement.source), "--overlay", str(upper), str(work), str(upper))
    return not await _probe(processes, placement.root, overlay)


async def _probe(processes: Processes, root: Path | None, overlay: Sequence[str] = ()) -> str:
    if not (bwrap := await processes.in_thread(partial(find_program, "bwrap", root))):
        return "bubblewrap is not installed (on Debian or Ubuntu: apt install bubblewrap; it needs Linux)"
    try:
        outer = [bwrap, *OUTER, "--"] if overlay else []
        argv = [*outer, bwrap, *_MOUNTS, *overlay, *_NOTHING]
        done = await processes.run(argv, cwd="/", env={}, timeout=PROBE_SECONDS, queue=False)
    except OSError as error:
        return f"bubblewrap could not start: {error}"
    said = " ".join(done.output.decode(errors="replace").split()) or "it failed without a message"
    return "" if done.status == 0 else f"bubblewrap may not run here: {said}"
