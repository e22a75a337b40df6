"""A caller's handle on one session. It holds no run state: an idle session is rows in the store."""

import os
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

import trio
from attrs import evolve

from quintet_actors.errors import ConfigError, ModelError, StoreError
from quintet_actors.events import Answer, Ask, CompactApplied, Event, ToolFinished
from quintet_actors.messages import CompactNow
from quintet_actors.ports.files import Undone
from quintet_actors.session.notes import NOT_COMPACTED
from quintet_actors.state.result import Result, StopReason
from quintet_actors.state.transcript import Message, ToolCall

from ..cluster.control import Control
from ..context.skills import load_skills
from ..files import disk
from ..options.prompt import prompt_of
from ..options.run import AskOptions, RecoverOptions, RunOptions
from ..options.session import SessionOptions, SessionSpec, Settings, new_session_id, resolve_session
from ..permissions.guard import Permissions
from ..store import history
from ..store.records import SessionInfo, Ticket
from ..telemetry import atif
from ..util.codec import to_json
from ..util.ids import new_id
from ..util.shapes import shape_of
from ..util.threads import preload
from .driver import Driver, Drivers
from .fork import copy_session
from .launch import NothingToRecover, RunRequest, launch
from .run import Run
from .subscription import Subscription

if TYPE_CHECKING:
    from .changes import Changes


