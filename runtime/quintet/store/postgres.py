"""A PostgreSQL database, shared by hosts on any machines. Quintet's tables live in a schema of their own."""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import psycopg
from psycopg.errors import DeadlockDetected, LockNotAvailable, ReadOnlySqlTransaction

from quintet_actors.errors import StoreError

from .database import OUTAGE_SECONDS, RETRY_SECONDS, SqlConnection, Unreachable, in_one_line
from .postgres_url import parse_url

T = TypeVar("T")

# A host renews its lease this many times before it would lapse.
BEATS_PER_LEASE = 5
_OPENING_LOCK = int.from_bytes(b"quintet")

# `commits` counts a host's transactions, so that it can look up one whose reply was lost.
_HOSTS = """CREATE TABLE IF NOT EXISTS hosts (
    id TEXT PRIMARY KEY, beat TIMESTAMPTZ NOT NULL, lease INTERVAL NOT NULL, commits BIGINT NOT NULL)"""
_BEAT = """INSERT INTO hosts VALUES (?, clock_timestamp(), make_interval(secs => ?), ?)
    ON CONFLICT (id) DO UPDATE SET beat = clock_timestamp(), commits = greatest(hosts.commits, excluded.commits)"""
# Nobody could beat while the server was down, so a restart gives each host a whole lease.
_ALIVE = "greatest(beat, pg_postmaster_start_time()) + lease > clock_timestamp()"
# The server ends a transaction that a paused host left idle, but not one that it left halfway through a statement.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN hosts ON application_name = 'quintet ' || id
    WHERE usename = current_user AND xact_start IS NOT NULL AND NOT {_ALIVE}"""
_SETTINGS = """SET search_path = quintet; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = {idle}; SET lock_timeout = {lock};
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""


class _PostgresConnection:
    """A connection that takes the shared SQL."""

    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self.raw = raw

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Any:
        """Run a statement. NUL, which TEXT cannot hold, is replaced: only names and titles are stored as text."""
        values = [value.replace("\0", "\ufffd") if type(value) is str else value for value in parameters]
        return self.raw.execute(_numbered(sql), values or None)


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


