"""Listing more sessions than one page holds."""

import sys
from collections.abc import Callable
from typing import Any

from quintet import Host, SessionInfo

PAGE_SIZE = 200


async def find_sessions(
    host: Host,
    keep: Callable[[SessionInfo], bool] = bool,
    *,
    limit: int = sys.maxsize,
    after: str | None = None,
    **filters: Any,
) -> list[SessionInfo]:
    """The first `limit` sessions to `keep`, among those that `Host.list_sessions` gives for these filters."""
    found: list[SessionInfo] = []
    while len(found) < limit:
        page = await host.list_sessions(after=after, limit=PAGE_SIZE, **filters)
        found += filter(keep, page)
        if len(page) < PAGE_SIZE:
            break
        after = page[-1].cursor
    return found[:limit]
