"""One batch of calls. Each passes validation, then permission, then runs; each gets one result, in call order."""

import logging
from contextlib import nullcontext
from itertools import groupby
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from ..acceptance.contract import owner
from ..acceptance.freshness import begin, look, record
from ..errors import QuintetError, ToolError, WorkspaceError, describe
from ..events import ToolFinished, ToolStarted
from ..messages import BeginWriting, CallFinished, CallsRan, CommitIntent, Emit, RunCalls
from ..ports.environment import Files
from ..ports.tool import MAY_WRITE, Access, Effect, OnDeny, ToolOutput, Verdict
from ..state.evidence import Evidence, EvidenceKind
from ..state.result import StopReason
from ..state.transcript import ToolResult, User
from ..text import clip, redacted, well_formed
from .call import CUT_SHORT, NOT_RUN, PendingCall, left_open, refusal
from .context import ToolContext
from .evidence import BOOKKEEPING, fingerprint, gist, settled_todos
from .permission import remembering, seek_permission

if TYPE_CHECKING:
    from .actor import ToolActor

MAX_PARALLEL_READS = 16
log = logging.getLogger("quintet")


class Batch:
    def __init__(self, actor: "ToolActor", request: RunCalls) -> None:
        self.actor, self.request, self.work = actor, request, request.work
        self._ports, self._post = actor.ports, actor.link.post
        self._jobs = [PendingCall(call, actor.tools, ToolContext(self, call.id, call.name)) for call in request.calls]
        self._evidence: list[Evidence] = []
        self._pairs: list[str] = []  # a fingerprint of each reported call with its result
        self._stop: tuple[StopReason, str] | None = None
        self._halted = False

    async def run(self, scope: trio.CancelScope) -> CallsRan:
        jobs = self._jobs
        self._hold_back()
        with scope:
            if self.request.planning and not self._unplanned() and any(job.effect in MAY_WRITE for job in jobs):
                await self._post(BeginWriting())
            for group in self._groups():
                await trio.lowlevel.checkpoint_if_cancelled()
                if self._halted:
                    break
                await (self._attempt(group[0]) if len(group) == 1 else self._side_by_side(group))
                for job in group:
                    await self._report(job)
        for job in jobs[len(self._pairs) :]:
            await self._report(job)
        if self.work.todos is not self.request.work.todos:
            self._evidence += settled_todos(self.request.work.todos, self.work.todos)
        waited = all(job.output and job.output.waited for job in jobs)
        jobs.clear()  # they point back at the batch, and would wait for the garbage collector
        signature = self._pairs[0] if len(self._pairs) == 1 else fingerprint(*self._pairs)
        return CallsRan(evidence=tuple(self._evidence), signature=signature, waited=waited, stop=self._stop)

    def _hold_back(self) -> None:
        """Answer at once the calls that a crash or the budget keeps from running."""
        if self.request.recovering:
            for index, job in enumerate(self._jobs):
                if job.effect in MAY_WRITE or (index == 0 and job.call.name not in self.actor.tools):
                    job.skip(left_open(index))
                    job.counted = not index
        if (limit := self.actor.terms.budget.max_tool_calls) is not None:
            for job in [job for job in self._jobs if job.counted][max(limit - self.request.usage.tool_calls, 0) :]:
                job.skip("Not run: the limit on tool calls is reached.")
                self._stop = StopReason.BUDGET_TOOL_CALLS, f"All {limit} tool calls are used. Raise --max-tool-calls."

    def _groups(self) -> list[list[PendingCall]]:
        """Neighbouring reads go together, and every other call goes alone."""
        if len(self._jobs) == 1:
            return [self._jobs]
        return [list(group) for _, group in groupby(self._jobs, lambda job: job.effect is Effect.READ or job)]

    async def _side_by_side(self, jobs: list[PendingCall]) -> None:
        waiting = iter(jobs)

        async def work_through() -> None:
            for job in waiting:
                await self._attempt(job)

        async with trio.open_nursery() as nursery:
            for _ in jobs[:MAX_PARALLEL_READS]:
                nursery.start_soon(work_through)

    async def _attempt(self, job: PendingCall) -> None:
        if job.output:
            return
        name, writes = job.call.name, job.effect in MAY_WRITE
        try:
            if name in self.work.degraded:
                raise ToolError(f"{name} was denied earlier, and is off for the rest of this run. Go on without it.")
            if writes and (missing := self._unplanned()):
                raise ToolError(missing)
            access = job.tool.access(job.arguments)
            await self.permit(job.context, access, job.effect, job)
            target = well_formed(access.target) if access.kind != "tool" else ""
            started = ToolStarted(call_id=job.call.id, tool=name, arguments=job.call.arguments, target=target)
            if writes:
                await self._write(job, access, started)
            else:
                await self._post(Emit(started))
                await self._execute(job)
            if access.kind in ("read", "write"):
                job.context.notes += await self._ports.context.touched(access, self.actor.kept)
        except QuintetError as error:
            job.output = job.output or refusal(str(error))

    def _unplanned(self) -> str | None:
        """Why nothing may be written yet, if so."""
        terms, plan = self.actor.terms, self.work.plan
        if terms.approve_plan and not (plan and plan.approved):
            return "Nothing may be written or run until the user approves a plan. Call plan first."
        if terms.policy.plan_first and not plan:
            return "A plan must come before any call that may write. Call plan first."
        return None

    async def permit(
        self, context: ToolContext, access: Access, effect: Effect, job: PendingCall | None = None
    ) -> None:
        ruling = await self._ports.guard.judge(context.tool, access, effect, self.work.grants)
        if ruling.verdict is Verdict.ALLOW:
            return
        diff = ""
        if job and job.tool.preview and ruling.verdict is Verdict.ASK and self._ports.attended:
            diff = redacted(await job.tool.preview(job.arguments, context), self._ports.secrets)  # whole, to be judged
        link = self.actor.link
        consent = await seek_permission(link, self._ports, ruling, context.tool, access, context.call_id, diff)
        if not isinstance(consent, str):
            self.work = remembering(self.work, ruling, consent)
            return
        if ruling.on_deny is OnDeny.DEGRADE:
            self.work = evolve(self.work, degraded=(*self.work.degraded, context.tool))
        elif ruling.on_deny is OnDeny.STOP:
            self.halt(consent)
        raise ToolError(consent)

    def halt(self, denial: str) -> None:
        """Run no further call, and have the run stop."""
        self._stop, self._halted = self._stop or (StopReason.PERMISSION_DENIED, denial), True

    async def _write(self, job: PendingCall, access: Access, started: ToolStarted) -> None:
        """Run a call that may write: under the lock, after its intent is committed, and between snapshots."""
        files, commands, contract = self._ports.files, self._ports.commands, self.actor.terms.contract
        alone = not (commands and commands.has_jobs)  # asked first, since a job may end after the next snapshot
        if files:
            self.work = await begin(files, self.work, self.actor.link.notify)
            command = commands.parse(access.target) if commands and access.kind == "shell" else None
            if command and owner(contract, self.work, command):
                try:
                    self.work = await look(files, self.work)
                except WorkspaceError:
                    alone = False  # what the next snapshot shows may be an earlier call's doing
        self.work = evolve(self.work, writes=self.work.writes + 1)
        await self.actor.link.commit(lambda done: CommitIntent(payload=started, work=self.work, committed=done))
        output = await self._execute(job)
        if job.effect is Effect.OUTSIDE and not output.error:
            self._note(EvidenceKind.WRITE_APPLIED, fingerprint(job.call.name, repr(job.arguments)))
        if files:
            await self._observe(files, output, alone)

    async def _observe(self, files: Files, output: ToolOutput, alone: bool) -> None:
        contract, before = self.actor.terms.contract, self.work.snapshot
        if output.ran:
            command, ended = output.ran
            # Should the snapshot fail or be cancelled, an older pass must not stand for this run of the command.
            self.work = evolve(self.work, facts=tuple(f for f in self.work.facts if f.command != command))
            ended = evolve(ended, output=redacted(ended.output, self._ports.secrets))
            self.work = await record(files, contract, self.work, command, ended, alone=alone)
            if ended.status == 0 and owner(contract, self.work, command):
                self._note(EvidenceKind.VERIFY_PASSED, fingerprint(str(command), self.work.snapshot or ""))
        else:
            self.work = await look(files, self.work)
        if (now := self.work.snapshot) and now not in (before, self.work.baseline):
            self._note(EvidenceKind.WRITE_APPLIED, now)

    async def _execute(self, job: PendingCall) -> ToolOutput:
        job.started, timeout = True, job.tool.timeout
        try:
            with nullcontext() if timeout is None else trio.move_on_after(timeout):
                job.output = await job.tool.run(job.arguments, job.context)
        except (Exception, SystemExit) as error:
            if not isinstance(error, QuintetError):
                log.warning("The tool %s raised %s", job.call.name, type(error).__name__)
            job.output = refusal(describe(error))
        job.output = job.output or refusal(f"Timed out after {timeout:g} seconds. It may have done part of its work.")
        return job.output

    async def _report(self, job: PendingCall) -> None:
        output, call, context = job.output or refusal(CUT_SHORT if job.started else NOT_RUN), job.call, job.context
        text, diff = self._shown(output.text), output.diff and self._shown(output.diff)
        images = [image.data for image in output.images]
        self._pairs.append(pair := fingerprint(call.name, repr(job.arguments), gist(output.text), *images))
        if call.name not in BOOKKEEPING:
            self._note(EvidenceKind.NEW_INFO, pair)
        await self._post(
            CallFinished(
                result=ToolResult(call_id=call.id, text=text, error=output.error, images=output.images),
                payload=ToolFinished(call_id=call.id, tool=call.name, output=text, error=output.error, diff=diff),
                events=context.events,
                notes=context.notes and self._unseen(context.notes),
                work=self.work,
                counted=job.counted and (job.started or job.output is not None),
            )
        )

    def _unseen(self, notes: list[User]) -> list[User]:
        """Two calls of one batch may bring the same note."""
        new = [note for note in notes if note.keep not in self.actor.kept]
        self.actor.kept.update(note.keep for note in new if note.keep)
        return [evolve(note, text=redacted(note.text, self._ports.secrets)) for note in new]

    def _shown(self, text: str) -> str:
        return clip(redacted(text, self._ports.secrets), self.actor.terms.policy.max_output_chars)

    def _note(self, kind: EvidenceKind, key: str) -> None:
        self._evidence.append(Evidence(kind=kind, key=key))
