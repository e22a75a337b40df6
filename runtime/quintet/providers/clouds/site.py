"""What a cloud adds to a preset: the model's address, and the way to sign a request."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol

from attrs import frozen

from quintet_actors.errors import ConfigError

from ..sse import EventParser, EventSource


class Login(Protocol):
    """Credentials from a cloud's own library, which renews them."""

    @property
    def secrets(self) -> tuple[str, ...]: ...

    def headers(self, url: str, body: list[bytes]) -> dict[str, str]:
        """The headers that authorise a POST. This blocks, and raises whatever the library does."""


@frozen(kw_only=True)
class Site:
    url: str
    path: str | None = None  # of a model call, below the URL; by default the wire format's
    login: Login | None = None  # None where a key is used
    events: Callable[[], EventSource] = EventParser


def require(extra: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError:
        raise ConfigError(
            f"This model needs the {extra} extra. In Quintet's folder: pip install '.[{extra}]'"
        ) from None
