"""The SessionActor's inbox: it sends one request at a time, and serves its mail while it waits."""

import logging
from collections.abc import Mapping
from typing import Any

import trio

from ..errors import StoreError, describe
from ..events import Answer, Deny, UserMessage
from ..messages import (
    AskEnded,
    AskPerson,
    BeginWriting,
    CallFinished,
    Charge,
    CommitIntent,
    Count,
    Crashed,
    Done,
    Emit,
    Interrupt,
    Mail,
    Queued,
    Relay,
    Request,
    Respond,
    Steer,
    Stream,
)
from ..state.result import StopReason
from . import notes
from .clock import Clock
from .phase import Trigger
from .run_state import RunState

Addresses = Mapping[str, trio.MemorySendChannel[Request[Any]]]
log = logging.getLogger("quintet")


class ActorGone(Exception):
    """The actor that was to answer has crashed. The desk has recorded why."""


class SessionInbox:
    def __init__(
        self, record: RunState, inbox: trio.MemoryReceiveChannel[Mail], addresses: Addresses, *, attended: bool
    ) -> None:
        self.signals: dict[StopReason, str] = {}  # each reason to stop that has come up, with its message
        self.clock = Clock(record.state.seconds, record.state.terms.budget.max_seconds)
        self.steered = self.suspended = False
        self._record, self._inbox, self._addresses, self._attended = record, inbox, addresses, attended
        self._scope: trio.CancelScope | None = None  # of the request that an interrupt would cancel
        self._halted = self._store_failed = False
        self._crashed: set[str] = set()
        self._asks: dict[str, trio.MemorySendChannel[Answer] | None] = {}
        self._queued = 0  # calls that wait their turn in the host
        self._awaiting_commit: list[trio.MemorySendChannel[None]] = []

    @property
    def cut_short(self) -> bool:
        return self._halted or self.clock.expired

    async def request(self, actor: str, body: object, scope: trio.CancelScope | None = None) -> Any:
        """Get an actor's one reply. An interrupt or the deadline cancels its work, unless `scope` is given."""
        if scope is None:
            self._scope = scope = trio.CancelScope(deadline=self.clock.deadline)
            self.serve_waiting()
            if self._halted:
                scope.cancel()
        if actor not in self._crashed:
            self._addresses[actor].send_nowait(Request(scope, body))
        while actor not in self._crashed:
            message: Mail | None = await self._inbox.receive()
            while message is not None:
                if type(message) is Done:
                    self._scope = None
                    return message.reply
                self._serve(message)
                message = self._poll()
            # Nothing stays unseen while the run waits, yet quick work needs no commit of its own.
            if self._record.unsaved or self._awaiting_commit:
                await self.commit()
        raise ActorGone

    async def commit(self) -> None:
        """A failure halts the run, and closes the channels of those who wait for the commit."""
        if not self._store_failed:
            self._record.update(seconds=self.clock.seconds)
            try:
                await self._record.commit()
            except Exception as error:
                self._store_failed = True
                self.fail(error)
        while self._awaiting_commit:
            with self._awaiting_commit.pop() as channel:
                if not self._store_failed:
                    channel.send_nowait(None)

    def serve_waiting(self) -> None:
        """Serve the mail that came while no request was out."""
        while (message := self._poll()) is not None:
            self._serve(message)

    def close(self) -> None:
        if self._crashed != self._addresses.keys():
            self.serve_waiting()
        self._inbox.close()

    def give_up(self, error: Exception) -> None:
        """The SessionActor crashed. If a request was out, mail may be lost, so no more of it can be believed."""
        self.fail(error)
        if self._scope:
            self._crashed.update(self._addresses)

    def fail(self, error: Exception, where: str = "") -> None:
        if not isinstance(error, StoreError) and not where:
            log.error("The session actor crashed", exc_info=error)
        self._halt(StopReason.FATAL_ERROR, where + describe(error))

    def _halt(self, reason: StopReason, message: str) -> None:
        self.signals.setdefault(reason, message)
        self._halted = True
        if self._scope:
            self._scope.cancel()

    def _poll(self) -> Mail | None:
        try:
            return self._inbox.receive_nowait()
        except trio.WouldBlock:
            return None

    def _serve(self, message: Mail) -> None:
        record = self._record
        match message:
            case Stream():
                record.stream(message.delta)
            case Emit():
                record.emit(message.payload)
            case CallFinished():
                record.finish_call(message)
            case CommitIntent():
                record.update(work=message.work)
                record.emit(message.payload)
                self._awaiting_commit.append(message.committed)
            case BeginWriting():
                record.shift(Trigger.WRITE)
            case Charge():
                record.charge(message.entry)
            case Count():
                record.update(usage=record.state.usage.counting(message.turns, message.calls))
            case Relay():
                record.relay(message.events, stored=message.committed is not None)
                self._awaiting_commit += [message.committed] if message.committed else []
            case AskPerson() | Respond() | AskEnded():
                self._relay_ask(message)
            case Queued(waiting):
                self._queued += 1 if waiting else -1
                self._set_clock()
            case Steer():
                self.steered = True
                record.tell(notes.steering(message.text))
                record.emit(UserMessage(text=message.text))
            case Interrupt():
                self.suspended = message.suspend and (self.suspended or StopReason.USER_INTERRUPT not in self.signals)
                self._halt(StopReason.USER_INTERRUPT, "The host closed." if self.suspended else "Interrupted.")
            case Crashed():
                self._crashed.add(message.actor)
                self.fail(message.error, f"The {message.actor} actor crashed: ")

    def _relay_ask(self, message: AskPerson | Respond | AskEnded) -> None:
        match message:
            case AskPerson(ask=ask, answered=answered):
                self._record.emit(ask)
                self._asks[ask.request_id] = answered
                if not self._attended:
                    self._relay_ask(Respond(request_id=ask.request_id, answer=Deny("Nobody is here to answer.")))
            case Respond(request_id=request_id) if channel := self._asks.get(request_id):
                self._asks[request_id] = None  # the first answer stands
                channel.send_nowait(message.answer)
            case AskEnded(payload):
                self._record.emit(payload)
                del self._asks[payload.request_id]
        if not isinstance(message, Respond):
            self._set_clock()

    def _set_clock(self) -> None:
        self.clock.run(not (self._asks or self._queued))
        if self._scope:
            self._scope.deadline = self.clock.deadline
