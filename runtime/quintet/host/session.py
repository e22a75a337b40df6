"""A caller's handle on one session. It holds no run state: an idle session is rows in the store."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack, cast

import trio
from attrs import evolve

from quintet_actors.acceptance.freshness import changes_of
from quintet_actors.errors import ConfigError, StoreError
from quintet_actors.events import Answer, Ask, CompactApplied, ToolFinished
from quintet_actors.messages import CompactNow, Start
from quintet_actors.ports import Step
from quintet_actors.session.notes import note
from quintet_actors.state.checkpoint import Contract, RunSpec
from quintet_actors.state.result import Result, StopReason
from quintet_actors.state.transcript import ToolCall, User, open_calls

from ..cluster import queued_runs
from ..cluster.control import Control
from ..files.snapshots.undone import Undone
from ..options.check_guards import fitted
from ..options.config import ProjectConfig, load_project
from ..options.run import AskOptions, RunOptions, new_terms, revised
from ..options.session import SessionSpec, Settings, find_workspace, refuse_unknown
from ..store.records import RUNNING, SUSPENDED, Lease, Saved, SessionInfo, Ticket
from ..util.codec import to_json
from ..util.variables import child_environment
from . import completions, starting
from .build_run import open_model
from .driver import Driver
from .run import Run
from .subscription import Subscription

if TYPE_CHECKING:
    from .host import Host

TITLE_CHARS = 120


class Session:
    """Whatever starts or changes something raises SessionBusy while the session has a run, in any process."""

    def __init__(self, host: "Host", session_id: str, kit: SessionSpec) -> None:
        self.id, self._host, self._kit = session_id, host, kit

    @property
    def settings(self) -> Settings:
        return self._kit.settings

    @property
    def workspace(self) -> str | None:
        return self._kit.settings.workspace

    @property
    def active_run(self) -> Run | None:
        """Its run in this host, if it has one."""
        driver = self._host.drivers.get(self.id)
        return driver.journal.run if driver and driver.journal else None

    async def info(self) -> SessionInfo:
        return await self._host.store.info(self.id)

    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> Result:
        """Start a run and wait for its result. Cancelling this interrupts the run."""
        return await _see_through(await self.start(prompt, **options))

    async def start(self, prompt: str, **options: Unpack[RunOptions]) -> Run:
        """Start a run, and return as soon as that is durable. ConfigError comes before any model call."""
        refuse_unknown(options, RunOptions)
        task = starting.prompt_of(prompt, options.get("images", ()))
        async with Driver.holding(self._host, self.id) as driver:
            terms, notices = await self._new_terms(options)
            model = await open_model(self._host, self._kit)
            lease, saved = await driver.acquire(self._kit, _title(task.text))
            return await driver.launch(self._kit, model, starting.new_run(lease, saved, terms, task, notices), options)

    async def resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Result:
        """Go on with the last run and wait for its result. Options override its terms; limits are totals."""
        return await _see_through(await self.start_resume(prompt, **options))

    async def start_resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """`resume`, without waiting for the result."""
        refuse_unknown(options, RunOptions)
        words = None if prompt is None else starting.prompt_of(prompt, options.get("images", ()))
        async with Driver.holding(self._host, self.id) as driver:
            start = await self._resumed(*await driver.acquire(self._kit, submitted=True), words, options)
            return await driver.launch(self._kit, await open_model(self._host, self._kit), start, options)

    async def recover(self, *, run_id: str | None = None, **options: Unpack[AskOptions]) -> Run | None:
        """Drive the last run only if it was submitted, or if a crash or a closing host cut it off.

        With `run_id`, only if it is that submitted run.
        """
        async with Driver.holding(self._host, self.id) as driver:
            lease, saved = await driver.acquire(self._kit, submitted=True)
            if lease.status not in (RUNNING, SUSPENDED) or run_id not in (None, lease.ticket and lease.ticket.run_id):
                return None
            start = await self._resumed(lease, saved, None, cast(RunOptions, options))
            return await driver.launch(self._kit, await open_model(self._host, self._kit), start, options)

    async def submit(self, prompt: str, **options: Unpack[RunOptions]) -> Ticket:
        """Commit a run without driving it. The session is "queued" until some host calls `recover`."""
        refuse_unknown(options, RunOptions)
        task = starting.prompt_of(prompt, options.get("images", ()))
        async with Driver.holding(self._host, self.id) as driver:
            terms, notices = await self._new_terms(options)
            lease, saved = await driver.acquire(self._kit, _title(task.text))
            start = starting.new_run(lease, saved, terms, task, notices)
            return await queued_runs.submit(self._host, lease, start, options, self._kit.root)

    async def submit_resume(self, prompt: str | None = None, **options: Unpack[RunOptions]) -> Ticket:
        """`submit`, for going on with the last run."""
        refuse_unknown(options, RunOptions)
        words = None if prompt is None else starting.prompt_of(prompt, options.get("images", ()))
        async with Driver.holding(self._host, self.id) as driver:
            lease, saved = await driver.acquire(self._kit)
            start = await self._resumed(lease, saved, words, options)
            return await queued_runs.submit(self._host, lease, start, options, self._kit.root)

    async def give_up(self, run_id: str, why: str) -> bool:
        """End a submitted run that nobody drives, with `fatal_error`. False if it has ended already."""
        return await queued_runs.end(self._host, self.id, run_id, StopReason.FATAL_ERROR, why)

    async def _resumed(self, lease: Lease, saved: Saved, words: User | None, options: RunOptions) -> Start:
        host = self._host
        if lease.ticket:
            await queued_runs.check(host, lease.ticket, saved)
        if last := saved.checkpoint:
            # The workspace's config was read at the start. Only a new verification profile needs it again.
            terms = revised(last.terms, options, host.config, await self._project(read=bool(options.get("verify"))))
            start = await starting.resumed_run(host.store, lease, saved, last, terms, words)
        else:
            terms, _ = await self._new_terms(options)
            start = starting.run_on_old_transcript(lease, saved, terms, words)
        return queued_runs.as_submitted(start, lease.ticket)

    async def interrupt(self) -> bool:
        """Interrupt its run, in whichever process drives it. False if there is none."""
        return await self._host.remote.send(self.id, Control())

    async def steer(self, text: str) -> bool:
        """`Run.steer`, in whichever process drives its run. False if there is none."""
        return await self._host.remote.send(self.id, Control(steer=starting.prompt_of(text).text))

    async def answer(self, request_id: str, answer: Answer) -> bool:
        """`Run.answer`, in whichever process drives its run. False if the ask is not open."""
        return await self._host.remote.send(self.id, Control.answering(request_id, answer))

    async def asks(self) -> tuple[Ask, ...]:
        """The asks that wait for an answer, in whichever process drives its run."""
        return await self._host.remote.asks(self.id)

    def events(self, after: int = 0, *, follow: bool = False) -> Subscription:
        """Its stored events after that seq, then those of its run in this host. Use `async with`.

        With `follow` it goes on through later runs, in any process, until the host closes or the session is deleted.
        """
        return Subscription(self._host.feeds, self.id, after, self.active_run, follow=follow)

    async def paths(self, limit: int = 1000) -> list[str]:
        """Its workspace's files and folders that are not ignored, the shallowest first. Folders end with a slash."""
        return await completions.paths(self._host, self._kit, limit)

    async def skills(self) -> dict[str, str]:
        """The names and descriptions of the skills that its runs can load."""
        return await completions.skills(self._host, self._kit)

    async def diff(self) -> str:
        """What its last run changed, so far, as a unified diff."""
        return (await self.patch()).decode(errors="replace")

    async def patch(self) -> bytes:
        """The diff with the files' own bytes, so that `git apply` takes it whatever their encoding."""
        checkpoint = await self._host.store.checkpoint(self.id)
        if not (checkpoint and checkpoint.work.baseline and checkpoint.work.snapshot and self._kit.root):
            return b""
        async with self._host.workspaces.open(self._kit.root, checkpoint.terms.contract.protect) as folder:
            paths = {change.path for change in await changes_of(folder, checkpoint.work)}
            return await folder.patch(checkpoint.work.baseline, checkpoint.work.snapshot, paths)

    async def undo(self) -> Undone:
        """Take back its last run, in the files that are still as the run left them. The rest are listed as skipped."""
        async with Driver.holding(self._host, self.id) as driver:
            lease, saved = await driver.acquire()
            last = saved.checkpoint
            if not (last and last.work.baseline and last.work.snapshot and self._kit.root):
                return Undone(restored=(), skipped=())
            async with self._host.workspaces.open(self._kit.root, last.terms.contract.protect) as folder:
                undone = await folder.undo(last.work.baseline, last.work.snapshot)
            if undone.restored and not open_calls(saved.messages):
                told = (note(f"The user undid your last run's changes to {len(undone.restored)} file(s)."),)
                step = Step(events=(), messages=told, restart=False, checkpoint=None, status=None, last=True)
                await self._host.store.commit(lease, step)
            return undone

    async def compact(self) -> CompactApplied | None:
        """Summarise the transcript now. None if there was nothing to gain."""
        return next((each for each in await self._one_off(CompactNow(), {}) if isinstance(each, CompactApplied)), None)

    async def call_tool(self, name: str, arguments: Mapping[str, Any], **options: Unpack[AskOptions]) -> ToolFinished:
        """Make one call yourself, under the session's permissions and sandbox. The model sees it and its result."""
        call = ToolCall(id=f"call_{starting.new_id()}", name=name, arguments=to_json(arguments).decode())
        results = [each for each in await self._one_off(call, options) if isinstance(each, ToolFinished)]
        interrupted = ToolFinished(call_id=call.id, tool=name, output="Interrupted before it started.", error=True)
        return next((result for result in results if result.call_id == call.id), interrupted)

    async def _one_off(self, task: ToolCall | CompactNow, options: AskOptions) -> list[Any]:
        async with Driver.holding(self._host, self.id) as driver:
            usual = new_terms({}, self._host.config, await self._project())
            terms: RunSpec = evolve(usual, contract=Contract(), policy=evolve(usual.policy, plan_first=False))
            model = await open_model(self._host, self._kit)
            lease, saved = await driver.acquire(self._kit)
            run = await driver.launch(self._kit, model, starting.one_off(lease, saved, terms, task), options)
        if error := (await _see_through(run)).error:
            raise StoreError(error)
        async with run.events() as events:
            return [event.payload async for event in events]

    async def _new_terms(self, options: RunOptions) -> tuple[RunSpec, tuple[str, ...]]:
        """The terms of a new run, and what its user should know of them."""
        kit, terms = self._kit, new_terms(options, self._host.config, await self._project())
        if not (kit.root and (terms.contract.verifiers or terms.contract.protect)):
            return terms, ()
        env = child_environment({**kit.env, **kit.sandbox.env}, ())
        contract, notices = await trio.to_thread.run_sync(fitted, terms.contract, kit.root, env)
        return evolve(terms, contract=contract), notices

    async def _project(self, *, read: bool = True) -> ProjectConfig | None:
        if (root := self._kit.root) is None:
            return None

        def load() -> ProjectConfig:
            if find_workspace(root) != str(root):
                raise ConfigError(f"The workspace {root} now leads somewhere else. Start a new session there.")
            return load_project(root) if read else ProjectConfig()

        return await trio.to_thread.run_sync(load)


async def _see_through(run: Run) -> Result:
    try:
        return await run.result()
    except BaseException:
        with trio.CancelScope(shield=True):
            await run.interrupt()
            await run.result()
        raise


def _title(prompt: str) -> str:
    return " ".join(prompt[: 10 * TITLE_CHARS].replace("\0", "").split())[:TITLE_CHARS]
