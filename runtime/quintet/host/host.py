"""The host: one store, one pool of processes, and every run of this process."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Set
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Unpack

import trio
from attrs import frozen

from quintet_actors.errors import ConfigError, SessionBusy, SessionNotFound
from quintet_actors.state.checks import Check

from ..batch.options import BatchOptions, Tasks
from ..batch.progress import BatchResult
from ..options.config import Config
from ..options.session import SESSION_ID, SessionOptions, Settings, find_workspace, new_session_id, resolve_session
from ..providers.catalog.facts import Description
from ..providers.model import Model, resolve
from ..providers.wrapper import ProviderPort
from ..store.history import find_events
from ..store.opening import Location, open_store
from ..store.records import SessionInfo
from ..telemetry.observer import Telemetry
from ..util.codec import from_json
from ..util.processes import open_processes
from ..util.tasks import open_background
from ..util.threads import preload
from .driver import Drivers
from .places import Places, processes_within_limit
from .resources import Resources
from .session import Session
from .subscription import Observer

MAX_PAGE = 1000
logging.getLogger("quintet").addHandler(logging.NullHandler())


@asynccontextmanager
async def open_host(
    store: Location = None,
    *,
    max_runs: int = 1024,
    max_processes: int = 32,
    config: Config | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    user_files: bool = False,
) -> AsyncIterator["Host"]:
    """Open a store, by default the user's own, and host its sessions.

    Runs and child processes past their bounds wait their turn. Leaving interrupts the runs, waits for them to end,
    and leaves them resumable. The user's config file applies only if it is passed: `config=quintet.load_config()`.
    The AGENTS.md and skills in the user's home are read only with `user_files`.
    """
    if not all(isinstance(bound, int) and bound > 0 for bound in (max_runs, max_processes)):
        raise ConfigError("max_runs and max_processes must be whole numbers above zero.")
    max_processes = processes_within_limit(max_processes)
    places = Places(max_runs, max_processes)
    async with open_store(store) as opened, open_processes(max_processes) as processes, open_background() as nursery:
        host = Host(Resources(opened, processes, nursery, config or Config(), places, data_dir, user_files))
        try:
            yield host
        finally:
            with trio.CancelScope(shield=True):
                await host.close()


@frozen(kw_only=True)
class Pruned:
    sessions: int
    snapshot_bytes: int


class Host:
    """The sessions of one store, and this process's runs of them. `open_host` makes one."""

    def __init__(self, resources: Resources) -> None:
        self.resources, self._drivers = resources, Drivers(resources)
        self.store, self.config, self.max_runs = resources.store, resources.config, resources.places.max_runs
        self.observe(Telemetry())

    @property
    def closed(self) -> bool:
        return self._drivers.closed

    @property
    def active_runs(self) -> int:
        """How many runs hold a place."""
        return len(self._drivers.held) - self.queued_runs - self.parked_runs

    @property
    def parked_runs(self) -> int:
        """How many runs wait for a person, and have given up their place meanwhile."""
        return self._drivers.parked

    @property
    def queued_runs(self) -> int:
        """How many runs wait for one of the `max_runs` places."""
        return len(self.resources.places.queued)

    def runs_among(self, session_ids: Set[str]) -> tuple[int, int]:
        """How many of these sessions have a run that holds a place, and how many one that waits for a place."""
        places = self.resources.places
        return len(places.active.intersection(session_ids)), len(places.queued.intersection(session_ids))

    def observe(self, observer: Observer) -> Callable[[], None]:
        """Call `observer` with each event of every run in this host, until the returned function is called.

        It is called in line, so it must not block. What it raises is logged, and harms no run.
        """
        feeds, key = self._drivers.feeds, object()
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
        """A new session. Without a workspace it has no file tools or snapshots. ConfigError if the id is taken."""
        if not (model := options.get("model") or self.config.model):
            raise ConfigError("No model is set. Name one, such as model='openai:gpt-5'.")
        root = None if workspace is None else await trio.to_thread.run_sync(find_workspace, workspace)
        spec = resolve_session(Settings(workspace=root), options | {"model": model}, self.config)
        session = Session(self._drivers, new_session_id(id), spec)
        await self.store.create(session.id, root, spec.stored)
        return session

    async def open_session(self, id: str, **options: Unpack[SessionOptions]) -> Session:
        """A stored session, with these options over its own. Give keys, tools, `env`, `mcp` and `context` again."""
        settings = from_json(await self.store.settings(_known(id)), Settings)
        return Session(self._drivers, id, resolve_session(settings, options, self.config))

    async def run_batch(
        self, tasks: Tasks, out: str | os.PathLike[str], **options: Unpack[BatchOptions]
    ) -> BatchResult:
        """Run the tasks of a JSON Lines file or a list, each in its own copy, and write their results to `out`.

        A faulty task is a ConfigError before any model call. After a cancellation or a crash, the same call goes on.
        """
        await preload("quintet.host.batch")
        from .batch import run_batch

        return await run_batch(self._drivers, self.observe, tasks, Path(out), options)

    async def list_sessions(
        self,
        *,
        workspace: str | os.PathLike[str] | None = None,
        status: str | None = None,
        search: str | None = None,
        waiting: bool = False,
        attempts: bool = False,
        limit: int = 100,
        after: str | None = None,
    ) -> list[SessionInfo]:
        """A page of sessions, the most recently used first. For the next page, pass the last one's `cursor`.

        `search` keeps those whose prompts, folder name and id hold all its words, and `waiting` those with an ask.
        `attempts` adds the sessions of each run's attempts.
        """
        if not 0 < limit <= MAX_PAGE:
            raise ConfigError(f"A page holds 1 to {MAX_PAGE} sessions.")
        root = None if workspace is None else await trio.to_thread.run_sync(os.path.realpath, workspace)
        statuses = [status] if status else []
        found: list[SessionInfo] = []
        while page := await self.store.sessions(
            workspace=root, statuses=statuses, before=_position(after), limit=limit, search=search, waiting=waiting
        ):
            wanted = (info for info in page if attempts or "attempt_of" not in info.metadata)
            found += [info for info in wanted if status in (None, info.status)]
            if len(found) >= limit or len(page) < limit:
                break
            after = page[-1].cursor
        return found[:limit]

    async def delete_session(self, id: str) -> None:
        """Delete its events, transcript and checkpoint, and those of its attempts. `prune` frees its snapshots."""
        async with self._drivers.hold(_known(id)):
            for event in await find_events(self.store, id, ("attempt_started",)):
                if event.type == "attempt_started":
                    with suppress(SessionNotFound):
                        await self.delete_session(event.payload.session_id)
            await self.store.delete(id)

    async def prune(self, older_than: timedelta | None = None) -> Pruned:
        """Delete the sessions that have not been used for so long, then the snapshots that no session needs."""
        deleted = 0
        after = older_than is not None and f"{(datetime.now(UTC) - older_than).timestamp()}:"
        while after and (page := await self.list_sessions(attempts=True, limit=MAX_PAGE, after=after)):
            after = page[-1].cursor
            for info in page:
                with suppress(SessionBusy, SessionNotFound):
                    await self.delete_session(info.id)
                    deleted += 1
        return Pruned(sessions=deleted, snapshot_bytes=await self.resources.workspaces.prune(self.store.snapshots))

    async def find_suite(self, workspace: str | os.PathLike[str]) -> Check | None:
        """The command that runs a project's tests, as `suite="auto"` finds it. Nothing is run."""
        await preload("quintet.verdicts.runners.suite")
        from ..verdicts.runners.suite import find_suite

        root = await trio.to_thread.run_sync(find_workspace, workspace)
        async with self.resources.workspaces.open(Path(root)) as files:
            return await find_suite(files)

    async def describe_model(self, model: str | Model, *, refresh: bool = False) -> Description:
        """A model's window, output limit and prices, each with its sources, and the stored estimation error."""
        return await self.resources.providers.describe(resolve(model, self.config.models), refresh)

    async def open_model(self, model: str | Model) -> ProviderPort:
        """A provider's model as a model port, to wrap or to call from a port of your own. It serves this host."""
        model, providers = resolve(model, self.config.models), self.resources.providers
        return ProviderPort(await providers.open(model), await providers.capabilities(model))

    async def close(self) -> None:
        """Interrupt the runs, leaving them resumable, and take no more. Leaving `open_host` does this."""
        await self._drivers.close()
        await self.resources.providers.save()
        self._drivers.feeds.close()


def _known(session_id: str) -> str:
    if not SESSION_ID.fullmatch(session_id):
        raise SessionNotFound(f"There is no session {session_id!r} in this store.")
    return session_id


def _position(cursor: str | None) -> tuple[float, str] | None:
    if cursor is None:
        return None
    updated, _, session_id = cursor.partition(":")
    with suppress(ValueError):
        if not session_id or SESSION_ID.fullmatch(session_id):
            return float(updated), session_id
    raise ConfigError(f"{cursor!r} is not the cursor of a listed session.")
