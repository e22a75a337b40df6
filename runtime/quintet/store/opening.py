"""Opening a store from a path or a URL."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import platformdirs
import trio

from quintet_actors.errors import ConfigError, StoreError

from .database import Database, in_one_line
from .schema import migrate
from .sql import Store
from .sqlite import Sqlite

Location = str | os.PathLike[str] | None


@asynccontextmanager
async def open_store(location: Location) -> AsyncIterator[Store]:
    """An open store. None is the file in the user's data folder, and ":memory:" one that is deleted on leaving."""
    opened = ExitStack()
    try:
        store = Store(await trio.to_thread.run_sync(_open, location, opened))
        try:
            yield store
        finally:
            with trio.CancelScope(shield=True):
                await store.close()
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(opened.close)


def _open(location: Location, opened: ExitStack) -> Database:
    database = _database(location, opened)
    opened.callback(database.close)
    try:
        database.open(lambda connection: migrate(connection, database.name))
    except database.errors as error:
        raise StoreError(f"Cannot open the store {database.name}: {in_one_line(error)}") from None
    return database


def _database(location: Location, opened: ExitStack) -> Database:
    if location is None:
        return Sqlite(platformdirs.user_data_path("quintet") / "sessions.db")
    if location == ":memory:":
        return Sqlite(Path(opened.enter_context(tempfile.TemporaryDirectory(prefix="quintet-"))) / "sessions.db")
    scheme, separator, rest = os.fspath(location).strip().partition("://")
    if separator and scheme.lower() in ("postgresql", "postgres"):
        return _postgres(f"postgresql://{rest}")
    if not separator and "password=" in scheme:
        raise ConfigError("Give PostgreSQL's settings as a URL: postgresql://USER:PASSWORD@HOST/DATABASE")
    if separator or not scheme:
        raise ConfigError(f"A store is a file's path or a postgresql:// URL, not {scheme + separator!r}.")
    return Sqlite(Path(location))


def _postgres(url: str) -> Database:
    try:
        from .postgres import Postgres
    except ImportError:
        raise ConfigError("A PostgreSQL store needs an extra: pip install 'quintet-runtime[postgres]'") from None
    return Postgres(url)
