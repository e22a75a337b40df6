"""The SessionActor drives the turns and decides when to stop.

It never retries a request, judges a permission, parses tool text, or knows git or a tokenizer.
"""

from typing import TypeVar

from attrs import evolve

from ..acceptance.gate import worst
from ..events import AcceptanceDecided, AssistantMessage, Notice, RunStarted
from ..mailbox import Mailbox
from ..messages import (
    Begin,
    CallModel,
    CallsRan,
    Replied,
    Request,
    RunCalls,
    Score,
    Start,
    Verify,
)
from ..ports import Ports
from ..ports.context import Opening
from ..ports.model import Completion, Ending, Failure, Overflow, Sent
from ..session_link import SessionLink
from ..state.checkpoint import PendingClaim, Phase
from ..state.checks import CheckResult, Status
from ..state.ledger import Tokens, reconcile
from ..state.result import Result, StopReason
from ..state.transcript import KEEP_RUN, Assistant, ToolCall, open_calls
from . import budget, notes, stop
from .attempts import race
from .claim import claim_of, with_typed_finish
from .context_budget import ContextBudget
from .ending import end
from .inbox import ActorGone, Addresses, SessionInbox
from .phase import Trigger
from .run_state import RunState

R = TypeVar("R")


class SessionActor:
    _opening: Opening
    _context_budget: ContextBudget

    def __init__(self, start: Start, ports: Ports, mailbox: Mailbox, others: Addresses) -> None:
        self._start, self._ports, self._mailbox = start, ports, mailbox
        self._run = RunState(start, ports)
        self._inbox = SessionInbox(self._run, start, ports, mailbox, others)
        self._scored_epoch, self._begun = 0, bool(start.parent_run_id or start.one_off)

    async def run(self) -> Result:
        try:
            if await self._open() and self._start.one_off:
                await self._do_one_off()
            while not self._start.one_off and not self._decide():
                await self._turn()
        except ActorGone:
            pass
        except Exception as error:
            self._inbox.give_up(error)
        return await end(self._start, self._run, self._inbox, self._ports.environment)

    async def _turn(self) -> None:
        run, inbox = self._run, self._inbox
        run.turn = run.state.usage.turns + 1
        run.deliver_notes()
        inbox.steered = False
        if not (call := await self._context_budget.next_call()):
            return
        await inbox.commit()
        if not (reply := await self._call_model(call)):
            return
        if claim := claim_of(reply, run.state):
            await self._judge(claim)
            return
        self._keep(reply)
        await inbox.commit()
        ran = await self._run_calls(reply.message.calls) if reply.message.calls else CallsRan()
        if not ran.waited:
            await self._score(ran)

    def _decide(self) -> StopReason | None:
        """The reason to stop now, if there is one."""
        state, inbox = self._run.state, self._inbox
        inbox.serve_waiting()
        inbox.signals |= budget.spent(
            state.terms, state.usage, self._ports.shared_budgets, out_of_time=self._run.clock.expired
        )
        return stop.pick(inbox.signals)

    async def _open(self) -> bool:
        """Commit the start, then wait for the run's place and tools. False if it is to take no turn."""
        run, start, ports = self._run, self._start, self._ports
        if not (start.one_off or start.woken):
            run.emit(
                RunStarted(
                    prompt=start.prompt.text if start.prompt else "",
                    model=ports.models[0].port.name,
                    workspace=ports.environment.root if ports.environment else None,
                    sandbox=ports.environment.sandbox if ports.environment else "none",
                    terms=run.state.terms,
                    resumed_from=start.resumed_from,
                )
            )
        for message in start.notices:
            run.emit(Notice(message=message))
        if start.cut_off:
            prices = ports.models[0].capabilities.prices
            run.charge(entry := reconcile("unfinished", Tokens(input=start.cut_off, output=0), None, prices))
            for shared in ports.shared_budgets:
                shared.charge(entry, 0)
        self._inbox.asks.announce()
        if not (start.resumed_from and run.state.waiting):
            run.shift(Trigger.REPAIR)
        run.tell(*filter(None, [start.prompt]))
        if not start.resumed_from:
            run.close_calls()
            self._inbox.asks.clear()
            run.deliver_notes()
        self._inbox.serve_waiting(*start.mail)
        await self._inbox.commit()
        if ports.attempts:
            await race(run, self._inbox, ports.attempts, SessionLink(self._mailbox, ports))
            return False
        if not (opening := start.opening or await self._inbox.wait_for(ports.context.prepare)):
            return False
        shown = with_typed_finish(opening, run.state.terms.answer)
        self._opening, self._context_budget = opening, ContextBudget(run, self._inbox, ports, shown)
        run.clock.run(True)
        self._inbox.steered = any(note.keep == KEEP_RUN for note in run.state.notes)
        run.tell(*opening.notes)
        if not start.one_off:
            run.sent += (Sent(kind="opening", system=opening.system, tools=tuple(t.spec for t in shown.tools)),)
        if start.resumed_from:
            await self._take_up()
        return True

    async def _take_up(self) -> None:
        """Go on with what a resumed run was in the middle of."""
        run, state, calls = self._run, self._run.state, open_calls(self._run.messages)
        if calls and state.waiting:
            await self._score(await self._run_calls(calls, repeated=True))
        elif calls:
            await self._run_calls(calls, recovering=True)
        elif state.claim and state.waiting:
            await self._judge(state.claim)
        else:
            self._inbox.asks.clear()
            if not state.notes and isinstance(run.messages[-1], Assistant):
                run.tell(notes.RESUMED)  # providers refuse a prompt that ends with the model's own words

    async def _request_work(self, request: Request[R]) -> R:
        """Have a batch run or a claim verified, either of which may ask a person."""
        reply = await self._inbox.request(request)
        if not self._inbox.pausing:
            self._inbox.asks.clear()
        return reply

    async def _do_one_off(self) -> None:
        if isinstance(call := self._start.one_off, ToolCall):
            self._run.add(notes.BY_THE_USER, Assistant(calls=(call,)))
            await self._run_calls((call,))
        else:
            await self._context_budget.compact_now(call.hint if call else "")

    async def _call_model(self, call: CallModel) -> Completion | None:
        run = self._run
        reply = await self._inbox.request(call)
        match reply:
            case Replied(completion=completion):
                message = completion.message
                run.emit(AssistantMessage(text=message.text, reasoning=completion.reasoning, calls=message.calls))
                run.charge(reply.entry, turns=not reply.interrupted)
                self._context_budget.learn(reply)
                run.narration = message.text or run.narration
                if not reply.interrupted:
                    return completion
                run.add(message)
            case Overflow():
                await self._context_budget.overflowed(reply)
            case Failure():
                self._context_budget.failed(reply.message)
        return None

    def _keep(self, reply: Completion) -> None:
        """Add a reply that is no claim to the transcript."""
        run, message = self._run, reply.message
        run.add(message)
        if reminded := reply.ending is Ending.COMPLETE and not message.calls:
            run.tell(notes.NO_CALL)
            run.update(answer=message.text if message.text.strip() else run.state.answer)
        elif reply.ending is not Ending.COMPLETE:
            run.tell(notes.UNFINISHED[reply.ending])
        if reminded != run.state.reminded:
            run.update(reminded=reminded)

    async def _run_calls(
        self, calls: tuple[ToolCall, ...], *, recovering: bool = False, repeated: bool = False
    ) -> CallsRan:
        state = self._run.state
        planning = state.phase is Phase.PLAN
        request = RunCalls(
            calls=calls,
            opening=self._opening,
            work=state.work,
            usage=state.usage,
            planning=planning,
            recovering=recovering,
            repeated=repeated,
            children=state.children,
        )
        ran = await self._request_work(request)
        if ran.stop and not self._inbox.pausing:
            self._inbox.signals.setdefault(*ran.stop)
        elif not self._begun and (work := self._run.state.work).snapshot != work.baseline:
            self._begun = True
            await self._inbox.request(Begin(work=work))
        return ran

    async def _score(self, ran: CallsRan) -> None:
        run = self._run
        if self._inbox.cut_short:
            return  # results of calls that were stopped say nothing of the model's progress
        compacted, self._scored_epoch = run.epoch != self._scored_epoch, run.epoch
        turn = Score(evidence=ran.evidence + run.evidence, signature=ran.signature, compacted=compacted)
        run.evidence = ()
        scored = await self._inbox.request(turn)
        run.emit(scored.evaluation)
        for warning in scored.warnings:
            run.emit(warning)
            run.tell(notes.note(warning.message))
        self._inbox.signals.update(scored.stops)

    async def _judge(self, claim: PendingClaim) -> None:
        """Have a claim verified, and act on the report."""
        run, inbox = self._run, self._inbox
        run.claimed = claim.answer
        answer = claim.answer if claim.answer.strip() else run.state.answer
        run.update(answer=answer, output=claim.output, reminded=False, claim=claim)
        run.shift(Trigger.CLAIM)
        await inbox.commit()
        left = max(run.state.terms.policy.repair_rounds - run.state.repairs, 0)
        request = Verify(
            answer=claim.answer,
            output=claim.output,
            work=run.state.work,
            blocked=claim.blocked,
            plain=claim.plain,
            may_repair=left > 0,
        )
        verified = await self._request_work(request)
        run.update(work=verified.work, report=verified.report or run.state.report)
        if verified.report and not inbox.pausing:
            run.update(tests=verified.tests)
            self._act_on(claim, verified.report, left)

    def _act_on(self, claim: PendingClaim, report: tuple[CheckResult, ...], left: int) -> None:
        """Send a claim back to the model if it can be repaired in the rounds `left`, or else stop with its verdict."""
        run, inbox = self._run, self._inbox
        status = Status.HARD_BLOCK if claim.blocked else worst(report)
        repairing = status is Status.SOFT_BLOCK and left > 0
        run.emit(
            AcceptanceDecided(
                status=status,
                answer=claim.answer,
                checks=report,
                repairing=repairing,
                repairs_left=left - repairing,
                tests=run.state.tests,
            )
        )
        if status is not Status.PASS and not claim.blocked:
            run.update(work=evolve(run.state.work, rejected=True), repairs=run.state.repairs + repairing)
            run.tell(notes.findings(report, left - 1 if repairing else None))
        inbox.serve_waiting()
        if repairing or inbox.steered:
            if status in (Status.PASS, Status.HARD_BLOCK) and claim.answer:
                run.add(Assistant(text=claim.answer))  # the user said more, so this answer is not the last word
            run.claimed = ""
            run.shift(Trigger.REPAIR)
        else:
            inbox.signals[stop.VERDICTS[status]] = notes.BLOCKED if claim.blocked else notes.verdict(report, status)
