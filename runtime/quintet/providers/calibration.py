"""The recent errors of token estimates, for one provider and model."""

from collections import deque
from collections.abc import Iterable

# Enough calls to smooth over one odd prompt, and few enough to follow a change of tokenizer.
WINDOW = 32


class ErrorWindow:
    def __init__(self, errors: Iterable[float] = ()) -> None:
        self.errors = deque(errors, WINDOW)
        self.changed = False

    @property
    def mean_error(self) -> float:
        return sum(self.errors) / len(self.errors) if self.errors else 0.0

    def record(self, error_ratio: float) -> None:
        self.errors.append(error_ratio)
        self.changed = True
