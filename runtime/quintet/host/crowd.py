"""Keeping the garbage collector from stopping a process that holds thousands of runs.

A full collection walks every live object, which takes about a quarter of a second for each thousand runs, and by
default comes every few seconds. Runs leave no cycles behind, so it finds nothing of theirs.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

CROWD = 500
# Middle collections between two full ones. That is a quarter of an hour or more in a busy process.
RARELY = 10_000


class _Crowd:
    def __init__(self) -> None:
        self._runs = 0  # in the whole process, since the collector is the process's
        self._usual: int | None = None

    @contextmanager
    def joined(self) -> Iterator[None]:
        """While the process has a crowd, full collections are rare. Young ones go on as usual."""
        self._runs += 1
        if self._runs >= CROWD and self._usual is None:
            young, middle, self._usual = gc.get_threshold()
            gc.set_threshold(young, middle, max(self._usual, RARELY))
        try:
            yield
        finally:
            self._runs -= 1
            if self._runs < CROWD // 2 and self._usual is not None:
                gc.set_threshold(*gc.get_threshold()[:2], self._usual)
                self._usual = None


joined = _Crowd().joined
