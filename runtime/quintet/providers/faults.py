"""The ways in which one attempt at a model call can fail."""

from enum import Enum, auto


class FaultKind(Enum):
    UNREACHABLE = auto()
    TRANSIENT = auto()  # an overloaded or failing server, or a broken stream
    SILENT = auto()
    RATE_LIMIT = auto()
    OVERFLOW = auto()
    QUOTA = auto()
    KEY = auto()
    LOGIN = auto()  # a cloud's library could get no credentials
    MISSING = auto()  # no such model, or no model API at this address
    REFUSED = auto()


class DroppablePart(Enum):
    """A part of a message that can be left out if the server rejects it."""

    IMAGES = auto()
    OPAQUE = auto()


class Fault(Exception):
    """The failure of one attempt. `detail` is all that the server said; it and the message may hold a secret."""

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        *,
        detail: str = "",
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.detail, self.status, self.retry_after = kind, detail, status, retry_after
