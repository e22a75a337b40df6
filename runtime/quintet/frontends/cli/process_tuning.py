"""Process-wide settings, for the commands that own their process and host many runs. No library call makes them."""

import ctypes
import gc
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from quintet import Host

MANY_RUNS = 500
# Middle collections between two full ones. That is a quarter of an hour or more in a busy process.
RARELY = 10_000
# Each run and each event stream holds a socket, and the usual soft limit is 1,024 or less.
OPEN_FILES = 16_384
M_ARENA_MAX = -8  # from malloc.h


def prepare_for_serving() -> None:
    gc.freeze()  # else each full collection would hold up every client while it walks the server's modules
    # glibc gives threads heaps of their own, and memory creeps up as each meets its own busiest moment.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < OPEN_FILES else OPEN_FILES, hard))


@contextmanager
def rare_full_collections(host: Host) -> Iterator[None]:
    """Make full collections rare whenever the host has many runs: each stops it for 0.25 s per thousand."""
    young, middle, usual = gc.get_threshold()

    def adjust(*_: object) -> None:
        gc.set_threshold(young, middle, RARELY if host.active_runs >= MANY_RUNS else usual)

    gc.callbacks.append(adjust)
    try:
        yield
    finally:
        gc.callbacks.remove(adjust)
        gc.set_threshold(young, middle, usual)
