"""A run's asks, from the event that opens each to the one that resolves it.

They are kept in the checkpoint. A run that is taken up again repeats its open calls, or the verification of its claim,
from the top; each ask that it makes again keeps its id, and gets at once any answer that was given in between.
"""

from math import inf

import trio
from attrs import evolve

from ..events import Allow, Answer, Deny, PermissionResolved, QuestionAsked, Reply, words_of
from ..messages import AskPerson, Start
from ..ports import Ports
from ..state.asks import AskRecord
from ..state.checkpoint import Child
from ..text import fingerprint
from .run_state import RunState

NOBODY = "Nobody is here to answer."
STOPPED = "The run was stopped before anyone answered."
WITHDRAWN = "What was asked about changed before anyone answered."


def answered(record: AskRecord, answer: Answer) -> AskRecord:
    record = evolve(record, text=words_of(answer))
    match answer:
        case Allow():
            return evolve(record, outcome="remember" if answer.remember else "allow")
        case Deny():
            return evolve(record, outcome="unanswered" if answer.unanswered else "deny")
    return evolve(record, outcome="reply")


def _answer_of(record: AskRecord) -> Answer:
    if record.outcome in ("allow", "remember"):
        return Allow(record.outcome == "remember")
    if record.outcome == "reply":
        return Reply(record.text)
    return Deny(record.text, unanswered=record.outcome == "unanswered")


class Asks:
    __slots__ = ("_children", "_made", "_ports", "_run", "_woken", "running", "waiters")

    def __init__(self, run: RunState, start: Start, ports: Ports) -> None:
        self.waiters: dict[str, AskPerson] = {}  # by request id
        self.running = 1  # calls that are under way side by side
        self._run, self._ports, self._woken = run, ports, start.woken
        self._made: tuple[str, ...] = ()  # the records that have had their ask in this process
        self._children = {child.call_id: child for child in run.state.children}

    @property
    def idle(self) -> bool:
        """Whether the run does nothing but wait for a person, and could be taken up again from its checkpoint."""
        calls = {waiter.call_id for waiter in self.waiters.values()}
        return self._run.state.waiting and len(calls) >= max(self.running, 1)

    @property
    def seconds_left(self) -> float:
        """Until the next ask expires."""
        times = [each.expires for each in self._run.state.asks if each.expires and each.request_id in self.waiters]
        return max(min(times, default=inf) - self._ports.now().timestamp(), 0)

    def put(self, message: AskPerson) -> None:
        ask, run = message.ask, self._run
        mark = fingerprint(message.call_id, repr(evolve(ask, request_id="")))
        earlier = [each for each in run.state.asks if each.request_id not in self._made]
        record = next((each for each in earlier if each.fingerprint == mark), None)
        if record is None:
            for stale in earlier:
                if stale.call_id == message.call_id:
                    self._close(stale.request_id, WITHDRAWN)
            seconds = run.state.terms.policy.ask_seconds
            record = AskRecord(
                request_id=ask.request_id,
                call_id=message.call_id,
                fingerprint=mark,
                question=isinstance(ask, QuestionAsked),
                expires=seconds and self._ports.now().timestamp() + seconds,
            )
            run.update(asks=(*run.state.asks, record))
            run.emit(ask)
        elif record.outcome == "open" and not self._woken:  # for those who read this run's events from its start
            run.emit(evolve(ask, request_id=record.request_id))
        self._made += (record.request_id,)
        if record.outcome != "open":
            message.answered.send_nowait(_answer_of(record))
            return
        self.waiters[record.request_id] = message
        if not self._ports.attended:
            self._close(record.request_id, NOBODY)
        elif message.repeatable:
            self.set_waiting(True)

    def respond(self, request_id: str, answer: Answer) -> None:
        """Take a person's answer, unless the ask has one or has expired."""
        self.expire()
        self._settle(request_id, answer)

    def expire(self) -> None:
        now, state = self._ports.now().timestamp(), self._run.state
        for record in state.asks:
            if record.expires and not record.is_open(now + 0.001):  # a timer may fire a hair early
                self._close(record.request_id, f"Nobody answered within {state.terms.policy.ask_seconds:g} seconds.")

    def abandon(self, channel: trio.MemorySendChannel[Answer]) -> None:
        """Close the asks of a cancelled call, which waited on this channel."""
        for request_id in [key for key, waiter in self.waiters.items() if waiter.answered is channel]:
            self._close(request_id, STOPPED)

    def announce(self) -> None:
        """Give its event to each answer that has none, such as one that came while no process had the run."""
        run = self._run
        for record in run.state.asks:
            if record.outcome != "open" and not record.announced:
                self._replace(evolve(record, announced=True))
                allowed = isinstance(_answer_of(record), Reply if record.question else Allow)
                unanswered = record.outcome == "unanswered"
                run.emit(
                    PermissionResolved(
                        request_id=record.request_id, allowed=allowed, text=record.text, unanswered=unanswered
                    )
                )

    def clear(self) -> None:
        """Close and forget the asks of a batch or a claim that is over."""
        self.running, state = 1, self._run.state
        self._children.clear()
        if state.asks or state.waiting or state.claim:
            for record in state.asks:
                self._close(record.request_id, STOPPED)
            self._made = ()
            self._run.update(asks=(), waiting=False, children=(), claim=None)

    def set_waiting(self, waiting: bool) -> None:
        """Record whether the run waits on an ask. Sub-agents are large, so they are saved only while it does."""
        self._run.update(waiting=waiting, children=tuple(self._children.values()) if waiting else ())

    def began_writing(self, call_id: str) -> None:
        """Note that a call has begun to write, so it must not be repeated. A sub-agent that was waiting may be."""
        if self._run.state.waiting and call_id not in self._children:
            self.set_waiting(False)

    def keeps(self, child: Child) -> bool:
        """Whether a sub-agent is saved with the run, because it waits or has ended."""
        return child.call_id in self._children

    def note_child(self, child: Child) -> None:
        """Keep a sub-agent that waits or has ended. One that goes on may write, so its parent waits no longer."""
        was = self._children.pop(child.call_id, None)
        if child.result or child.checkpoint.waiting:
            self._children[child.call_id] = child
        if self._run.state.waiting:
            went_on = was is not None and not child.checkpoint.waiting
            others_ask = any(each.outcome == "open" and each.call_id != child.call_id for each in self._run.state.asks)
            self.set_waiting(others_ask or not went_on)

    def _close(self, request_id: str, why: str) -> None:
        self._settle(request_id, Deny(why, unanswered=True))

    def _settle(self, request_id: str, answer: Answer) -> None:
        for record in self._run.state.asks:
            if record.request_id == request_id and record.outcome == "open":
                self._replace(answered(record, answer))
                self.announce()
                if waiter := self.waiters.pop(request_id, None):
                    waiter.answered.send_nowait(answer)

    def _replace(self, record: AskRecord) -> None:
        asks = self._run.state.asks
        self._run.update(asks=tuple(record if each.request_id == record.request_id else each for each in asks))
