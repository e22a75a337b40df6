"""The retry policy, and the back-off that runs with the same key share."""

import random

import trio

from .faults import Fault, FaultKind

FIRST_DELAY = 0.5
MAX_DELAY = 30.0
# For each kind that can pass: the most attempts, and the seconds after the call's start when no more begins.
LIMITS = {
    FaultKind.UNREACHABLE: (6, 60.0),
    FaultKind.TRANSIENT: (7, float("inf")),
    FaultKind.SILENT: (2, float("inf")),
    FaultKind.RATE_LIMIT: (10, float("inf")),
}
# An address that has never answered is more likely wrong than down, and the user is waiting to hear it.
FIRST_CONTACT_SECONDS = 2.5
# A longer wait is an exhausted quota in all but name. The run stops, and can be resumed.
MAX_WAIT = 600.0
# After a rate limit, requests leave this far apart. Each one that is accepted narrows the gap, until none is left.
FIRST_GAP, NARROWING, LAST_GAP = 0.25, 0.7, 0.002


def backoff(attempt: int) -> float:
    return min(FIRST_DELAY * 2.0 ** min(attempt - 1, 16), MAX_DELAY) * random.uniform(0.6, 1)


def delay_after(fault: Fault, attempt: int, elapsed: float, *, reached: bool) -> float | None:
    """The seconds to wait after this many failed attempts of the fault's kind, or None to give up."""
    attempts, seconds = LIMITS.get(fault.kind, (0, 0))
    if fault.kind is FaultKind.UNREACHABLE and not reached:
        seconds = FIRST_CONTACT_SECONDS
    delay = backoff(attempt) if fault.retry_after is None else fault.retry_after
    return delay if attempt < attempts and elapsed + delay < seconds and delay <= MAX_WAIT else None


class RateLimiter:
    """A queue for the requests of one key. It holds them during a rate limit, then lets them out ever faster."""

    def __init__(self) -> None:
        self._queue = trio.StrictFIFOLock()
        self._opens = -float("inf")
        self._gap = 0.0

    @property
    def wait(self) -> float:
        return max(0, self._opens - trio.current_time())

    async def enter(self) -> None:
        """Wait for this request's turn. It costs nothing while there is no rate limit."""
        if self._gap:
            async with self._queue:
                while wait := self.wait:  # noqa: ASYNC110 (another refusal may have put the opening off)
                    await trio.sleep(wait)
                self._opens = trio.current_time() + self._gap

    def limited(self, delay: float) -> None:
        self._opens = max(self._opens, trio.current_time() + delay)
        self._gap = FIRST_GAP

    def accepted(self) -> None:
        # A request that left before the limit came says nothing of whether it has lifted.
        if self._gap and self.wait <= FIRST_GAP:
            self._gap = self._gap * NARROWING if self._gap > LAST_GAP else 0
