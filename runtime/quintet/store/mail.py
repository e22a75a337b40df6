"""Letters to a run that another process drives. Each names its run, so that a stale one never reaches a later run."""

import secrets
import time
from collections.abc import Mapping

import msgspec
from attrs import frozen

from quintet_actors.errors import SessionBusy
from quintet_actors.events import PAYLOADS, Ask

from ..util.codec import converter, from_json
from .database import SqlConnection, session_row
from .records import Ticket
from .sql import Store

# Letters that may wait for one run. They must fit its inbox, since a queued run gets them before it starts.
MAX_WAITING = 32
# By then no sender still waits for a receipt, so a letter that no run can take any more is litter.
LITTER_SECONDS = 3600
_ITS_RUN = "SELECT 1 FROM sessions WHERE sessions.id = mail.session AND sessions.run = mail.run"


@frozen(kw_only=True)
class Addressee:
    """A run that can get mail."""

    session_id: str
    run_id: str
    driven: bool  # if not, it is queued for a worker
    begun: bool
    asks: tuple[Ask, ...]


@frozen
class Letter:
    id: str
    session_id: str
    run_id: str
    body: bytes


async def addressee(store: Store, session_id: str) -> Addressee | None:
    def find(connection: SqlConnection) -> Addressee | None:
        run_id, owner, ticket, seq, data = session_row(connection, "run, owner, ticket, seq, asks", session_id)
        driven = bool(run_id and owner and store.database.is_alive(connection, owner))
        if not (driven or ticket):
            return None
        kinds = msgspec.json.decode(data) if driven and data else ()
        asks: tuple[Ask, ...] = tuple(converter().structure(fields, PAYLOADS[kind]) for kind, fields in kinds)
        begun = not ticket or seq > from_json(ticket, Ticket).after
        return Addressee(session_id=session_id, run_id=run_id, driven=driven, begun=begun, asks=asks)

    return await store.read(find)


async def post(store: Store, to: Addressee, body: bytes) -> Letter:
    letter = Letter(secrets.token_hex(8), to.session_id, to.run_id, body)

    def insert(connection: SqlConnection) -> None:
        sql = "SELECT count(*) FROM mail WHERE session = ? AND run = ? AND taken IS NULL"
        if connection.execute(sql, (to.session_id, to.run_id)).fetchall()[0][0] >= MAX_WAITING:
            raise SessionBusy(f"{MAX_WAITING} messages already wait for the run of {to.session_id!r}. Try again later.")
        sql = f"DELETE FROM mail WHERE sent < ? AND (taken IS NOT NULL OR NOT EXISTS ({_ITS_RUN}))"
        connection.execute(sql, (time.time() - LITTER_SECONDS,))
        row = (letter.id, to.session_id, to.run_id, time.time(), body)
        connection.execute("INSERT INTO mail VALUES (?, ?, ?, ?, ?, NULL)", row)

    await store.writer.call(insert)
    return letter


async def waiting(store: Store) -> list[Letter]:
    """The letters for the runs of this host, oldest first. The cost does not grow with its runs."""
    # As a subquery of one value it is looked up for each letter. A join might be planned as a scan of the sessions.
    sql = (
        f"SELECT id, session, run, body FROM mail WHERE taken IS NULL AND ({_ITS_RUN} AND owner = ?) = 1 ORDER BY sent"
    )
    return await store.read(lambda c: [Letter(*row) for row in c.execute(sql, (store.database.owner,)).fetchall()])


async def sign(store: Store, taken: Mapping[str, bool]) -> None:
    """Tell the senders of these letters whether their runs took them."""
    sql = "UPDATE mail SET taken = ? WHERE id = ?"
    await store.writer.call(lambda c: [c.execute(sql, (int(yes), key)).rowcount for key, yes in taken.items()])


async def receipt(store: Store, letter: Letter) -> bool | None:
    """Whether the run took the letter. None while it waits."""
    rows = await store.read(lambda c: c.execute("SELECT taken FROM mail WHERE id = ?", (letter.id,)).fetchall())
    return None if rows and rows[0][0] is None else bool(rows and rows[0][0])


async def discard(store: Store, letter: Letter) -> None:
    await store.writer.call(lambda c: c.execute("DELETE FROM mail WHERE id = ?", (letter.id,)).rowcount)
