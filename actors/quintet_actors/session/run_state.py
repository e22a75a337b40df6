"""A run's state, and the one path on which its steps are committed and its events leave."""

from functools import reduce
from typing import Any

from attrs import evolve

from ..events import AttemptFinished, Event, LedgerReconciled, PhaseChanged, PlanUpdated, ToolFinished, event_of
from ..messages import CallFinished, Start
from ..ports import Ports, Step
from ..ports.model import Sent
from ..state.checkpoint import Phase
from ..state.evidence import Evidence, EvidenceKind
from ..state.ledger import Entry, Usage
from ..state.result import Attempt
from ..state.transcript import Message, ToolResult, User, open_calls
from ..tool.call import NOT_RUN, left_open
from .clock import Clock
from .phase import Trigger, next_phase


class RunState:
    def __init__(self, start: Start, ports: Ports) -> None:
        self.state, self.messages = start.checkpoint, start.messages
        self.clock = Clock(self.state.seconds, self.state.terms.budget.max_seconds)
        self.epoch = 0  # rises with each compaction
        self.turn = self.state.usage.turns
        self.evidence: tuple[Evidence, ...] = ()  # of phases, for the next score
        self.claimed = ""  # a claim's answer, which enters the transcript only when the run ends
        self.narration = ""  # stands in for the answer if the model never gave one
        self.unsaved: list[Event] = []
        self.sent: tuple[Sent, ...] = ()  # for the next commit
        self.session_id, self._parent_run_id, self._one_off = start.session_id, start.parent_run_id, start.one_off
        self._journal, self._now, self._seq = ports.journal, ports.now, start.seq
        self._saved_messages, self._saved_epoch, self._saved_state = len(self.messages), 0, self.state

    def update(self, **changes: Any) -> None:
        self.state = evolve(self.state, seconds=self.clock.seconds, **changes)

    def emit(self, payload: Any) -> None:
        """Add an event, which leaves with the next commit."""
        self.unsaved.append(self._event(payload, self._seq + 1))
        self._seq += 1

    def stream(self, payload: Any) -> None:
        """Publish at once what is never stored."""
        self._journal.publish((self._event(payload, None),))

    def relay(self, events: tuple[Event, ...], *, stored: bool) -> None:
        if not stored:
            return self._journal.publish(events)
        self.unsaved += [evolve(event, seq=seq) for seq, event in enumerate(events, self._seq + 1)]
        self._seq += len(events)
        return None

    def _event(self, payload: Any, seq: int | None) -> Event:
        return event_of(
            payload,
            seq=seq,
            session_id=self.session_id,
            run_id=self.state.run_id,
            parent_run_id=self._parent_run_id,
            turn=self.turn,
            phase=self.state.phase,
            timestamp=self._now(),
        )

    def add(self, *messages: Message) -> None:
        self.messages += messages

    def replace(self, messages: tuple[Message, ...]) -> None:
        self.messages, self.epoch = messages, self.epoch + 1

    def tell(self, *notes: User) -> None:
        """Hold notes for the model until no call is open, so that none comes between a call and its result."""
        if notes:
            self.update(notes=self.state.notes + notes)

    def deliver_notes(self) -> None:
        if self.state.notes:
            self.add(*self.state.notes)
            self.update(notes=())

    def shift(self, trigger: Trigger) -> None:
        previous = self.state.phase
        if (phase := next_phase(previous, trigger)) is not previous:
            self.update(phase=phase)
            self.emit(PhaseChanged(previous=previous, phase=phase))
            if previous is Phase.PLAN and phase is Phase.EXECUTE:
                self.evidence = (Evidence(kind=EvidenceKind.PHASE_ADVANCED, key=phase),)

    def charge(self, entry: Entry, turns: int = 0) -> None:
        self.update(usage=(usage := self.state.usage.plus(entry, turns)))
        self.emit(LedgerReconciled(entry=entry, usage=usage))

    def finish_call(self, call: CallFinished) -> None:
        self.add(call.result)
        self.update(work=call.work, usage=self.state.usage.counting(0, call.counted))
        self.tell(*call.notes)
        for payload in call.events:
            self.emit(payload)
            if isinstance(payload, PlanUpdated):
                self.shift(Trigger.PLAN_SET)
        self.emit(call.payload)

    def finish_attempt(self, ended: Attempt) -> None:
        attempts = tuple(ended if each.number == ended.number else each for each in self.state.attempts)
        self.update(attempts=attempts, usage=reduce(Usage.adding, (each.usage for each in attempts)))
        self.emit(AttemptFinished(attempt=ended))

    def close_calls(self) -> None:
        """Give a result to each call that a crash left open."""
        for index, call in enumerate(open_calls(self.messages)):
            text = NOT_RUN if self.state.waiting and not self.state.children else left_open(index)
            self.add(ToolResult(call_id=call.id, text=text, error=True))
            self.emit(ToolFinished(call_id=call.id, tool=call.name, output=text, error=True))

    async def commit(self, status: str = "running", *, last: bool = False) -> None:
        """Store all that is new in one transaction, then publish it. On StoreError it all stays for a later try."""
        if self.state is self._saved_state:
            self.update()  # its seconds
        restart = self.epoch != self._saved_epoch
        step = Step(
            events=tuple(self.unsaved),
            messages=self.messages if restart else self.messages[self._saved_messages :],
            restart=restart,
            checkpoint=None if self._one_off else self.state,
            status=None if self._one_off else status,
            last=last,
            sent=self.sent,
        )
        await self._journal.commit(step)
        self.unsaved.clear()
        self.sent = ()
        self._saved_messages, self._saved_epoch, self._saved_state = len(self.messages), self.epoch, self.state
        self._journal.publish(step.events)
