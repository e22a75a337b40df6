"""The SessionActor drives the turns and decides when to stop.

It never retries a request, judges a permission, parses tool text, or knows git or a tokenizer.
"""

import trio
from attrs import evolve

from ..acceptance.gate import worst
from ..events import AcceptanceDecided, AssistantMessage, Notice, RunStarted
from ..messages import (
    CallModel,
    CallsRan,
    Mail,
    Prepare,
    Replied,
    RunCalls,
    Score,
    Scored,
    Start,
    Verified,
    Verify,
)
from ..ports import Ports, Setup
from ..ports.model import Completion, Ending, Failure, Overflow
from ..state.checkpoint import Phase
from ..state.checks import Status
from ..state.result import Result, StopReason
from ..state.transcript import Assistant, ToolCall, open_calls
from . import budget, notes, stop
from .claim import Claim, claim_of
from .context_budget import ContextBudget
from .ending import end
from .inbox import ActorGone, Addresses, SessionInbox
from .phase import Trigger
from .run_state import RunState


class SessionActor:
    def __init__(self, start: Start, ports: Ports, inbox: trio.MemoryReceiveChannel[Mail], others: Addresses) -> None:
        self._start, self._ports = start, ports
        self._record = RunState(start, ports)
        self._desk = SessionInbox(self._record, inbox, others, attended=ports.attended)
        self._context_budget = ContextBudget(self._record, self._desk, ports)
        self._scored_epoch = 0

    async def run(self) -> Result:
        try:
            if await self._open() and self._start.one_off:
                await self._do_one_off()
            while not self._start.one_off and not self._decide():
                await self._turn()
        except ActorGone:
            pass
        except Exception as error:
            self._desk.give_up(error)
        return await end(self._start, self._record, self._desk)

    async def _turn(self) -> None:
        record, desk = self._record, self._desk
        record.turn = record.state.usage.turns + 1
        record.deliver_notes()
        desk.steered = False
        if not (call := await self._context_budget.next_call()):
            return
        await desk.commit()
        if not (reply := await self._call_model(call)):
            return
        if claim := claim_of(reply, record.state):
            await self._judge(claim)
            return
        self._keep(reply)
        await desk.commit()
        ran = await self._run_calls(reply.message.calls) if reply.message.calls else CallsRan()
        if not ran.waited:
            await self._score(ran)

    def _decide(self) -> StopReason | None:
        """The decision point."""
        state, desk = self._record.state, self._desk
        desk.serve_waiting()
        desk.signals |= budget.spent(state.terms, state.usage, out_of_time=desk.clock.expired)
        return stop.pick(desk.signals)

    async def _open(self) -> bool:
        """Commit the start, then wait for the run's place and tools. False if it was stopped first."""
        record, start, ports = self._record, self._start, self._ports
        if not start.one_off:
            record.emit(
                RunStarted(
                    prompt=start.prompt.text if start.prompt else "",
                    model=ports.model.name,
                    workspace=ports.workspace,
                    sandbox="bubblewrap" if ports.commands and ports.commands.sandboxed else "none",
                    terms=record.state.terms,
                    resumed_from=start.resumed_from,
                )
            )
        for message in start.notices:
            record.emit(Notice(message=message))
        record.shift(Trigger.REPAIR)
        record.tell(*filter(None, [start.prompt]))
        if not start.resumed_from:
            record.close_calls()
            record.deliver_notes()
        await self._desk.commit()
        setup: Setup | None = await self._desk.request("tool", Prepare())
        if setup is None:
            return False
        self._desk.clock.run(True)
        record.tell(*setup.notes)
        if calls := open_calls(record.messages):
            await self._run_calls(calls, recovering=True)
        elif start.resumed_from and not record.state.notes and isinstance(record.messages[-1], Assistant):
            record.tell(notes.RESUMED)  # providers refuse a prompt that ends with the model's own words
        return True

    async def _do_one_off(self) -> None:
        if isinstance(call := self._start.one_off, ToolCall):
            self._record.add(notes.BY_THE_USER, Assistant(calls=(call,)))
            await self._run_calls((call,))
        else:
            await self._context_budget.compact("manual")

    async def _call_model(self, call: CallModel) -> Completion | None:
        record = self._record
        reply: Replied | Overflow | Failure | None = await self._desk.request("provider", call)
        match reply:
            case Replied(completion=completion):
                message = completion.message
                record.emit(AssistantMessage(text=message.text, reasoning=completion.reasoning, calls=message.calls))
                record.charge(reply.entry, turns=not reply.interrupted)
                self._context_budget.learn(reply.entry)
                record.narration = message.text or record.narration
                if not reply.interrupted:
                    return completion
                record.add(message)
            case Overflow():
                await self._context_budget.overflowed(reply)
            case Failure():
                self._desk.signals.setdefault(StopReason.FATAL_ERROR, reply.message)
        return None

    def _keep(self, reply: Completion) -> None:
        """Add a reply that is no claim to the transcript."""
        record, message = self._record, reply.message
        record.add(message)
        if reminded := reply.ending is Ending.COMPLETE and not message.calls:
            record.tell(notes.NO_CALL)
            record.update(answer=message.text if message.text.strip() else record.state.answer)
        elif reply.ending is not Ending.COMPLETE:
            record.tell(notes.UNFINISHED[reply.ending])
        if reminded != record.state.reminded:
            record.update(reminded=reminded)

    async def _run_calls(self, calls: tuple[ToolCall, ...], *, recovering: bool = False) -> CallsRan:
        state = self._record.state
        planning = state.phase is Phase.PLAN
        request = RunCalls(calls=calls, work=state.work, usage=state.usage, planning=planning, recovering=recovering)
        ran: CallsRan = await self._desk.request("tool", request)
        if ran.stop:
            self._desk.signals.setdefault(*ran.stop)
        return ran

    async def _score(self, ran: CallsRan) -> None:
        record = self._record
        if self._desk.cut_short:
            return  # results of calls that were stopped say nothing of the model's progress
        compacted, self._scored_epoch = record.epoch != self._scored_epoch, record.epoch
        turn = Score(evidence=ran.evidence + record.evidence, signature=ran.signature, compacted=compacted)
        record.evidence = ()
        scored: Scored = await self._desk.request("progress", turn)
        record.emit(scored.evaluation)
        for warning in scored.warnings:
            record.emit(warning)
            record.tell(notes.note(warning.message))
        self._desk.signals.update(scored.stops)

    async def _judge(self, claim: Claim) -> None:
        """Contract, claim, verifiers, gate, decision."""
        record, desk = self._record, self._desk
        record.claimed = claim.answer
        record.update(answer=claim.answer if claim.answer.strip() else record.state.answer, reminded=False)
        record.shift(Trigger.CLAIM)
        await desk.commit()
        request = Verify(answer=claim.answer, work=record.state.work, blocked=claim.blocked)
        verified: Verified = await desk.request("acceptance", request)
        record.update(work=verified.work, report=verified.report or record.state.report)
        if not (report := verified.report):
            return
        status = Status.HARD_BLOCK if claim.blocked else worst(report)
        left = max(record.state.terms.policy.repair_rounds - record.state.repairs, 0)
        repairing = status is Status.SOFT_BLOCK and left > 0
        record.emit(
            AcceptanceDecided(
                status=status, answer=claim.answer, checks=report, repairing=repairing, repairs_left=left - repairing
            )
        )
        if status is not Status.PASS and not claim.blocked:
            record.update(work=evolve(verified.work, rejected=True), repairs=record.state.repairs + repairing)
            record.tell(notes.findings(report, left - 1 if repairing else None))
        desk.serve_waiting()
        if repairing or (desk.steered and status in (Status.PASS, Status.HARD_BLOCK)):
            if not repairing and claim.answer:  # the user said more, so this answer is not the last word
                record.add(Assistant(text=claim.answer))
            record.claimed = ""
            record.shift(Trigger.REPAIR)
        else:
            desk.signals[stop.VERDICTS[status]] = notes.BLOCKED if claim.blocked else notes.verdict(report, status)
