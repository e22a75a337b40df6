"""Queries that describe sessions without loading them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain
from typing import Any

import msgspec

from ..util.codec import from_json
from .database import Database, SqlConnection, placeholders
from .records import CRASHED, QUEUED, RUNNING, SUSPENDED, SessionInfo, Ticket
from .search import condition_for

SETTINGS = "(SELECT value FROM settings WHERE session = id)"
COLUMNS = f"id, workspace, title, status, owner, created, updated, seq, {SETTINGS}, ticket"


def page_of_rows(
    connection: SqlConnection,
    workspace: str | None,
    statuses: Sequence[str],
    before: tuple[float, str] | None,
    limit: int,
    search: str | None,
    waiting: bool,
) -> list[Any]:
    stored = [RUNNING if status in (CRASHED, QUEUED) else status for status in statuses]
    filters: dict[str, Sequence[Any]] = {"1 = 1": ()}
    if workspace:
        filters["workspace = ?"] = [workspace]
    if stored:
        filters[f"status IN {placeholders(1, len(stored))}"] = stored
    if list(statuses) == [QUEUED]:
        filters["ticket IS NOT NULL"] = ()
    if waiting:
        filters["length(asks) > 0 AND status IN (?, ?)"] = (RUNNING, SUSPENDED)
    if search:
        filters.update([condition_for(search)])
    if before:
        filters["(updated, id) < (?, ?)"] = before
    where = " AND ".join(filters)
    sql = f"SELECT {COLUMNS} FROM sessions WHERE {where} ORDER BY updated DESC, id DESC LIMIT ?"
    return list(connection.execute(sql, [*chain.from_iterable(filters.values()), limit]))


def session_infos(database: Database, connection: SqlConnection, rows: Sequence[Sequence[Any]]) -> list[SessionInfo]:
    is_alive = cache(partial(database.is_alive, connection))

    def info(row: Sequence[Any]) -> SessionInfo:
        session_id, workspace, title, status, owner, created, updated, seq, data, ticket = row
        settings = msgspec.json.decode(data)
        if status == RUNNING and not (owner and is_alive(owner)):
            status = QUEUED if ticket else CRASHED
        return SessionInfo(
            id=session_id,
            workspace=workspace,
            model=settings["model_name"],
            title=title,
            status=status,
            created=datetime.fromtimestamp(created, UTC),
            updated=datetime.fromtimestamp(updated, UTC),
            seq=seq,
            metadata=settings["metadata"],
            cursor=f"{updated!r}:{session_id}",
            ticket=from_json(ticket, Ticket) if ticket else None,
        )

    return [info(row) for row in rows]
