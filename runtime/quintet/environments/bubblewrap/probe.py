"""Finding out whether bubblewrap, and its overlays, work on this machine."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import trio
from attrs import Factory, define

from quintet_actors.errors import ConfigError

from ...util.processes import Processes
from ...util.variables import find_program
from ..scratch import open_scratch
from ..settings import Sandbox
from .caches import Overlays
from .layout import ISOLATE, OUTER

PROBE_SECONDS = 20  # bubblewrap starts in milliseconds, but the machine may be very busy
_MOUNTS = (*ISOLATE, "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
_NOTHING = ("/bin/sh", "-c", ":")
PROBE = (*_MOUNTS, *_NOTHING)
NOT_INSTALLED = "bubblewrap is not installed (on Debian or Ubuntu: apt install bubblewrap; it needs Linux)"
# Kernel settings that forbid the user namespace which bubblewrap needs: the value that does, and the cure.
_FORBIDDING = {
    "kernel/apparmor_restrict_unprivileged_userns": (
        "1",
        "AppArmor forbids it a user namespace, as on Ubuntu 24.04. As root, write `abi <abi/4.0>, profile bwrap "
        "{bwrap} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, "
        "and run `apparmor_parser -r /etc/apparmor.d/bwrap`",
    ),
    "kernel/unprivileged_userns_clone": ("0", "Run `sudo sysctl kernel.unprivileged_userns_clone=1`"),
    "user/max_user_namespaces": ("0", "Run `sudo sysctl user.max_user_namespaces=15000`"),
}
_IN_A_CONTAINER = (
    "It needs user namespaces and a /proc of its own. In Docker, that takes --security-opt with each of "
    "seccomp=unconfined, apparmor=unconfined and systempaths=unconfined. "
    "On Ubuntu 24.04, AppArmor must allow it `userns`"
)
SYSCTL = Path("/proc/sys")


@define
class _Trial:
    """One host's try of bubblewrap."""

    turn: trio.Lock = Factory(trio.Lock)
    trouble: str | None = None
    overlays: Overlays | None = None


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


async def cache_overlays(processes: Processes, root: Path) -> Overlays:
    """What can be laid over a cache, or a view's files. It is tried once per host."""
    trial = _trials.setdefault(processes, _Trial())
    async with trial.turn:
        if trial.overlays is None:
            async with open_scratch(processes) as scratch:
                lower, upper, work = (str(scratch / name) for name in ("lower", "upper", "work"))
                await processes.in_thread(lambda: list(map(os.mkdir, (lower, upper, work))))
                if not await _probe(processes, root, ("--overlay-src", lower, "--overlay", upper, work, upper)):
                    trial.overlays = Overlays.LASTING
                elif await _probe(processes, root, ("--overlay-src", lower, "--tmp-overlay", lower)):
                    trial.overlays = Overlays.NONE
                else:
                    trial.overlays = Overlays.PASSING
        return trial.overlays


async def _probe(processes: Processes, root: Path | None, overlay: Sequence[str] = ()) -> str:
    if not (bwrap := await processes.in_thread(partial(find_program, "bwrap", root))):
        return NOT_INSTALLED
    try:
        outer = [bwrap, *OUTER, "--"] if overlay else []
        argv = [*outer, bwrap, *_MOUNTS, *overlay, *_NOTHING]
        done = await processes.run(argv, cwd="/", env={}, timeout=PROBE_SECONDS, queue=False)
    except OSError as error:
        return f"bubblewrap could not start: {error}"
    said = " ".join(done.output.decode(errors="replace").split()) or "it failed without a message"
    if done.status == 0:
        return ""
    return f"bubblewrap may not run here ({said}). {await processes.in_thread(partial(_cure, bwrap))}"


def _cure(bwrap: str) -> str:
    for name, (value, cure) in _FORBIDDING.items():
        with suppress(OSError):
            if (SYSCTL / name).read_text().strip() == value:
                return cure.format(bwrap=os.path.realpath(bwrap))
    return _IN_A_CONTAINER
