"""Messages for a run that another process drives, kept in the table `mail`. Each names its run."""

import secrets
import time
from collections.abc import Mapping

import msgspec
from attrs import frozen

from quintet_actors.errors import SessionBusy
from quintet_actors.events import PAYLOADS, Ask

from ..util.codec import converter, from_json
from .database import SqlConnection, session_row
from .records import RUNNING, SUSPENDED, Ticket
from .sql import Store, checkpoint_from

# Messages that may wait for one run. They must fit its inbox, since a queued run gets them before it starts.
MAX_WAITING = 32
# By then no sender still waits for a receipt, so a message that no run can take any more can be deleted.
EXPIRY_SECONDS = 3600
_ITS_RUN = "SELECT 1 FROM sessions WHERE sessions.id = mail.session AND sessions.run = mail.run"


@frozen(kw_only=True)
class Recipient:
    """A run that can get messages."""

    session_id: str
    run_id: str
    driven: bool
    submitted: bool  # so a worker will drive it. If it is neither, only its asks can be answered
    begun: bool
    asks: tuple[Ask, ...]


@frozen
class ControlMessage:
    id: str
    session_id: str
    run_id: str
    body: bytes


def asks_from(data: bytes) -> tuple[Ask, ...]:
    """The asks in a session's row."""
    return tuple(converter().structure(fields, PAYLOADS[kind]) for kind, fields in msgspec.json.decode(data or b"[]"))


async def recipient(store: Store, session_id: str) -> Recipient | None:
    def find(connection: SqlConnection) -> Recipient | None:
        columns = "run, owner, ticket, seq, asks, status"
        run_id, owner, ticket, seq, data, status = session_row(connection, columns, session_id)
        driven = bool(run_id and owner and store.database.is_alive(connection, owner))
        asks = asks_from(data) if driven or status in (RUNNING, SUSPENDED) else ()
        if asks and not driven:
            last = checkpoint_from(session_row(connection, "checkpoint", session_id)[0])
            asks = tuple(ask for ask in asks if last and ask.request_id in last.open_asks(time.time()))
        if not (driven or ticket or asks):
            return None
        begun = not ticket or seq > from_json(ticket, Ticket).after
        return Recipient(
            session_id=session_id, run_id=run_id, driven=driven, submitted=bool(ticket), begun=begun, asks=asks
        )

    return await store.read(find)


async def post(store: Store, to: Recipient, body: bytes) -> ControlMessage:
    message = ControlMessage(secrets.token_hex(8), to.session_id, to.run_id, body)

    def insert(connection: SqlConnection) -> None:
        sql = "SELECT count(*) FROM mail WHERE session = ? AND run = ? AND taken IS NULL"
        if connection.execute(sql, (to.session_id, to.run_id)).fetchall()[0][0] >= MAX_WAITING:
            raise SessionBusy(f"{MAX_WAITING} messages already wait for the run of {to.session_id!r}. Try again later.")
        sql = f"DELETE FROM mail WHERE sent < ? AND (taken IS NOT NULL OR NOT EXISTS ({_ITS_RUN}))"
        connection.execute(sql, (time.time() - EXPIRY_SECONDS,))
        row = (message.id, to.session_id, to.run_id, time.time(), body)
        connection.execute("INSERT INTO mail VALUES (?, ?, ?, ?, ?, NULL)", row)

    await store.writer.call(insert)
    return message


async def waiting(store: Store) -> list[ControlMessage]:
    """The messages for the runs of this host, oldest first. The cost does not grow with its runs."""
    # As a subquery of one value it is looked up for each message. A join might be planned as a scan of the sessions.
    sql = (
        f"SELECT id, session, run, body FROM mail WHERE taken IS NULL AND ({_ITS_RUN} AND owner = ?) = 1 ORDER BY sent"
    )
    return await store.read(
        lambda c: [ControlMessage(*row) for row in c.execute(sql, (store.database.owner,)).fetchall()]
    )


async def acknowledge(store: Store, taken: Mapping[str, bool]) -> None:
    """Tell the senders of these messages whether their runs took them."""
    sql = "UPDATE mail SET taken = ? WHERE id = ?"
    await store.writer.call(lambda c: [c.execute(sql, (int(yes), key)).rowcount for key, yes in taken.items()])


async def receipt(store: Store, message: ControlMessage) -> bool | None:
    """Whether the run took the message. None while it waits."""
    rows = await store.read(lambda c: c.execute("SELECT taken FROM mail WHERE id = ?", (message.id,)).fetchall())
    return None if rows and rows[0][0] is None else bool(rows and rows[0][0])


async def discard(store: Store, message: ControlMessage) -> None:
    await store.writer.call(lambda c: c.execute("DELETE FROM mail WHERE id = ?", (message.id,)).rowcount)
