"""One batch of calls. Each passes validation, then permission, then runs; each gets one result, in call order."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import groupby

import trio
from attrs import evolve

from ..acceptance.contract import owner, revise
from ..acceptance.freshness import begin_acting, record_command, take_snapshot
from ..acceptance.protection import warning_of_protected
from ..consent import remembering, seek_permission
from ..errors import QuintetError, ToolError, WorkspaceError, describe
from ..events import Answer, Ask, ToolFinished, ToolOutputDelta, ToolStarted
from ..messages import BeginWriting, CallFinished, CallsRan, CommitIntent, Emit, RunCalls, Running, Start, Stream
from ..ports import Ports
from ..ports.files import Files
from ..ports.shared_budget import take_tool_calls
from ..ports.tool import MAY_WRITE, Access, Effect, OnDeny, RunInfo, Subagent, ToolContext, ToolOutput, Verdict
from ..session_link import SessionLink
from ..state.checkpoint import TaskState
from ..state.evidence import Evidence, EvidenceKind
from ..state.result import Result, StopReason
from ..state.transcript import ToolResult, User
from ..text import clip, fingerprint, redacted, well_formed
from .call import CUT_SHORT, FINISH, NOT_RUN, PendingCall, left_open, refusal
from .child_run import RunActors, budget_share, child_resumed, child_start, run_child
from .evidence import BOOKKEEPING, gist, settled_todos
from .hooks import HookChain

MAX_PARALLEL_READS = 16
MAX_SEEN = 200  # files, which are saved with every commit
log = logging.getLogger("quintet")


class Batch:
    """The calls of one reply. It is their `CallOwner`, and adds the keys of their notes to `kept`."""

    def __init__(
        self, request: RunCalls, start: Start, ports: Ports, link: SessionLink, kept: set[str], run_actors: RunActors
    ) -> None:
        self.request, self.work, self.kept = request, request.work, kept
        self._start, self._spec, self._ports, self._link = start, start.checkpoint.terms, ports, link
        self._post, self._run_actors = link.post, run_actors
        self._tools = {tool.spec.name: tool for tool in request.opening.tools}
        run = RunInfo(
            session_id=start.session_id,
            run_id=start.checkpoint.run_id,
            spec=self._spec,
            environment=ports.environment,
            guard=ports.guard,
            new_id=ports.new_id,
            user_context=ports.user_context,
        )
        self._calls = [PendingCall(c, self._tools, ToolContext(run, self, c.id, c.name)) for c in request.calls]
        self._evidence: list[Evidence] = []
        self._pairs: list[str] = []  # a fingerprint of each reported call with its result
        self._stop: tuple[StopReason, str] | None = None
        self._halted = False
        self._writing: PendingCall | None = None  # the call whose intent is committed, until it ends

    async def run(self, scope: trio.CancelScope) -> CallsRan:
        calls = self._calls
        self._hold_back()
        with scope:
            if self.request.planning and not self._unplanned() and any(call.effect in MAY_WRITE for call in calls):
                await self._post(BeginWriting())
            for group in self._groups():
                await trio.lowlevel.checkpoint_if_cancelled()
                if self._halted:
                    break
                await (self._attempt(group[0]) if len(group) == 1 else self._side_by_side(group))
                for call in group:
                    await self._report(call)
        for call in calls[len(self._pairs) :]:
            await self._report(call)
        if self.work.todos is not self.request.work.todos:
            self._evidence += settled_todos(self.request.work.todos, self.work.todos)
        waited = all(call.output and call.output.waited for call in calls) and all(
            each.kind is EvidenceKind.NEW_INFO for each in self._evidence
        )
        calls.clear()  # they point back at the batch, and would wait for the garbage collector
        signature = self._pairs[0] if len(self._pairs) == 1 else fingerprint(*self._pairs)
        return CallsRan(evidence=tuple(self._evidence), signature=signature, waited=waited, stop=self._stop)

    def _hold_back(self) -> None:
        """Answer at once the calls that a crash or the budget keeps from running."""
        if self.request.recovering:
            for index, call in enumerate(self._calls):
                if call.effect in MAY_WRITE or (index == 0 and call.name not in self._tools):
                    call.skip(left_open(index))
                    call.counted = not index
        if (limit := self._spec.budget.max_tool_calls) is not None:
            left = max(limit - self.request.usage.tool_calls, 0)
            for call in [call for call in self._calls if call.counted][left:]:
                call.skip("Not run: the limit on tool calls is reached.")
                self._stop = StopReason.BUDGET_TOOL_CALLS, f"All {limit} tool calls are used."
        if budgets := self._ports.shared_budgets:
            counted = [call for call in self._calls if call.counted]
            for call in counted[take_tool_calls(budgets, len(counted)) :]:
                call.skip("Not run: the limit on tool calls is reached.")
                self._stop = StopReason.BUDGET_TOOL_CALLS, "Shared budget: All its tool calls are used."

    def _groups(self) -> list[list[PendingCall]]:
        """The calls in groups that run side by side: neighbouring reads together, and every other call alone."""
        if len(self._calls) == 1:
            return [self._calls]
        return [list(group) for _, group in groupby(self._calls, lambda call: call.effect is Effect.READ or call)]

    async def _side_by_side(self, calls: list[PendingCall]) -> None:
        waiting, running = iter(calls), min(len(calls), MAX_PARALLEL_READS)

        async def work_through() -> None:
            nonlocal running
            for call in waiting:
                await self._attempt(call)
            running -= 1
            await self._post(Running(running))

        await self._post(Running(running))
        async with trio.open_nursery() as nursery:
            for _ in range(running):
                nursery.start_soon(work_through)

    async def _attempt(self, call: PendingCall) -> None:
        if call.output:
            return
        if (hooks := self._ports.plugins.around_tool) and call.name != FINISH:
            may_write = call.effect in MAY_WRITE or (len(self._calls) == 1 and not self.request.recovering)
            await HookChain(call, self._judge_and_run, self._ports.secrets, may_write=may_write).around(hooks)
        else:
            await self._judge_and_run(call)
        if (environment := self._ports.environment) and call.started and call.effect in MAY_WRITE and call.output:
            with suppress(QuintetError), self._snapshot_or_stop():  # after the hooks, whose edits are the call's too
                files, output, before = environment.files, call.output, self.work.snapshot
                await self._observe(files, output, call.alone)
                if self._spec.contract.protect and (told := await warning_of_protected(files, self.work, before)):
                    call.output = evolve(output, text=f"{output.text}\n{told}")

    async def _judge_and_run(self, call: PendingCall) -> None:
        name, writes = call.name, call.effect in MAY_WRITE
        try:
            if name in self.work.degraded:
                raise ToolError(f"{name} was denied earlier, and is off for the rest of this run. Go on without it.")
            if writes and (missing := self._unplanned()):
                raise ToolError(missing)
            access = call.tool.access(call.arguments)
            await self.permit(call.context, access, call.effect, call)
            target = well_formed(access.target) if access.kind != "tool" else ""
            started = ToolStarted(call_id=call.id, tool=name, arguments=call.written, target=target)
            if writes:
                await self._write(call, started)
            else:
                await self._post(Emit(started))
                await self._execute(call)
            if access.kind in ("read", "write"):
                call.context.notes += await self._ports.context.touched(access, self.kept)
        except QuintetError as error:
            call.output = call.output or refusal(str(error))

    def _unplanned(self) -> str | None:
        """Why nothing may be written yet, if so."""
        spec, plan = self._spec, self.work.plan
        if spec.approve_plan and not (plan and plan.approved):
            return "Nothing may be written or run until the user approves a plan. Call plan first."
        if spec.policy.plan_first and not plan:
            return "A plan must come before any call that may write. Call plan first."
        return None

    async def permit(
        self, context: ToolContext, access: Access, effect: Effect, call: PendingCall | None = None
    ) -> None:
        ruling = await self._ports.guard.judge(context.tool, access, effect, self.work.grants)
        if ruling.verdict is Verdict.ALLOW:
            return
        diff, shown = "", self._ports.attended or self.request.repeated
        if call and call.tool.preview and ruling.verdict is Verdict.ASK and shown:
            diff = redacted(await call.tool.preview(call.arguments, context), self._ports.secrets)  # never clipped
        arguments = next(each.written for each in self._calls if each.context is context)
        consent = await seek_permission(
            self._link,
            self._ports,
            ruling,
            context.tool,
            access,
            context.call_id,
            diff,
            arguments=arguments,
            ask=partial(self.ask, context),
        )
        if not isinstance(consent, str):
            self.work = remembering(self.work, ruling, consent)
            return
        if ruling.on_deny is OnDeny.DEGRADE:
            self.work = evolve(self.work, degraded=(*self.work.degraded, context.tool))
        elif ruling.on_deny is OnDeny.STOP:
            self._halt(consent)
        raise ToolError(consent)

    def revise(self, work: TaskState) -> None:
        self.work = revise(self.work, evolve(self.work, plan=work.plan, todos=work.todos))

    def show_output(self, call_id: str, text: str, skipped: int) -> None:
        self._link.offer(Stream(ToolOutputDelta(call_id=call_id, text=text, skipped=skipped)))

    async def ask(self, context: ToolContext, ask: Ask) -> Answer:
        """Ask the person. The call may be repeated after a wait, unless it is a caller's tool that has begun."""
        writing = self._writing
        repeatable = not (writing and writing.effect is Effect.OUTSIDE)
        answer = await self._link.ask(ask, repeatable, call_id=context.call_id)
        if writing:
            await self._commit_intent(writing, None)
        return answer

    async def _commit_intent(self, call: PendingCall, started: ToolStarted | None) -> None:
        await self._link.commit(
            lambda done: CommitIntent(call_id=call.id, payload=started, work=self.work, committed=done)
        )

    async def run_subagent(self, context: ToolContext, agent: Subagent) -> Result:
        calls, used, tool = self.request.calls, self.request.usage, context.tool
        if saved := next((child for child in self.request.children if child.call_id == context.call_id), None):
            self._merge_answers(saved.checkpoint.work)
            start = child_resumed(self._start, self.request.opening, agent, saved)
        else:
            budget = budget_share(self._spec, used.counting(0, len(calls)), sum(call.name == tool for call in calls))
            start = child_start(self._start, self.request.opening, self.work, agent, budget, self._ports.new_id())
        await self._set_acting(False)  # the child says when its own calls run
        result = (saved and saved.result) or await run_child(
            self._run_actors, start, self._ports, self._link, agent, context.call_id, self._merge_answers
        )
        if result.reason is StopReason.PERMISSION_DENIED:
            self._halt(result.message)
        await trio.lowlevel.checkpoint_if_cancelled()
        await self._set_acting(True)
        return result

    async def _set_acting(self, acting: bool) -> None:
        if self._writing and (environment := self._ports.environment):
            with self._snapshot_or_stop():
                await environment.files.snapshot(self.work.baseline, acting=acting, quick=True)

    def _merge_answers(self, child: TaskState) -> None:
        """What the user answered a sub-agent holds for its parent too, however the child ends."""
        grants, degraded = dict.fromkeys(self.work.grants + child.grants), {*self.work.degraded, *child.degraded}
        self.work = evolve(self.work, grants=tuple(grants), degraded=tuple(sorted(degraded)))

    def _halt(self, why: str, reason: StopReason = StopReason.PERMISSION_DENIED) -> None:
        """Run no further call, and have the run stop."""
        self._stop, self._halted = self._stop or (reason, why), True

    @contextmanager
    def _snapshot_or_stop(self) -> Iterator[None]:
        """Stop the run if a snapshot in the block fails, since nothing may be written without one."""
        try:
            yield
        except WorkspaceError as error:
            self._halt(str(error), StopReason.FATAL_ERROR)
            raise

    async def _write(self, call: PendingCall, started: ToolStarted) -> None:
        """Run a call that may write: under the lock, after a snapshot, and once its intent is committed."""
        if environment := self._ports.environment:
            call.alone = not environment.commands.has_jobs  # asked first, since a job may end after the next snapshot
            await environment.files.lock(self._link.notify)
            with self._snapshot_or_stop():
                self.work = await begin_acting(environment.files, self.work, self._link.notify, quick=True)
        self.work = evolve(self.work, writes=self.work.writes + 1)
        await self._commit_intent(call, started)
        self._writing = call
        try:
            output = await self._execute(call)
        finally:
            self._writing = None
        if call.effect is Effect.OUTSIDE and not output.error:
            self._note(EvidenceKind.WRITE_APPLIED, fingerprint(call.name, repr(call.arguments)))

    async def _observe(self, files: Files, output: ToolOutput, alone: bool) -> None:
        contract, before = self._spec.contract, self.work.snapshot
        if output.ran:
            command, ended = output.ran
            # Should the snapshot fail or be cancelled, an older pass must not stand for this run of the command.
            self.work = evolve(self.work, facts=tuple(f for f in self.work.facts if f.command != command))
            ended = evolve(ended, output=redacted(ended.output, self._ports.secrets))
            self.work = await record_command(files, contract, self.work, command, ended, alone=alone, quick=True)
            if ended.status == 0 and owner(contract, self.work, command):
                self._note(EvidenceKind.VERIFY_PASSED, fingerprint(str(command), self.work.snapshot or ""))
        else:
            self.work = await take_snapshot(files, self.work, acting=False, quick=True)
        if (now := self.work.snapshot) and now not in (before, self.work.baseline):
            self._note(EvidenceKind.WRITE_APPLIED, now)

    async def _execute(self, call: PendingCall) -> ToolOutput:
        call.started, timeout = True, call.tool.timeout
        try:
            with nullcontext() if timeout is None else trio.move_on_after(timeout):
                call.output = await call.tool.run(call.arguments, call.context)
        except (Exception, SystemExit) as error:
            if not isinstance(error, QuintetError):
                log.warning("The tool %s raised %s", call.name, type(error).__name__)
            call.output = refusal(describe(error))
        call.output = call.output or refusal(f"Timed out after {timeout:g} seconds. It may have done part of its work.")
        return call.output

    async def _report(self, call: PendingCall) -> None:
        context = call.context
        output = call.output or refusal(f"{context.so_far}\n{CUT_SHORT}".lstrip("\n") if call.started else NOT_RUN)
        text, diff = self._shown(output.text), output.diff and self._shown(output.diff)
        if output.saw:
            self._note_seen(*output.saw)
        images = [image.data for image in output.images]
        self._pairs.append(pair := fingerprint(call.name, repr(call.arguments), gist(output.text), *images))
        if call.name not in BOOKKEEPING:
            self._note(EvidenceKind.NEW_INFO, pair)
        await self._post(
            CallFinished(
                result=ToolResult(call_id=call.id, text=text, error=output.error, images=output.images),
                payload=ToolFinished(call_id=call.id, tool=call.name, output=text, error=output.error, diff=diff),
                events=context.events,
                notes=context.notes and self._unseen(context.notes),
                work=self.work,
                counted=call.counted and (call.started or call.output is not None),
            )
        )

    def _note_seen(self, path: str, digest: str) -> None:
        others = [each for each in self.work.seen.items() if each[0] != path]
        self.work = evolve(self.work, seen=dict([*others[1 - MAX_SEEN :], (path, digest)]))

    def _unseen(self, notes: list[User]) -> list[User]:
        """The notes that the model does not have yet. Two calls of one batch may bring the same one."""
        new = [note for note in notes if note.keep not in self.kept]
        self.kept.update(note.keep for note in new if note.keep)
        return [evolve(note, text=redacted(note.text, self._ports.secrets)) for note in new]

    def _shown(self, text: str) -> str:
        return redacted(clip(text, self._spec.policy.max_output_chars, self._ports.secrets), self._ports.secrets)

    def _note(self, kind: EvidenceKind, key: str) -> None:
        self._evidence.append(Evidence(kind=kind, key=key))
