"""The AcceptanceActor runs the verifiers, then reports through the gate. It never asks a model or reads the prompt."""

from collections.abc import Mapping
from contextlib import suppress

import trio
from attrs import evolve

from ..consent import remembering, seek_permission
from ..errors import WorkspaceError
from ..events import CheckStarted
from ..messages import Done, Emit, Envelope, Settle, Settled, Start, Verified, Verify
from ..ports import Ports
from ..ports.environment import Commands, Files, job_addresses
from ..ports.tool import Access, Effect
from ..session_link import SessionLink
from ..state.checkpoint import Verifier
from ..state.checks import CheckResult, Command, ErrorClass, Status
from ..state.facts import Exit
from ..text import redacted
from .assessment import Assessment, assess
from .freshness import DETAIL_CHARS, begin_acting, changed_since, changes_of, record_command, take_snapshot
from .gate import judge, worst
from .kinds.base import listed

# A formatter among the checks changes files the first time only.
ATTEMPTS = 2
UNSTABLE = "Files kept changing while the checks ran: {}. If a check writes them, name them in .gitignore."


class AcceptanceActor:
    name = "acceptance"

    def __init__(self, start: Start, ports: Ports, link: SessionLink) -> None:
        self._contract, self._ports, self._link = start.checkpoint.terms.contract, ports, link
        self._task, self._is_subagent = start.checkpoint.work, start.parent_run_id is not None
        self._approved: set[Command] = set()
        self._unsandboxed = ports.environment is None or ports.environment.sandbox == "none"

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[Verify | Settle]]) -> None:
        await self._link.serve(inbox, self._handle)

    async def _handle(self, request: Verify | Settle, scope: trio.CancelScope) -> Done:
        self._task, report = request.work, None
        changed: tuple[str, ...] = ()
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            if environment := self._ports.environment:
                await environment.commands.end_jobs()
            if isinstance(request, Verify):
                report = await self._verify(request)
            elif environment:
                changed = await self._changed_files(environment.files)
                for job in environment.commands.jobs:
                    await self._link.notify(f"Job {job.id}, `{job.line[:80]}`, goes on{job_addresses(job)}.")
        if isinstance(request, Verify):
            return request.done(Verified(work=self._task, report=report))
        return request.done(Settled(work=self._task, changed_files=changed))

    async def _verify(self, claim: Verify) -> tuple[CheckResult, ...]:
        found = await self._assess(claim)
        if claim.blocked or (environment := self._ports.environment) is None:
            return found.report({})
        try:
            return await self._until_stable(environment.files, environment.commands, claim, found)
        except WorkspaceError as error:
            return judge(found.checks, evolve(found.facts, snapshot_error=str(error)))

    async def _until_stable(
        self, files: Files, commands: Commands, claim: Verify, found: Assessment
    ) -> tuple[CheckResult, ...]:
        for _ in range(ATTEMPTS):
            if worst(report := found.report({})) is not Status.SKIPPED:
                return report  # a cheap check did not pass, or there is no command to run
            began = self._task.snapshot
            verified = await self._run_verifiers(files, commands, found)
            found = await self._assess(claim)
            stale = [command for command in verified if command not in found.facts.fresh]
            if not stale or any(ended.error for ended in verified.values()):
                return found.report(verified)
        why = UNSTABLE.format(listed(await changed_since(files, self._task, began)))
        unstable = Exit(status=None, error=ErrorClass.WORKSPACE_UNSTABLE, output=why)
        return found.report(verified | dict.fromkeys(stale, unstable))

    async def _assess(self, claim: Verify) -> Assessment:
        found = await assess(self._ports.environment, self._contract, self._task, claim.answer)
        self._task = found.task
        return found

    async def _run_verifiers(self, files: Files, commands: Commands, found: Assessment) -> dict[Command, Exit]:
        """In order, and no further than the first that does not pass."""
        verified: dict[Command, Exit] = {}
        reusable = found.reusable
        for verifier in (check.verifier for check in found.checks if check.verifier):
            command = verifier.check.command
            if command not in reusable:
                reusable = {}  # it may write ignored files, such as the build that a later pass was made on
            verified[command] = ended = reusable.get(command) or await self._run(files, commands, verifier)
            if ended.status != 0:
                break
        return verified

    async def _run(self, files: Files, commands: Commands, verifier: Verifier) -> Exit:
        command = verifier.check.command
        if verifier.untrusted and self._unsandboxed and (refusal := await self._refusal(command)):
            return Exit(status=None, error=ErrorClass.REFUSED, output=refusal)
        self._task = await begin_acting(files, self._task, self._link.notify)
        await self._link.post(Emit(CheckStarted(target=str(command))))
        ended = await commands.verify(verifier.check)
        ended = evolve(ended, output=redacted(ended.output, self._ports.secrets)[-DETAIL_CHARS:])
        self._task = await record_command(files, self._contract, self._task, command, ended, alone=True)
        return ended

    async def _refusal(self, command: Command) -> str | None:
        """Without a sandbox, a command that the workspace itself named is asked about, once in a run."""
        if command in self._approved:
            return None
        access = Access("shell", str(command))
        ruling = await self._ports.guard.judge("shell", access, Effect.FILES, self._task.grants)
        consent = await seek_permission(self._link, self._ports, ruling, "check", access)
        if isinstance(consent, str):
            return consent
        self._task = remembering(self._task, ruling, consent)
        self._approved.add(command)
        return None

    async def _changed_files(self, files: Files) -> tuple[str, ...]:
        """They include the ignored files that are lost."""
        lost: Mapping[str, bool] = {}
        try:
            self._task = task = await take_snapshot(files, self._task, acting=False)
            if task.baseline and not self._is_subagent:
                lost = await files.end_run(task.baseline, [path for path, by in task.leavings.items() if by.by_caller])
        except WorkspaceError as error:
            await self._link.notify(f"The last snapshot failed, so the list of changed files may be short: {error}")
        for kept, outlook in (True, "Undo brings them back"), (False, "Undo cannot bring them back"):
            if paths := [path for path in lost if lost[path] is kept]:
                await self._link.notify(f"The run removed ignored files: {listed(paths)}. {outlook}.")
        with suppress(WorkspaceError):
            return tuple(sorted({*lost, *(change.path for change in await changes_of(files, self._task))}))
        return ()
