"""The AcceptanceActor runs the verifiers, then reports through the gate. It never asks a model or reads the prompt."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import trio
from attrs import evolve

from ..errors import WorkspaceError
from ..messages import Begin, Done, Envelope, Settle, Settled, Start, Verified, Verify
from ..ports import Ports
from ..ports.commands import job_addresses
from ..ports.files import Files
from ..session_link import SessionLink
from ..state.checks import Status
from ..text import listed
from .answer import with_answer_checks
from .assessment import Assessment, assess
from .freshness import changes_of, take_snapshot
from .landing import Landing
from .trials import TrialRunner
from .verification import Verification

_UNFINISHED = "The checks did not pass before this run either, and it changed nothing."


class AcceptanceActor:
    name = "acceptance"

    def __init__(self, start: Start, ports: Ports, link: SessionLink) -> None:
        self._start, self._contract, self._ports, self._link = start, start.checkpoint.terms.contract, ports, link
        self._task = start.checkpoint.work
        self._verification: Verification | None = None

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[Begin | Verify | Settle]]) -> None:
        environment, examiner = self._ports.environment, self._ports.examiner
        if environment is None or examiner is None or self._start.parent_run_id:
            await self._link.serve(inbox, self._handle)
            return
        async with trio.open_nursery() as nursery:  # for the runs on the starting files
            runner = TrialRunner(environment, examiner, self._ports.secrets, nursery)
            self._verification = Verification(self._contract, self._ports, environment, examiner, self._link, runner)
            await self._link.serve(inbox, self._handle)
            nursery.cancel_scope.cancel()

    async def _handle(self, request: Begin | Verify | Settle, scope: trio.CancelScope) -> Done:
        self._task = request.work
        if self._verification:
            self._verification.task = request.work
        if isinstance(request, Begin):
            with scope, suppress(WorkspaceError):  # a claim meets the same trouble, and reports it
                if self._verification:
                    await self._verification.begin()
            return request.done(None)
        verified: Verified | None = None
        changed: tuple[str, ...] = ()
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            if environment := self._ports.environment:
                await environment.commands.end_jobs()
            if isinstance(request, Verify):
                found = await self._landed(request, await self._verify(request))
                verified = Verified(work=found.task, report=found.report(), tests=found.tests)
            elif environment:
                changed = await self._changed_files(environment.files)
                for job in environment.commands.jobs:
                    await self._link.notify(f"Job {job.id}, `{job.line[:80]}`, goes on{job_addresses(job)}.")
        if isinstance(request, Settle):
            return request.done(Settled(work=self._task, changed_files=changed))
        verified = verified or Verified(work=self._task, report=None)
        return request.done(evolve(verified, work=self._verification.task) if self._verification else verified)

    async def _verify(self, claim: Verify) -> Assessment:
        found = await self._verify_work(claim)
        return await with_answer_checks(found, self._start.checkpoint.terms.answer, self._ports, claim)

    async def _verify_work(self, claim: Verify) -> Assessment:
        if (verification := self._verification) is None:
            return await assess(self._ports.environment, self._contract, self._task, claim.answer, own_only=True)
        conversation = self._contract.conversation
        question = claim.plain and (conversation or not self._start.messages)
        found = await verification.assess(claim.answer, question=question)
        if claim.blocked:
            return found
        if found.status() in (Status.PASS, Status.SKIPPED):
            found = await verification.verify(claim, found)
        if found.status() is Status.PASS:
            await verification.accept(found)
        elif conversation and not found.facts.changes:
            found = await verification.assess(claim.answer, question=True)
            if found.status() is Status.PASS:
                await self._link.notify(_UNFINISHED)
        return found

    async def _landed(self, claim: Verify, found: Assessment) -> Assessment:
        """Land accepted work from a private copy, and add how that went as a last check."""
        environment, verification = self._ports.environment, self._verification
        if not (environment and environment.origin and verification):
            return found
        if claim.blocked or found.status() is not Status.PASS:
            return found
        landing = Landing(environment.origin, environment.files, self._start.checkpoint.terms, verification)
        return await landing.run(found, partial(self._verify, claim), self._link.notify)

    async def _changed_files(self, files: Files) -> tuple[str, ...]:
        """The files that the run changed, and the ignored files that it removed. The user is told of the latter."""
        lost: Mapping[str, bool] = {}
        try:
            self._task = task = await take_snapshot(files, self._task, acting=False)
            if task.baseline and not self._start.parent_run_id:
                lost = await files.end_run(task.baseline, [path for path, by in task.leavings.items() if by.by_caller])
        except WorkspaceError as error:
            await self._link.notify(f"The last snapshot failed, so the list of changed files may be short: {error}")
        for kept, outlook in (True, "Undo brings them back"), (False, "Undo cannot bring them back"):
            if paths := [path for path in lost if lost[path] is kept]:
                await self._link.notify(f"The run removed or replaced ignored files: {listed(paths)}. {outlook}.")
        with suppress(WorkspaceError):
            return tuple(sorted({*lost, *(change.path for change in await changes_of(files, self._task))}))
        return ()
