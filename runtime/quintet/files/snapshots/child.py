"""The child process that does heavy jobs on a workspace. It imports little, since a first write waits for it."""

import gc
import pickle
import sys
from contextlib import suppress

from quintet_actors.errors import QuintetError, WorkspaceError

from .history import Snapshots

# With more files than this even an unchanged snapshot is heavy, so the child stays for the rest of the run.
LARGE_WORKSPACE = 8000
LENGTH_BYTES = 8  # they come before each answer


def serve() -> None:
    """The child's life. It ends when its parent does, since that closes its input."""
    gc.disable()  # it holds millions of objects and makes next to no cycles
    snapshots = Snapshots(*pickle.load(sys.stdin.buffer))
    snapshots.may_fork = True
    while True:
        try:
            result = snapshots.do(*pickle.load(sys.stdin.buffer))
        except QuintetError as error:
            result = error
        if not (stays := snapshots.files_listed >= LARGE_WORKSPACE):
            with suppress(WorkspaceError):  # then the next job merely reads the files again
                snapshots.do(Snapshots.save_listings, ())
        sys.stdout.buffer.write(_framed((result, stays)))
        sys.stdout.buffer.flush()


def _framed(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(LENGTH_BYTES) + data
