"""The SessionActor's inbox: it sends one request at a time, and serves its mail while it waits."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar, cast

import trio

from ..errors import QuintetError, describe
from ..events import Answer, Notice, UserMessage
from ..mailbox import Mailbox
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
    Envelope,
    Interrupt,
    Mail,
    Queued,
    Relay,
    Request,
    Respond,
    Steer,
    Stream,
)
from ..ports.environment import Notify
from ..ports.model import Sent
from ..state.result import StopReason
from . import notes
from .clock import Clock
from .phase import Trigger
from .run_state import RunState

R = TypeVar("R")
Addresses = Mapping[str, trio.MemorySendChannel[Envelope[Any]]]
log = logging.getLogger("quintet")


class ActorGone(Exception):
    """The actor that was to answer has crashed. The inbox has recorded why."""


class SessionInbox:
    def __init__(self, run: RunState, mailbox: Mailbox, addresses: Addresses, *, attended: bool) -> None:
        self.signals: dict[StopReason, str] = {}  # each reason to stop that has come up, with its message
        self.clock = Clock(run.state.seconds, run.state.terms.budget.max_seconds)
        self.steered = self.suspended = False
        self._run, self._mailbox, self._addresses, self._attended = run, mailbox, addresses, attended
        self._halted = self._store_failed = False
        self._crashed: set[str] = set()
        self._asks: dict[str, trio.MemorySendChannel[Answer | None] | None] = {}
        self._queued = 0  # calls that wait their turn in the host
        self._awaiting_commit: list[trio.MemorySendChannel[None]] = []

    @property
    def cut_short(self) -> bool:
        return self._halted or self.clock.expired

    async def request(self, request: Request[R], scope: trio.CancelScope | None = None) -> R:
        """Get an actor's one reply. An interrupt or the deadline cancels its work, unless `scope` is given."""
        scope = scope or self._new_scope()
        if request.actor not in self._crashed:
            self._addresses[request.actor].send_nowait(Envelope(scope, request))
        return cast(R, await self._reply_of(request.actor))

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
        self._mailbox.scope = scope = trio.CancelScope(deadline=self.clock.deadline)
        self.serve_waiting()
        if self._halted:
            scope.cancel()
        return scope

    async def _reply_of(self, actor: str) -> object:
        while actor not in self._crashed:
            message: Mail | None = await self._mailbox.receiver.receive()
            while message is not None:
                if type(message) is Done:
                    self._mailbox.scope = None
                    return message.reply
                self._serve(message)
                message = self._poll()
            # Nothing stays unseen while the run waits, yet quick work needs no commit of its own.
            if self._run.unsaved or self._awaiting_commit:
                await self.commit()
        raise ActorGone

    def stop_steering(self) -> None:
        """Refuse steering from now on, since the model gets no further turn in which to read it."""
        self._mailbox.steerable = False

    async def commit(self) -> None:
        """A failure halts the run, and closes the channels of those who wait for the commit."""
        if not self._store_failed:
            self._run.update(seconds=self.clock.seconds)
            try:
                await self._run.commit()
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
        self._mailbox.close()

    def give_up(self, error: Exception) -> None:
        """The SessionActor crashed. If a request was out, mail may be lost, so no more of it can be believed."""
        self.fail(error)
        if self._mailbox.scope:
            self._crashed.update(self._addresses)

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
                run.emit(message.payload)
                self._awaiting_commit.append(message.committed)
            case BeginWriting():
                run.shift(Trigger.WRITE)
            case Charge():
                run.charge(message.entry)
            case Count():
                run.update(usage=run.state.usage.counting(message.turns, message.calls))
            case Relay():
                run.relay(message.events, stored=message.committed is not None)
                self._awaiting_commit += [message.committed] if message.committed else []
            case AskPerson() | Respond() | AskEnded():
                self._relay_ask(message)
            case Queued(waiting):
                self._queued += 1 if waiting else -1
                self._set_clock()
            case Steer():
                self.steered = True
                run.tell(notes.steering(message.text))
                run.emit(UserMessage(text=message.text))
            case Interrupt():
                self.suspended = message.suspend and (self.suspended or StopReason.USER_INTERRUPT not in self.signals)
                self._halt(StopReason.USER_INTERRUPT, "The host closed." if self.suspended else "Interrupted.")
            case Crashed():
                self._crashed.add(message.actor)
                self.fail(message.error, f"The {message.actor} actor crashed: ")

    def _relay_ask(self, message: AskPerson | Respond | AskEnded) -> None:
        match message:
            case AskPerson(ask=ask, answered=answered):
                self._run.emit(ask)
                self._asks[ask.request_id] = answered if self._attended else None
                if not self._attended:
                    answered.send_nowait(None)
            case Respond(request_id=request_id) if channel := self._asks.get(request_id):
                self._asks[request_id] = None  # the first answer stands
                channel.send_nowait(message.answer)
            case AskEnded(payload):
                self._run.emit(payload)
                del self._asks[payload.request_id]
        if not isinstance(message, Respond):
            self._set_clock()

    def _set_clock(self) -> None:
        self.clock.run(not (self._asks or self._queued))
        if self._mailbox.scope:
            self._mailbox.scope.deadline = self.clock.deadline
