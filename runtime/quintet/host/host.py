"""The host: one store, one pool of processes, and every run of this process."""

import logging
import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, Unpack

import trio
from attrs import frozen

from quintet_actors.errors import ConfigError, SessionBusy, SessionNotFound
from quintet_actors.messages import Interrupt
from quintet_actors.ports.environment import Notify

from ..cluster.control import Remote
from ..files.workspaces import Workspaces
from ..options.config import Config
from ..options.run import RunOptions
from ..options.session import SessionOptions, Settings, equip, find_workspace
from ..providers.catalog.facts import Description
from ..providers.model import Model, resolve
from ..providers.registry import Providers
from ..store.opening import Location, open_store
from ..store.records import SessionInfo
from ..store.sql import Store
from ..telemetry.observer import Telemetry
from ..util.codec import from_json
from ..util.processes import Processes, open_processes
from ..util.threads import preload
from .driver import Driver
from .session import Session
from .starting import new_id
from .subscription import Feeds, Observer

_SESSION_ID = re.compile(r"[A-Za-z0-9][\w.:@-]{0,127}", re.ASCII)
MAX_PAGE = 1000
SAVE_SECONDS = 5
logging.getLogger("quintet").addHandler(logging.NullHandler())


@asynccontextmanager
async def open_host(
    store: Location = None,
    *,
    max_runs: int = 1024,
    max_processes: int = 32,
    config: Config | None = None,
    data_dir: str | os.PathLike[str] | None = None,
) -> AsyncIterator["Host"]:
    """Open a store, by default the user's own, and host its sessions.

    Runs and child processes past their bounds wait their turn. Leaving interrupts the runs, waits for them to end,
    and leaves them resumable. The user's config file applies only if it is passed: `config=quintet.load_config()`.
    """
    if not all(isinstance(bound, int) and bound > 0 for bound in (max_runs, max_processes)):
        raise ConfigError("max_runs and max_processes must be whole numbers above zero.")
    theirs: BaseException | None = None
    async with open_store(store) as opened, open_processes(max_processes) as processes, trio.open_nursery() as nursery:
        host = Host(opened, processes, nursery, config or Config(), max_runs, data_dir)
        try:
            yield host
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            theirs = error  # raised bare below, where the nursery cannot wrap it in a group
        finally:
            with trio.CancelScope(shield=True):
                await host.close()
        nursery.cancel_scope.cancel()
    if theirs:
        raise theirs


@frozen(kw_only=True)
class Pruned:
    sessions: int
    snapshot_bytes: int


@frozen
class Finding:
    """A fault would keep a run from working. A warning would not."""

    level: Literal["ok", "warning", "fault"]
    topic: str
    message: str


