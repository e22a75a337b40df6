"""The store's tables, and the migrations that lead to them."""

from collections.abc import Callable, Sequence

from quintet_actors.errors import StoreError

from .database import SqlConnection
from .search import add_stored_sessions

Migration = Sequence[str | Callable[[SqlConnection], None]]

# Migration N takes a store from format N - 1 to N. Once released, one is never edited: add another.
MIGRATIONS: Sequence[Migration] = [
    [
        # `owner` is the host that drives the session now. `seq` and `step` are its last event and commit, and
        # `start_seq` is where the transcript last began anew, after a compaction. `run` is the run that can get
        # messages, `asks` are its open ones, and `ticket` is set while that run is one for the workers.
        """CREATE TABLE sessions (
            id TEXT PRIMARY KEY, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
            workspace TEXT, title TEXT NOT NULL, status TEXT NOT NULL, owner TEXT,
            seq BIGINT NOT NULL, step BIGINT NOT NULL, start_seq BIGINT NOT NULL,
            run TEXT, asks BYTEA NOT NULL, ticket BYTEA, checkpoint BYTEA NOT NULL)""",
        "CREATE INDEX sessions_by_time ON sessions (updated, id)",
        "CREATE INDEX sessions_by_workspace ON sessions (workspace, updated, id)",
        "CREATE INDEX sessions_submitted ON sessions (updated, id) WHERE ticket IS NOT NULL",
        # Apart from `sessions`, whose rows are written anew at every commit.
        "CREATE TABLE settings (session TEXT PRIMARY KEY, value BYTEA NOT NULL)",
        # One row for each commit. `seq` is that of its last event.
        """CREATE TABLE steps (
            session TEXT NOT NULL, seq BIGINT NOT NULL, step BIGINT NOT NULL, restart INTEGER NOT NULL,
            events BYTEA NOT NULL, messages BYTEA NOT NULL, PRIMARY KEY (session, seq, step))""",
        # `taken` is set once the run has taken the message, or has refused it.
        """CREATE TABLE mail (
            id TEXT PRIMARY KEY, session TEXT NOT NULL, run TEXT NOT NULL, sent DOUBLE PRECISION NOT NULL,
            body BYTEA NOT NULL, taken INTEGER)""",
        "CREATE INDEX mail_waiting ON mail (sent) WHERE taken IS NULL",
        "CREATE INDEX mail_by_session ON mail (session)",
        "CREATE TABLE cache (key TEXT PRIMARY KEY, value BYTEA NOT NULL)",
    ],
    # What the model was sent besides the transcript, for exports.
    ["ALTER TABLE steps ADD COLUMN sent BYTEA"],
    # For finding sessions: by the words of each prompt, and by their open asks.
    [
        "CREATE TABLE words (session TEXT NOT NULL, text TEXT NOT NULL)",
        "CREATE INDEX words_by_session ON words (session)",
        "CREATE INDEX sessions_asking ON sessions (updated, id) WHERE length(asks) > 0",
        add_stored_sessions,
    ],
]


def migrate(connection: SqlConnection, name: str, migrations: Sequence[Migration] = MIGRATIONS) -> None:
    """Bring a store to the current format. The caller holds a transaction, so it happens whole or not at all."""
    connection.execute("CREATE TABLE IF NOT EXISTS quintet_format (version INTEGER NOT NULL)")
    version = connection.execute("SELECT max(version) FROM quintet_format").fetchone()[0] or 0
    if version > len(migrations):
        raise StoreError(f"The store {name} has format {version}, from a newer Quintet. Upgrade Quintet to open it.")
    for number, statements in enumerate(migrations[version:], version + 1):
        for statement in statements:
            if callable(statement):
                statement(connection)
            else:
                connection.execute(statement)
        connection.execute("INSERT INTO quintet_format VALUES (?)", (number,))
