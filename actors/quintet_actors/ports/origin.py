"""The workspace that an isolated run's private copy was made from, and in which its work lands."""

from collections.abc import Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from attrs import frozen

from .files import Notify


@frozen(kw_only=True)
class Merge:
    """The outcome of bringing the workspace's changes into a private copy. With `conflicts`, none was brought in."""

    workspace: str  # its snapshot
    changed: tuple[str, ...]
    conflicts: tuple[str, ...]


class Origin(Protocol):
    """The workspace that a run's private copy was made from. `base` is its snapshot that the copy stands on."""

    def locked(self, notify: Notify) -> AbstractAsyncContextManager[None]:
        """Keep other runs from writing in it. The rest is called inside this."""

    async def is_superseded(self, baseline: str) -> bool:
        """Whether another attempt at the same task has landed."""

    async def merge(self, base: str, byproducts: Collection[str]) -> Merge:
        """Bring into the copy what has changed here since `base`. The copy's `byproducts` give way."""

    async def land(self, base: str, final: str, paths: Collection[str], artifacts: Collection[str]) -> str | None:
        """Take these paths, and ignored `artifacts`, from the copy's snapshot `final`. Gives the new base.

        None if the workspace has changed again. Cancellation waits for it.
        """
