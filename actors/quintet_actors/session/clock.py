"""A run's wall time."""

from math import inf

import trio


class Clock:
    """The seconds that a run has used. It stands still while the run waits for the host, or for a person."""

    def __init__(self, used: float, limit: float | None) -> None:
        self._used, self._limit = used, limit or inf
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._used if self._since is None else self._used + trio.current_time() - self._since

    @property
    def deadline(self) -> float:
        return inf if self._since is None else self._since + self._limit - self._used

    @property
    def expired(self) -> bool:
        return self._limit < inf and (self._used >= self._limit or trio.current_time() >= self.deadline)

    def run(self, running: bool) -> None:
        self._used, self._since = self.seconds, trio.current_time() if running else None
