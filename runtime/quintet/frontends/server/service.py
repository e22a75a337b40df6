"""The sessions that clients may reach: those that a server made, in folders under its root."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, cast

import anyio
from attrs import define, field, frozen
from msgspec.structs import asdict

import quintet

from ..shared.asks import NOBODY, yes_settles
from ..shared.sessions import find_sessions
from . import budgets
from .bodies import Forking, Limits, NewRun, NewSession, Resumption, Started
from .client_limits import ClientLimits
from .errors import Refusal
from .launching import Launch, Launcher, launch_here

# In a session's metadata. Sessions without it have rules and endpoints that their user chose for nobody else.
MARK = "quintet.server"
_PATH_RULE = re.compile(r"\s*(?:read|write)\s*\(\s*(.*?)\s*\)\s*", re.IGNORECASE)


@frozen
class Opened:
    session: quintet.Session
    info: quintet.SessionInfo


@define(kw_only=True, eq=False)
class Service:
    host: quintet.Host
    root: Path
    options: quintet.SessionOptions
    client_limits: ClientLimits
    limits: Limits
    launcher: Launcher
    yes: bool
    streams: int = 0
    _budgets: budgets.NamedBudgets = field(init=False)

    def __attrs_post_init__(self) -> None:
        self._budgets = budgets.NamedBudgets(self.host, self.find)

    async def create(self, new: NewSession) -> Opened:
        workspace = await self.folder(new.workspace)
        metadata = {**(new.metadata or {}), **(self.options.get("metadata") or {}), MARK: True}
        if new.shared_budget:
            if self.launcher is not launch_here:
                raise Refusal("invalid", "This server hands its runs to workers, which cannot share a budget.")
            metadata[budgets.KEY] = asdict(new.shared_budget)
        options = await self._options_for(metadata) | {"metadata": metadata}
        if new.system_prompt is not None:
            if options.get("system_prompt") is not None:
                raise Refusal("forbidden", "This server sets the system prompt itself.")
            options["system_prompt"] = new.system_prompt
        return await self._made(new.id, partial(self.host.create_session, workspace, id=new.id, **options))

    async def fork(self, opened: Opened, body: Forking) -> Opened:
        return await self._made(body.id, partial(opened.session.fork, body.at, id=body.id))

    async def _made(self, session_id: str | None, make: Callable[[], Awaitable[quintet.Session]]) -> Opened:
        try:
            session = await make()
        except quintet.ConfigError:
            with suppress(quintet.SessionNotFound):
                await self.host.open_session(session_id or "")
                raise Refusal("conflict", f"The id {session_id!r} is taken. Choose another.") from None
            raise
        return Opened(session, await session.info())

    async def open(self, session_id: str) -> Opened:
        """Open a session, with the server's present model, rules and sandbox in place of the stored ones."""
        session = await self.host.open_session(session_id, **self.options | {"metadata": None})
        if not self._owns(info := await session.info()):
            raise quintet.SessionNotFound(f"There is no session {session_id!r} in this store.")
        if budgets.KEY in info.metadata:
            options = await self._options_for(info.metadata)
            session = await self.host.open_session(session_id, **options | {"metadata": None})
        return Opened(session, info)

    async def _options_for(self, metadata: Mapping[str, Any]) -> quintet.SessionOptions:
        """The server's options. A budget that the session names binds it besides the server's own."""
        named, own = await self._budgets.named_in(metadata), self.options.get("shared_budget") or ()
        if named is None:
            return self.options
        return self.options | {"shared_budget": [named, *(own if isinstance(own, Sequence) else [own])]}

    async def find(self, **filters: Any) -> list[quintet.SessionInfo]:
        """This server's sessions, as `find_sessions` lists them."""
        return await find_sessions(self.host, self._owns, **filters)

    async def folder(self, name: str) -> Path:
        """The real path of a workspace that a client may use."""
        return await anyio.to_thread.run_sync(self._folder, name)

    async def check_workspace(self, opened: Opened) -> None:
        """Refuse a session's folder if it has become a link, or only an earlier server's rules allowed it."""
        await self.folder(opened.info.workspace or "")

    def _folder(self, name: str) -> Path:
        path = Path(os.path.realpath(self.root / name))
        if not path.is_relative_to(self.root):
            raise Refusal("forbidden", f"The workspace {name!r} is outside the server's root.")
        # The guards on .git and .ssh go by a path's name inside the workspace, so from within they would not hold.
        if any(part.startswith(".") for part in path.relative_to(self.root).parts):
            raise Refusal("forbidden", f"The workspace {name!r} is in a hidden folder.")
        for rule in (self.host.config.rules + cast(quintet.Rules, self.options["rules"])).deny:
            if _names_a_folder_of(rule, path, self.root):
                raise Refusal(
                    "forbidden", f"The rule {rule} would not hold in the workspace {name!r}. Use one above it."
                )
        return path

    def covers(self, workspace: str | None) -> bool:
        """Whether a workspace is under the root. Both are real paths, so a cheap comparison of text will do."""
        return workspace is not None and f"{workspace}/".startswith(os.path.join(self.root, ""))

    def _owns(self, info: quintet.SessionInfo) -> bool:
        return self.covers(info.workspace) and MARK in info.metadata

    async def launch(self, opened: Opened, request: NewRun | Resumption) -> Started:
        await self.check_workspace(opened)
        resuming = isinstance(request, Resumption)
        options = self.client_limits.options(request, resuming=resuming) | self.asking(request.interactive)
        launch = Launch(kind="resume" if resuming else "start", prompt=request.prompt, options=options)
        if self.host.active_runs + self.host.queued_runs >= self.host.max_runs + self.limits.queued_runs:
            raise Refusal("too_many", f"The server is full, and {self.limits.queued_runs} runs wait. Try again soon.")
        with anyio.CancelScope(shield=True):  # a client that goes away does not stop its run
            run_id = await self.launcher(opened.session, launch)
        return Started(session_id=opened.info.id, run_id=run_id, after=opened.info.seq)

    def asking(self, interactive: bool) -> quintet.RunOptions:
        async def allow_permissions(ask: quintet.Ask) -> quintet.Answer:
            if yes_settles(ask):
                return quintet.Allow()
            if interactive:
                await anyio.sleep_forever()  # a client's answer cancels this
            return NOBODY

        return {"interactive": interactive, "on_ask": allow_permissions} if self.yes else {"interactive": interactive}


def _names_a_folder_of(rule: str, workspace: Path, root: Path) -> bool:
    """Whether a path rule would miss here: a pattern starts at the workspace, so `keys/**` guards nothing in `keys`."""
    if not (found := _PATH_RULE.fullmatch(rule)) or found[1].startswith(("~", f"{root}/")):
        return False
    names = [name for name in re.split("[/{,}]", found[1].lower()) if name.strip("*")]
    return any(fnmatchcase(part.lower(), name) for part in workspace.relative_to(root).parts for name in names)
