"""The real store's SQL and codec on SQLite in memory, with no thread, so that every moment of it is seeded."""

import sqlite3

from quintet.store.schema import migrate
from quintet.store.sql import Store
from quintet_actors.errors import StoreError

# A write that is refused once, refused from then on, or stored although its writer is told that it failed.
FAILURES = ("write_refused", "store_lost", "write_unknown")


def open_database():
    connection = sqlite3.connect(":memory:")
    migrate(connection, "memory")
    return connection


class InlineStore(Store):
    """One process's view of the database. It is its own `database` and `writer`."""

    def __init__(self, connection, owner):
        self.database = self.writer = self
        self._connection, self._owner = connection, owner

    def is_alive(self, connection, owner):
        return False

    async def read(self, query):
        return query(self._connection)

    async def call(self, change):
        with self._connection:
            return change(self._connection)

    async def submit(self, write, item):
        return await self.call(lambda connection: write(connection, [item])[0])

    async def all_events(self, session_id):
        events = []
        while page := await self.events(session_id, events[-1].seq if events else 0):
            events += page
        return events


def failure():
    return StoreError("The store failed, as planned.")
