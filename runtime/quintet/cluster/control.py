"""Reaching a session's run wherever it is driven, and hearing from other processes about the runs of this host."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Protocol

import trio
from attrs import frozen

from quintet_actors.errors import SessionBusy, StoreError
from quintet_actors.events import Allow, Answer, Ask, Deny, Reply
from quintet_actors.messages import CallerMessage, Interrupt, Steer
from quintet_actors.state.result import StopReason

from ..store import control_messages
from ..store.database import Unreachable
from ..store.records import Lease
from ..store.sql import Store
from ..util.codec import from_json, to_json

# How often a host looks for controls to its runs, and after how many looks it checks that they are still its own.
POLL_SECONDS, POLLS_PER_AUDIT = 0.2, 5
# How long a sender waits to hear that the run took its message, and how often it asks.
RECEIPT_SECONDS, RECEIPT_POLL_SECONDS = 2, 0.05
BUSY_SECONDS = 30  # that an answer waits for a session which is held, but has no run yet
log = logging.getLogger("quintet")


class DrivenRun(Protocol):
    """A run that this host drives."""

    id: str
    session_id: str
    asks: dict[str, Ask]

    async def answer(self, request_id: str, answer: Answer) -> bool: ...
    async def respond(self, request_id: str, answer: Answer) -> bool: ...
    async def send(self, message: CallerMessage) -> bool: ...


class HeldSession(Protocol):
    @property
    def run(self) -> DrivenRun | None: ...
    @property
    def closing(self) -> bool: ...


@frozen(kw_only=True)
class Control:
    """A steer, an answer, or with neither an interrupt."""

    steer: str | None = None
    request_id: str | None = None
    allow: Allow | None = None
    deny: Deny | None = None
    reply: Reply | None = None

    @classmethod
    def answering(cls, request_id: str, answer: Answer) -> "Control":
        match answer:
            case Allow():
                return cls(request_id=request_id, allow=answer)
            case Deny():
                return cls(request_id=request_id, deny=answer)
            case Reply():
                return cls(request_id=request_id, reply=answer)
        raise TypeError(f"An answer is Allow(), Deny() or Reply(text), not {answer!r}.")

    @property
    def answer(self) -> Answer | None:
        return self.allow or self.deny or self.reply

    async def apply(self, run: DrivenRun) -> bool:
        if self.answer:
            return await run.respond(self.request_id or "", self.answer)
        return await run.send(Steer(text=self.steer) if self.steer else Interrupt())


class RunControl:
    """Carries controls to runs: directly if this host holds the session, and otherwise through the store."""

    def __init__(
        self,
        store: Store,
        nursery: trio.Nursery,
        held: Mapping[str, HeldSession],
        end_submitted: Callable[[str, str, StopReason, str], Awaitable[bool]],
        store_answer: Callable[[str, str, Answer], Awaitable[bool]],
    ) -> None:
        self._store_answer = store_answer
        self._store, self._nursery, self._held, self._end_submitted = store, nursery, held, end_submitted
        self._polling = False
        self._delivering = trio.Lock()
        self._unconfirmed: dict[str, bool] = {}  # messages that were delivered, until the store knows it
        self._unreleased: dict[str, Lease] = {}

    async def send(self, session_id: str, control: Control) -> bool:
        """Whether the session's run took the control, or will when a worker next drives it."""
        if run := self._run(session_id):
            return await control.apply(run)
        to = await control_messages.recipient(self._store, session_id)
        if to is None or not (to.driven or to.submitted):
            return False
        if control == Control() and not (to.driven or to.begun):
            with suppress(SessionBusy):  # it need not wait for a worker only to be stopped
                return await self._end_submitted(session_id, to.run_id, StopReason.USER_INTERRUPT, "Interrupted.")
        message = await control_messages.post(self._store, to, to_json(control))
        return not to.driven or await self._await_receipt(message)

    async def answer(self, session_id: str, request_id: str, answer: Answer) -> bool:
        """Whether the ask was open, and now has this answer. That of a run which nobody drives is stored for it."""
        control, deadline = Control.answering(request_id, answer), trio.current_time() + BUSY_SECONDS
        while not (run := self._run(session_id)):
            to = await control_messages.recipient(self._store, session_id)
            if to is None or all(ask.request_id != request_id for ask in to.asks):
                return False
            if to.driven:
                return await self._await_receipt(await control_messages.post(self._store, to, to_json(control)))
            try:
                return await self._store_answer(session_id, request_id, answer)
            except SessionBusy:  # another answer is being stored, or the run is being taken up
                if trio.current_time() > deadline:
                    raise
            await trio.sleep(RECEIPT_POLL_SECONDS)
        return await run.answer(request_id, answer)

    async def _await_receipt(self, message: control_messages.ControlMessage) -> bool:
        taken = None
        with trio.move_on_after(RECEIPT_SECONDS):
            while (taken := await control_messages.receipt(self._store, message)) is None:  # noqa: ASYNC110
                await trio.sleep(RECEIPT_POLL_SECONDS)
        if (
            taken is None
            and (to := await control_messages.recipient(self._store, message.session_id))
            and to.run_id == message.run_id
        ):
            return True  # its host is slow, and the message stays for it
        await control_messages.discard(self._store, message)
        return bool(taken)

    async def asks(self, session_id: str) -> tuple[Ask, ...]:
        if run := self._run(session_id):
            return tuple(run.asks.values())
        to = await control_messages.recipient(self._store, session_id)
        return to.asks if to else ()

    def watch(self) -> None:
        """Poll the store until this host holds no session."""
        if not self._polling:
            self._polling = True
            self._nursery.start_soon(self._poll)

    async def release(self, lease: Lease) -> None:
        """Give up a lease. If the store fails it is asked again later, or the session would look busy for good."""
        try:
            await self._store.release(lease)
        except StoreError:
            self._unreleased[lease.session_id] = lease
            self.watch()

    async def deliver(self) -> None:
        async with self._delivering:
            for message in await control_messages.waiting(self._store):
                run = self._run(message.session_id)
                if run and run.id == message.run_id and message.id not in self._unconfirmed:
                    self._unconfirmed[message.id] = await from_json(message.body, Control).apply(run)
            if self._unconfirmed:
                await control_messages.acknowledge(self._store, self._unconfirmed)
                self._unconfirmed = {}

    async def _poll(self) -> None:
        for polls in count(1):
            await trio.sleep(POLL_SECONDS)
            if not (self._held or self._unreleased):
                break
            try:
                await self.deliver()
                if polls % POLLS_PER_AUDIT == 0:
                    await self._audit()
            except Unreachable:  # for so long that other hosts may have taken every session
                for run in self._runs():
                    await self._stop_lost(run)
            except Exception:  # it must not reach the runs, whose own commits will tell of a store that has failed
                log.debug("The poll for controls failed", exc_info=True)
        self._polling = False

    async def _audit(self) -> None:
        runs = self._runs()
        lost = await self._store.lost(run.session_id for run in runs)
        for run in runs:
            if run.session_id in lost:
                await self._stop_lost(run)
        for session_id in list(self._unreleased):
            lease = self._unreleased.pop(session_id)
            if session_id not in self._held:
                await self.release(lease)

    def _run(self, session_id: str) -> DrivenRun | None:
        held = self._held.get(session_id)
        return held.run if held else None

    def _runs(self) -> list[DrivenRun]:
        return [held.run for held in self._held.values() if held.run]

    async def _stop_lost(self, run: DrivenRun) -> None:
        """End its model call and its processes. The fence refuses its last commit if another host has the session."""
        held = self._held.get(run.session_id)
        if held and not held.closing and await run.send(Interrupt(suspend=True)):
            log.warning("This host has lost the session %s, and stops its run", run.session_id)
