"""The SessionActor's inbox: it sends one request at a time, and serves its mail while it waits."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from math import inf
from typing import Any, TypeVar, cast

import trio

from ..errors import QuintetError, describe
from ..events import Notice, UserMessage
from ..mailbox import Mailbox
from ..messages import (
    AskAbandoned,
    AskMessage,
    AskPerson,
    AttemptEnded,
    BeginWriting,
    CallFinished,
    Charge,
    CommitIntent,
    CommitWaiting,
    Count,
    Crashed,
    Done,
    Emit,
    Envelope,
    Interrupt,
    Mail,
    Park,
    Queued,
    Relay,
    Request,
    Respond,
    Running,
    Start,
    Steer,
    Stream,
)
from ..ports import Ports
from ..ports.files import Notify
from ..ports.model import Sent
from ..state.result import StopReason
from . import notes
from .asks import Asks
from .phase import Trigger
from .run_state import RunState

R = TypeVar("R")
Addresses = Mapping[str, trio.MemorySendChannel[Envelope[Any]]]
# A read's start is committed and shown this late, so that a quick read needs no commit of its own.
QUICK_READ_SECONDS = 0.05
log = logging.getLogger("quintet")


class ActorGone(Exception):
    """The actor that was to answer has crashed. The inbox has recorded why."""


class SessionInbox:
    def __init__(self, run: RunState, start: Start, ports: Ports, mailbox: Mailbox, addresses: Addresses) -> None:
        self.signals: dict[StopReason, str] = {}  # each reason to stop that has come up, with its message
        self.steered = self.suspended = False
        self.asks = Asks(run, start, ports)
        self.pausing = self._parking = self._idle = False
        self._resumable, self._on_idle = not (start.one_off or start.parent_run_id), ports.on_idle
        self._run, self._mailbox, self._addresses = run, mailbox, addresses
        self._halted = self._store_failed = self._closed = self._mail_lost = False
        self._crashed: tuple[str, ...] = ()
        self._queued = 0  # calls that wait their turn in the host
        self._awaiting_commit: list[trio.MemorySendChannel[None]] = []

    @property
    def cut_short(self) -> bool:
        return self._halted or self._run.clock.expired

    @property
    def paused(self) -> bool:
        """Whether the run ends with its ask still open, because it is parked or its host closes."""
        return self.pausing and self.suspended and StopReason.FATAL_ERROR not in self.signals

    @property
    def parked(self) -> bool:
        return self.paused and self._parking

    def request(self, request: Request[R], scope: trio.CancelScope | None = None) -> Awaitable[R]:
        """Get an actor's one reply. An interrupt or the deadline cancels its work, unless `scope` is given."""
        scope = scope or self._new_scope()
        if self._mail_lost or request.actor in self._crashed:
            raise ActorGone
        self._addresses[request.actor].send_nowait(Envelope(scope, request))
        return self._reply_of(request.actor)

    async def wait_for(self, work: Callable[[Notify], Awaitable[R]]) -> R | None:
        """Serve the mail while the world does some work. None if it was cancelled, or failed and halted the run."""
        scope = self._new_scope()

        async def notify(message: str) -> None:
            await self._mailbox.post(Emit(Notice(message=message)))

        async def do() -> None:
            outcome = None
            try:
                with scope:
                    outcome = await work(notify)
            except Exception as error:
                self.fail(error)
            await self._mailbox.post(Done(outcome))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(do, name="prepare")
            return cast("R | None", await self._reply_of("session"))

    def _new_scope(self) -> trio.CancelScope:
        self._mailbox.scope = scope = trio.CancelScope(deadline=self._run.clock.deadline)
        self.serve_waiting()
        if self._halted:
            scope.cancel()
        return scope

    async def _reply_of(self, actor: str) -> Any:
        """Serve the mail until the reply comes. What it adds is committed whenever the run would wait."""
        run, due = self._run, inf
        while actor not in self._crashed:
            self._note_idle()
            timed = due < inf or self.asks.waiters
            message = await (self._receive_until(due) if timed else self._mailbox.receiver.receive())
            while message is not None:
                if type(message) is Done:
                    self._mailbox.scope = None
                    return message.reply
                if run.unsaved and type(message) is Stream:  # a call's output must not overtake its start
                    await self.commit()
                self._serve(message)
                message = self._poll()
            if self._only_reads_began() and (now := trio.current_time()) < due:
                due = min(due, now + QUICK_READ_SECONDS)
                continue
            due = inf
            if run.unsaved or self._awaiting_commit:
                await self.commit()
        raise ActorGone

    def _only_reads_began(self) -> bool:
        """Whether the starts of reads are all there is to commit. A resume needs none, and nobody waits for them."""
        if not self._run.unsaved or self._awaiting_commit or self.asks.waiters:
            return False
        return all(event.type == "tool_started" for event in self._run.unsaved)

    def _note_idle(self) -> None:
        idle = bool(self.asks.waiters) and self._resumable and self.asks.idle and not self._halted
        if idle != self._idle and self._on_idle:
            self._on_idle(idle)
        self._idle = idle

    async def _receive_until(self, due: float) -> Mail | None:
        """The next message, or None if the time is up or an ask has expired."""
        with trio.move_on_after(self.asks.seconds_left) if self.asks.waiters else trio.move_on_at(due):
            return await self._mailbox.receiver.receive()
        if self.asks.waiters:
            self.asks.expire()
            self._set_clock()
            return None
        return self._poll()

    def stop_steering(self) -> None:
        """Refuse steering from now on, since the model gets no further turn in which to read it."""
        self._mailbox.steerable = False

    async def commit(self) -> None:
        """Store what is new. A failure halts the run, and closes the channels of those who wait for the commit."""
        if not self._store_failed:
            try:
                await self._run.commit()
            except Exception as error:
                self._store_failed = True
                self.fail(error)
        while self._awaiting_commit:
            with self._awaiting_commit.pop() as channel:
                if not self._store_failed:
                    channel.send_nowait(None)

    def serve_waiting(self, *first: Mail) -> None:
        """Serve the mail that came while no request was out."""
        for each in first:
            self._serve(each)
        while (message := self._poll()) is not None:
            self._serve(message)

    def close(self) -> None:
        if not (self._mail_lost or self._closed):
            self.serve_waiting()
        self._mailbox.parked = self.parked
        if not self.parked:
            self._closed = True
            self._mailbox.close()

    def give_up(self, error: Exception) -> None:
        """Halt after a crash of the SessionActor. If a request was out, mail may be lost, so no more is believed."""
        self.fail(error)
        self._mail_lost |= self._mailbox.scope is not None

    def fail(self, error: Exception, where: str = "") -> None:
        if not isinstance(error, QuintetError) and not where:
            log.error("The session actor crashed", exc_info=error)
        self._halt(StopReason.FATAL_ERROR, where + describe(error))

    def _halt(self, reason: StopReason, message: str) -> None:
        self.signals.setdefault(reason, message)
        self._halted = True
        if self._mailbox.scope:
            self._mailbox.scope.cancel()

    def _poll(self) -> Mail | None:
        try:
            return self._mailbox.receiver.receive_nowait()
        except trio.WouldBlock:
            return None

    def _serve(self, message: Mail) -> None:
        run = self._run
        if self.pausing and self._dropped(message):
            return
        match message:
            case Stream():
                run.stream(message.delta)
            case Emit():
                run.emit(message.payload)
            case Sent():
                run.sent += (message,)
            case CallFinished():
                run.finish_call(message)
            case CommitIntent():
                run.update(work=message.work)
                self.asks.began_writing(message.call_id)
                if message.payload:
                    run.emit(message.payload)
                self._awaiting_commit.append(message.committed)
            case BeginWriting():
                run.shift(Trigger.WRITE)
            case Charge():
                run.charge(message.entry)
            case AttemptEnded():
                run.finish_attempt(message.attempt)
            case Count():
                run.update(usage=run.state.usage.counting(message.turns, message.calls))
            case Relay():
                run.relay(message.events, stored=message.committed is not None)
                self._awaiting_commit += [message.committed] if message.committed else []
                if message.child and not self.pausing:
                    self.asks.note_child(message.child)
            case AskPerson() | Respond() | AskAbandoned() | CommitWaiting() | Running():
                self._serve_ask(message)
            case Park() if self._resumable and self.asks.idle and not self._halted:
                self._interrupt(suspend=True)
                self._parking = True
            case Queued(waiting):
                self._queued += 1 if waiting else -1
                self._set_clock()
            case Steer():
                self.steered = True
                run.tell(notes.steering(message.text))
                run.emit(UserMessage(text=message.text))
            case Interrupt():
                self._interrupt(suspend=message.suspend)
            case Crashed():
                self._crashed += (message.actor,)
                self.fail(message.error, f"The {message.actor} actor crashed: ")

    def _interrupt(self, *, suspend: bool) -> None:
        self.pausing |= suspend and self._resumable and self._run.state.waiting and not self.cut_short
        self._parking = False
        self.suspended = suspend and (self.suspended or StopReason.USER_INTERRUPT not in self.signals)
        if self.pausing and not self.suspended:
            self.signals.pop(StopReason.USER_INTERRUPT, None)
        self._halt(StopReason.USER_INTERRUPT, "The host closed." if self.suspended else "Interrupted.")

    def _dropped(self, message: Mail) -> bool:
        """Whether to drop a message. A run that pauses stays as it was, so its cancelled calls report nothing."""
        if isinstance(message, Relay) and message.child and not self.asks.keeps(message.child):
            return False  # this sub-agent will not be taken up again, so its events must reach their end
        if isinstance(message, CommitIntent | Relay) and message.committed:
            message.committed.close()
        return isinstance(message, CommitIntent | Relay | CallFinished | AskPerson | AskAbandoned | Count | Sent)

    def _serve_ask(self, message: AskMessage | Respond) -> None:
        asks, waited = self.asks, bool(self.asks.waiters)
        match message:
            case AskPerson():
                asks.put(message)
            case Respond():
                asks.respond(message.request_id, message.answer)
            case AskAbandoned():
                asks.abandon(message.answered)
            case CommitWaiting():
                asks.set_waiting(True)
                self._awaiting_commit.append(message.committed)
            case Running():
                asks.running = message.calls
        if waited != bool(asks.waiters):
            self._set_clock()

    def _set_clock(self) -> None:
        self._run.clock.run(not (self.asks.waiters or self._queued))
        if self._mailbox.scope:
            self._mailbox.scope.deadline = self._run.clock.deadline
