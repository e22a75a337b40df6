"""The options of a batch: its own, and those of a session and a run as defaults for each task."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from ..options.run import RunOptions
from ..options.session import SessionOptions
from ..store.records import Ticket
from .progress import BatchProgress

Tasks = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
Dispatch = Callable[[Ticket], Awaitable[None]]


class BatchOptions(SessionOptions, RunOptions, total=False):
    """The keywords of `run_batch`, besides those of a session and a run, which are defaults for each task."""

    workspace: str | os.PathLike[str] | None  # for the tasks that name none
    parallel: int  # how many tasks run at once
    max_cost: float | None  # of the whole batch, over all its tries
    on_progress: Callable[[BatchProgress], object] | None  # called a few times a second
    dispatch: Dispatch | None  # hands each submitted run to workers


def options_of(options: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The options that the TypedDict `kind` has."""
    return {name: value for name, value in options.items() if name in kind.__optional_keys__}
