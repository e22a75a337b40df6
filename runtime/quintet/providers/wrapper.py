"""A model port around another, and a built-in provider's model as a port that can go inside one."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from attrs import frozen

from quintet_actors.ports.model import Completion, Connection, Failure, ModelPort, OnDelta, Overflow, Prompt
from quintet_actors.state.ledger import Capabilities


@frozen
class ProviderPort:
    """A `Model` as a model port, with its window and prices. `Host.open_model` makes one."""

    _port: ModelPort
    capabilities: Capabilities

    @property
    def name(self) -> str:
        return self._port.name

    @property
    def secrets(self) -> tuple[str, ...]:
        return getattr(self._port, "secrets", ())

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        return self._port.connect()


class ModelWrapper:
    """A model port that passes each call to another, whose name, window, prices and secrets it keeps.

    Override `complete`.
    """

    def __init__(self, wrapped: ModelPort) -> None:
        self.wrapped, self.name = wrapped, wrapped.name
        self.capabilities: Capabilities | None = getattr(wrapped, "capabilities", None)
        self.secrets: tuple[str, ...] = getattr(wrapped, "secrets", ())

    async def complete(self, inner: Connection, prompt: Prompt, on_delta: OnDelta) -> Completion | Overflow | Failure:
        """Make one model call. `inner` is this run's connection to the wrapped model."""
        return await inner.complete(prompt, on_delta)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        async with self.wrapped.connect() as inner:
            yield _WrappedConnection(self, inner)


@frozen
class _WrappedConnection:
    _wrapper: ModelWrapper
    _inner: Connection

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Completion | Overflow | Failure:
        return await self._wrapper.complete(self._inner, prompt, on_delta)