class Postgres:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)
    files: Sequence[Path] = ()
    identity: str
    data_dir: Path

    def __init__(self, url: str) -> None:
        self._address, self.owner = parse_url(url), secrets.token_hex(8)
        self.name = self._address.name
        self._idle: list[_PostgresConnection] = []  # at most one for each of the store's few threads
        self._commits, self._away_since, self._lenient_until = 0, inf, 0.0
        self._closing = threading.Event()
        self._heartbeat = threading.Thread(target=self._keep_beating, name="quintet-heartbeat", daemon=True)

    def open(self, migrate: Callable[[SqlConnection], None]) -> None:
        with self._link() as link, link.raw.transaction():
            if (encoding := link.raw.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
                raise StoreError(f"The store {self.name} is in {encoding}. Create a database with ENCODING 'UTF8'.")
            link.execute("SET LOCAL lock_timeout = 0")
            link.execute("SELECT pg_advisory_xact_lock(?)", (_OPENING_LOCK,))
            if not link.execute("SELECT 1 FROM pg_namespace WHERE nspname = 'quintet'").fetchall():
                link.execute("CREATE SCHEMA quintet")  # IF NOT EXISTS would need the right to create it
            migrate(link)
            link.execute(_HOSTS)
            link.execute("DELETE FROM hosts WHERE beat < now() - interval '30 days'")
            link.execute("INSERT INTO cache VALUES ('store', ?) ON CONFLICT DO NOTHING", (self.owner.encode(),))
            (store_id,) = link.execute("SELECT value FROM cache WHERE key = 'store'").fetchone()
            self._beat(link)
        self.identity = f"postgres-{store_id.decode()}"
        self.data_dir = platformdirs.user_data_path("quintet") / f"{self.identity}.d"
        self._heartbeat.start()

    def close(self) -> None:
        self._closing.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        while self._idle:
            self._idle.pop().raw.close()

    def write(self, change: Callable[[SqlConnection], T]) -> T:
        self._commits += 1
        sent: list[T] = []  # the result of an attempt that got as far as its COMMIT
        since = inf
        while True:
            try:
                with self._link() as link:
                    if not (sent and self._has_committed(link)):
                        self._attempt(link, change, sent)
                return sent[0]
            except (Unreachable, DeadlockDetected, LockNotAvailable) as error:
                since = min(since, self._away_since, time.monotonic())  # all writes share the wait for one outage
                if time.monotonic() > since + OUTAGE_SECONDS:
                    cause = in_one_line(error.__cause__ or error)
                    raise Unreachable(f"The store {self.name} is away: {cause}") from None
                if isinstance(error, LockNotAvailable):
                    self._try(lambda link: link.execute(_EVICT))
                time.sleep(RETRY_SECONDS)

    def _attempt(self, link: _PostgresConnection, change: Callable[[SqlConnection], T], sent: list[T]) -> None:
        sent.clear()
        with link.raw.transaction():
            result = change(link)
            self._beat(link, self._commits)
            sent.append(result)

    def _has_committed(self, link: _PostgresConnection) -> bool:
        """Whether the earlier attempt took effect. The lock on this host's row waits for it to end."""
        rows = link.execute("SELECT commits FROM hosts WHERE id = ? FOR UPDATE", (self.owner,)).fetchall()
        return bool(rows == [(self._commits,)])

    def read(self, query: Callable[[SqlConnection], T]) -> T:
        with self._link() as link:
            return query(link)

    def is_alive(self, connection: SqlConnection, owner: str) -> bool:
        """Whether that host's lease holds. Just after an outage all do, since recovery can outlast a lease."""
        sql = f"SELECT 1 FROM hosts WHERE id = ? AND (? OR {_ALIVE})"
        return bool(connection.execute(sql, (owner, time.monotonic() < self._lenient_until)).fetchall())

    def _beat(self, connection: SqlConnection, commits: int = 0) -> None:
        connection.execute(_BEAT, (self.owner, self._address.lease, commits))

    def _keep_beating(self) -> None:
        while not self._closing.wait(self._address.lease / BEATS_PER_LEASE):
            self._try(self._beat)
        self._try(lambda link: link.execute("DELETE FROM hosts WHERE id = ?", (self.owner,)))

    def _try(self, statement: Callable[[SqlConnection], object]) -> None:
        with suppress(Unreachable, psycopg.Error), self._link() as link:
            statement(link)

    @contextmanager
    def _link(self) -> Iterator[_PostgresConnection]:
        """An idle connection or a new one. Raises Unreachable when it cannot be made, or breaks."""
        link = None
        try:
            link = self._idle_link() or self._connect()
            yield link
            self._away_since = inf
        except psycopg.Error as error:
            if link and not link.raw.closed and not isinstance(error, ReadOnlySqlTransaction):
                raise
            self._away_since = min(self._away_since, time.monotonic())
            self._lenient_until = time.monotonic() + self._address.lease
            while link:  # the idle ones lead to the same server
                link.raw.close()
                link = self._idle_link()
            raise Unreachable(f"Cannot reach the store {self.name}: {in_one_line(error)}") from error
        finally:
            if link and not link.raw.closed:
                self._idle.append(link)

    def _idle_link(self) -> _PostgresConnection | None:
        with suppress(IndexError):
            return self._idle.pop()
        return None

    def _connect(self) -> _PostgresConnection:
        raw = psycopg.connect(
            self._address.conninfo,
            application_name=f"quintet {self.owner}",
            autocommit=True,
            cursor_factory=psycopg.RawCursor,
            prepare_threshold=None,  # a plan made while the tables were small would be kept as they grow
        )
        # A paused host's locks are gone before its lease is, and before anyone tires of waiting for them.
        milliseconds = int(self._address.lease * 1000)
        try:
            raw.execute(_SETTINGS.format(idle=milliseconds // 3, lock=milliseconds // 2).encode())
        except BaseException:
            raw.close()
            raise
        return _PostgresConnection(raw)