class Session:
    """One conversation. Whatever starts or changes something raises SessionBusy while it has a run, in any process."""

    def __init__(self, drivers: Drivers, session_id: str, spec: SessionSpec) -> None:
        self.id, self._spec = session_id, spec
        self._drivers, self._resources = drivers, drivers.resources

    @property
    def settings(self) -> Settings:
        return self._spec.settings

    @property
    def workspace(self) -> str | None:
        return self._spec.settings.workspace

    @property
    def active_run(self) -> Run | None:
        """Its run in this host, if it has one."""
        driver = self._drivers.held.get(self.id)
        return driver.run if driver else None

    async def info(self) -> SessionInfo:
        """The session as it is listed."""
        return await self._resources.store.info(self.id)

    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> Result:
        """Start a run and wait for its result. Cancelling this interrupts the run."""
        return await _result_of(await self.start(prompt, **options))

    async def start(self, prompt: str, **options: Unpack[RunOptions]) -> Run:
        """Start a run, and return as soon as that is durable. ConfigError comes before any model call."""
        return await self._drive(RunRequest(kind="start", prompt=prompt, options=options))

    async def resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Go on with the last run and wait for its result. Options override the stored ones; limits are totals."""
        return await _result_of(await self.start_resume(prompt, **options))

    async def start_resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """`resume`, without waiting for the result."""
        return await self._drive(RunRequest(kind="resume", prompt=prompt, options=options))

    async def recover(self, *, run_id: str | None = None, **options: Unpack[RecoverOptions]) -> Run | None:
        """Drive the last run only if it was submitted, or if a crash or a closing host cut it off.

        With `run_id`, only if it is that submitted run.
        """
        with suppress(NothingToRecover):
            return await self._drive(RunRequest(kind="recover", run_id=run_id, options=cast(RunOptions, options)))
        return None

    async def submit(self, prompt: str, **options: Unpack[RunOptions]) -> Ticket:
        """Commit a run without driving it. The session is "queued" until some host calls `recover`."""
        return await self._submit(RunRequest(kind="start", prompt=prompt, options=options))

    async def submit_resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Ticket:
        """`submit`, for going on with the last run."""
        return await self._submit(RunRequest(kind="resume", prompt=prompt, options=options))

    async def give_up(self, run_id: str, why: str) -> bool:
        """End a submitted run that nobody drives, with `fatal_error`. False if it has ended already."""
        return await self._drivers.end_submitted(self.id, run_id, StopReason.FATAL_ERROR, why)

    async def interrupt(self) -> bool:
        """Interrupt its run, in whichever process drives it. False if there is none."""
        return await self._drivers.control.send(self.id, Control())

    async def steer(self, text: str) -> bool:
        """`Run.steer`, in whichever process drives its run. False if there is none."""
        return await self._drivers.control.send(self.id, Control(steer=prompt_of(text).text))

    async def answer(self, request_id: str, answer: Answer) -> bool:
        """`Run.answer`, in whichever process drives its run. If none does, the answer is stored for `recover`."""
        return await self._drivers.control.answer(self.id, request_id, answer)

    async def asks(self) -> tuple[Ask, ...]:
        """The asks that wait for an answer, whether or not a process drives its run."""
        return await self._drivers.control.asks(self.id)

    def events(self, after: int = 0, *, follow: bool = False) -> Subscription:
        """Its stored events after that seq, then those of its run in this host. Use `async with`.

        With `follow` it goes on through later runs, in any process, until the host closes or the session is deleted.
        """
        return Subscription(self._drivers.feeds, self.id, after, self.active_run, follow=follow)

    async def history(self, after: int, until: int, *, types: Collection[str] | None = None) -> list[Event]:
        """Its stored events whose seq is above `after` and at most `until`. With `types`, only those."""
        return await history.find_events(self._resources.store, self.id, types, after, until)

    async def messages(self) -> tuple[Message, ...]:
        """Its transcript, as the model would be sent it now: after a compaction, the shortened one."""
        return await self._resources.store.messages(self.id)

    async def last_result(self, *, output: type | None = None) -> Result | None:
        """The result of its last run. None before the first, and while one has not ended.

        A typed answer is plain JSON, unless its type is given.
        """
        result = await history.last_result(self._resources.store, self.id)
        if not (result and output and result.output is not None):
            return result
        return evolve(result, output=await trio.to_thread.run_sync(lambda: shape_of(output).parse(result.output)))

    async def fork(
        self, at: int | None = None, *, id: str | None = None, **options: Unpack[SessionOptions]
    ) -> "Session":
        """A new session in the same workspace, with the transcript up to that seq and these options over its own."""
        given = {name: value for name, value in options.items() if value is not None}
        spec = resolve_session(self.settings, self._spec.given | cast(SessionOptions, given), self._resources.config)
        fork = Session(self._drivers, new_session_id(id), spec)
        await copy_session(self._resources.store, self.id, at, fork.id, self.workspace, spec.stored)
        return fork

    async def export(self, file: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """All that its models were sent and said, as an ATIF trajectory. Images are data URLs.

        With `file` it is also written there, and its images are files in `images/` beside it.
        """
        model = (await self.info()).model
        trajectory = await self._resources.store.read(
            lambda connection: atif.trajectory_of(self.id, model, history.stored_steps(connection, self.id))
        )
        if file is not None:
            await trio.to_thread.run_sync(atif.write_trajectory, trajectory, Path(file))
        return trajectory

    async def paths(self, limit: int = 1000) -> list[str]:
        """Its workspace's files and folders that are not ignored, the shallowest first. Folders end with a slash."""
        if self._spec.root is None:
            return []
        async with self._resources.workspaces.open(self._spec.root) as files:
            found, _ = await files.find("", "*", limit)
        return list(map(disk.display, found))

    async def skills(self) -> dict[str, str]:
        """The names and descriptions of the skills that its runs can load."""
        root, rules = self._spec.root, self._spec.rules(self._resources.config)
        permissions = Permissions(rules, root, sandboxed=False, ask_first=False)
        async with self._resources.workspaces.open(root) if root else nullcontext() as files:
            skills = await load_skills(
                await files.reader() if files else None, permissions.readable, user_files=self._resources.user_files
            )
        return {skill.name: skill.description for skill in skills.all}

    async def diff(self, runs: int | None = 1, *, run_id: str | None = None) -> str:
        """What its last runs that changed something did, so far, as a unified diff. None stands for all runs.

        With `run_id`, what that one run did, with its resumes.
        """
        changes = await self._changes(runs, run_id)
        return await changes.diff() if changes else ""

    async def patch(self, runs: int | None = 1) -> bytes:
        """The diff as `git apply` takes it, with binary and large files, and each file's own bytes."""
        changes = await self._changes(runs)
        return await changes.patch() if changes else b""

    async def undo(self, runs: int | None = 1, *, run_id: str | None = None, dry_run: bool = False) -> Undone:
        """Take back what `diff` shows, and the runs' changes to ignored files. Those changed since are skipped."""
        changes = await self._changes(runs, run_id)
        return await changes.take_back(redo=False, dry_run=dry_run) if changes else Undone((), ())

    async def redo(self, *, dry_run: bool = False) -> Undone:
        """Take back the last undo."""
        changes = await self._changes(1)
        return await changes.take_back(redo=True, dry_run=dry_run) if changes else Undone((), ())

    async def _changes(self, runs: int | None, run_id: str | None = None) -> "Changes | None":
        if runs is not None and (type(runs) is not int or runs < 1):
            raise ConfigError(f"runs must be a whole number from 1 on, or None for all, not {runs!r}.")
        if self._spec.root is None:
            return None
        await preload("quintet.host.changes")
        from .changes import Changes

        return Changes(self._drivers, self.id, self._spec.root, runs, run_id)

    async def compact(self, hint: str = "") -> CompactApplied | None:
        """Summarise the transcript now, keeping what `hint` asks for. None if there was nothing to gain.

        If no summary comes, it raises ModelError and changes nothing.
        """
        task = CompactNow(hint=prompt_of(hint).text if hint.strip() else "")
        return next((each for each in await self._one_off(task, {}) if isinstance(each, CompactApplied)), None)

    async def call_tool(self, name: str, arguments: Mapping[str, Any], **options: Unpack[AskOptions]) -> ToolFinished:
        """Make one call yourself, under the session's permissions and sandbox. The model sees it and its result."""
        call = ToolCall(id=f"call_{new_id()}", name=name, arguments=to_json(arguments).decode())
        results = [each for each in await self._one_off(call, options) if isinstance(each, ToolFinished)]
        interrupted = ToolFinished(call_id=call.id, tool=name, output="Interrupted before it started.", error=True)
        return next((result for result in results if result.call_id == call.id), interrupted)

    async def _one_off(self, task: ToolCall | CompactNow, options: AskOptions) -> list[Any]:
        run = await self._drive(RunRequest(kind="one_off", task=task, options=cast(RunOptions, options)))
        if error := (await _result_of(run)).error:
            raise (ModelError if error.startswith(NOT_COMPACTED) else StoreError)(error)
        async with run.events() as events:
            return [event.payload async for event in events]

    async def _drive(self, request: RunRequest) -> Run:
        return await launch(self._drivers, self.id, self._spec, request, Driver.drive)

    async def _submit(self, request: RunRequest) -> Ticket:
        return await launch(self._drivers, self.id, self._spec, request, Driver.submit)


async def _result_of(run: Run) -> Result:
    """Wait for the run, and interrupt it if the wait is cancelled."""
    try:
        return await run.result()
    except BaseException:
        with trio.CancelScope(shield=True):
            await run.interrupt()
            await run.result()
        raise