class Host:
    def __init__(
        self,
        store: Store,
        processes: Processes,
        nursery: trio.Nursery,
        config: Config,
        max_runs: int,
        data_dir: str | os.PathLike[str] | None,
    ) -> None:
        self.store, self.processes, self.nursery, self.config = store, processes, nursery, config
        database = store.database
        shelf = database.identity if data_dir else ""
        self.workspaces = Workspaces(Path(data_dir or database.data_dir).absolute(), database.files, shelf)
        self.providers, self.feeds = Providers(store, nursery), Feeds(store, nursery)
        self.drivers: dict[str, Driver] = {}  # of the sessions that this host holds
        self.remote = Remote(self)
        self.closed = False
        self.max_runs, self._places = max_runs, trio.Semaphore(max_runs)
        self._queued = 0
        self._next_save = trio.current_time()
        self.observe(Telemetry())

    @property
    def active_runs(self) -> int:
        return len(self.drivers) - self._queued

    @property
    def queued_runs(self) -> int:
        """Those that wait for one of the `max_runs` places."""
        return self._queued

    def observe(self, observer: Observer) -> Callable[[], None]:
        """Call `observer` with each event of every run in this host, until the returned function is called.

        It is called in line, so it must not block. What it raises is logged, and harms no run.
        """
        feeds, key = self.feeds, object()
        feeds.observers = feeds.observers | {key: observer}

        def remove() -> None:
            feeds.observers = {each: kept for each, kept in feeds.observers.items() if each is not key}

        return remove

    async def create_session(
        self,
        workspace: str | os.PathLike[str] | None = None,
        *,
        id: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Without a workspace there are no file tools and no snapshots. ConfigError if the id is taken."""
        if id is not None and not _SESSION_ID.fullmatch(id):
            raise ConfigError(f"A session id is up to 128 letters, digits and _ . : @ -, not {id!r}.")
        if not (model := options.get("model") or self.config.model):
            raise ConfigError("No model is set. Name one, such as model='openai:gpt-5'.")
        root = None if workspace is None else await trio.to_thread.run_sync(find_workspace, workspace)
        kit = equip(Settings(workspace=root), options | {"model": model}, self.config)
        session = Session(self, id or new_id(), kit)
        await self.store.create(session.id, root, kit.stored)
        return session

    async def open_session(self, id: str, **options: Unpack[SessionOptions]) -> Session:
        """Options override the stored ones. Keys, tools, `env`, `mcp` and `context` are not stored: give them again."""
        settings = from_json(await self.store.settings(_known(id)), Settings)
        return Session(self, id, equip(settings, options, self.config))

    async def list_sessions(
        self,
        *,
        workspace: str | os.PathLike[str] | None = None,
        status: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> list[SessionInfo]:
        """A page of sessions, the most recently used first. For the next page, pass the last one's `cursor`."""
        if not 0 < limit <= MAX_PAGE:
            raise ConfigError(f"A page holds 1 to {MAX_PAGE} sessions.")
        root = None if workspace is None else await trio.to_thread.run_sync(os.path.realpath, workspace)
        statuses = [status] if status else []
        found: list[SessionInfo] = []
        while page := await self.store.sessions(
            workspace=root, statuses=statuses, before=_position(after), limit=limit
        ):
            found += [info for info in page if status in (None, info.status)]
            if len(found) >= limit or len(page) < limit:
                break
            after = page[-1].cursor
        return found[:limit]

    async def delete_session(self, id: str) -> None:
        """Delete its events, transcript and checkpoint. `prune` frees its snapshots."""
        async with Driver.holding(self, _known(id)):
            await self.store.delete(id)

    async def prune(self, older_than: timedelta | None = None) -> Pruned:
        """Delete the sessions that have not been used for so long, then the snapshots that no session needs."""
        deleted = 0
        after = older_than is not None and f"{(datetime.now(UTC) - older_than).timestamp()}:"
        while after and (page := await self.list_sessions(limit=MAX_PAGE, after=after)):
            after = page[-1].cursor
            for info in page:
                with suppress(SessionBusy, SessionNotFound):
                    await self.delete_session(info.id)
                    deleted += 1
        return Pruned(sessions=deleted, snapshot_bytes=await self.workspaces.prune(self.store.snapshots))

    async def describe_model(self, model: str | Model, *, refresh: bool = False) -> Description:
        """A model's window, output limit and prices, each with its sources, and the stored estimation error."""
        return await self.providers.describe(resolve(model, self.config.models), refresh)

    async def diagnose(
        self, workspace: str | os.PathLike[str], run: RunOptions | None = None, **options: Unpack[SessionOptions]
    ) -> list[Finding]:
        """Try what a run with these options would need. This makes one tiny model call, and runs the checks."""
        await preload("quintet.host.diagnosis")
        from .diagnosis import Diagnosis

        root = await trio.to_thread.run_sync(find_workspace, workspace)
        model = options.get("model") or self.config.model
        kit = equip(Settings(workspace=root), options | {"model": model}, self.config)
        return await Diagnosis(self, kit, Path(root)).findings(run or {})

    async def admit(self, stack: AsyncExitStack, notify: Notify) -> None:
        """Take a place among the active runs, which `stack` gives back."""
        if self._places.value:
            self._places.acquire_nowait()
        else:
            self._queued += 1
            try:
                await notify("The host is full. This run waits for a place.")
                await self._places.acquire()
            finally:
                self._queued -= 1
        stack.callback(self._places.release)

    def private_paths(self, root: Path) -> Sequence[Path]:
        """What the sandbox hides from a run in `root`: the store, and the other workspaces in use."""
        others = {driver.root for driver in list(self.drivers.values())}
        apart = [path for path in others if path and not (path.is_relative_to(root) or root.is_relative_to(path))]
        return [*self.store.database.files, self.workspaces.data_dir, *apart]

    async def save_soon(self) -> None:
        """Store what runs have learnt of their models, but not once for every run."""
        if not self.closed and trio.current_time() >= self._next_save:
            self._next_save = trio.current_time() + SAVE_SECONDS
            await self.providers.save()

    async def close(self) -> None:
        self.closed = True
        async with trio.open_nursery() as nursery:
            for driver in self.drivers.values():
                nursery.start_soon(driver.stop, Interrupt(suspend=True))
        await self.providers.save()
        self.feeds.close()


def _known(session_id: str) -> str:
    if not _SESSION_ID.fullmatch(session_id):
        raise SessionNotFound(f"There is no session {session_id!r} in this store.")
    return session_id


def _position(cursor: str | None) -> tuple[float, str] | None:
    if cursor is None:
        return None
    updated, _, session_id = cursor.partition(":")
    with suppress(ValueError):
        if not session_id or _SESSION_ID.fullmatch(session_id):
            return float(updated), session_id
    raise ConfigError(f"{cursor!r} is not the cursor of a listed session.")
