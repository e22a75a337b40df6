"""A caller's handle on one run."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from math import inf

import trio
from attrs import evolve

from quintet_actors.errors import describe
from quintet_actors.events import TYPE_OF, Allow, Answer, Ask, Deny, Event, PermissionResolved, Reply
from quintet_actors.mailbox import Mailbox
from quintet_actors.messages import CallerMessage, Interrupt, Respond, Start, Steer
from quintet_actors.ports import Step
from quintet_actors.state.result import Result

from ..options.prompt import prompt_of
from ..options.run import OnAsk
from ..store.control_messages import asks_from
from ..store.records import RUNNING, SUSPENDED, Lease
from ..tools.define import call_callback
from ..util.codec import to_json
from .subscription import Feeds, Subscription

log = logging.getLogger("quintet")


class Run:
    """A handle on one run, which goes on whether or not anyone holds this, reads its events or waits for its result.

    It has an `id`, a `session_id`, and `asks`: those that wait for an answer, by request id.
    """

    def __init__(self, start: Start, feeds: Feeds) -> None:
        self.id, self.session_id = start.checkpoint.run_id, start.session_id
        self.seq = self._first_seq = start.seq  # of its last stored event
        self.asks: dict[str, Ask] = {}  # those that wait for an answer, by request id
        self.latest: Sequence[Event] = ()  # from its last commit
        self.unstored: Event | None = None  # its last event, if the store could not take it
        self.mailbox, self._feeds = Mailbox(), feeds
        self._finished = trio.Event()
        self._answering: dict[str, trio.MemorySendChannel[bool]] = {}  # each is told whether its ask went unanswered
        self._outcome: Result | Exception | None = None

    @property
    def done(self) -> bool:
        """Whether it has ended."""
        return self._outcome is not None

    @property
    def parked(self) -> bool:
        """Whether it waits for a person, and has given up its place meanwhile."""
        return self.mailbox.parked and not self.done

    def events(self, after: int | None = None) -> Subscription:
        """Its events from its start, or from after that seq, to its `stop_reason_decided`. Use `async with`."""
        return Subscription(self._feeds, self.session_id, max(after or 0, self._first_seq), self)

    async def result(self) -> Result:
        """Wait for the end. Cancelling this does not disturb the run."""
        await self._finished.wait()
        if not isinstance(self._outcome, Result):
            raise self._outcome or AssertionError
        return self._outcome

    async def interrupt(self) -> None:
        """Stop as soon as can be. The result says how it ended, which may be by another reason that came first."""
        await self.send(Interrupt())

    async def steer(self, text: str) -> bool:
        """Give the model more words before its next turn. False if the run is already over."""
        return await self.send(Steer(text=prompt_of(text).text))

    async def answer(self, request_id: str, answer: Answer) -> bool:
        """Answer an ask, and return once that is durable. False if it is not open: unknown, answered or expired."""
        send, resolved = trio.open_memory_channel[bool](1)
        if request_id in self.asks and isinstance(answer, Answer):
            self._answering[request_id] = send
        if await self.respond(request_id, answer):
            async for unanswered in resolved:
                return unanswered == (isinstance(answer, Deny) and answer.unanswered)
        return False

    def note_resolved(self, resolved: PermissionResolved) -> None:
        if channel := self._answering.pop(resolved.request_id, None):
            channel.send_nowait(resolved.unanswered)

    async def respond(self, request_id: str, answer: Answer) -> bool:
        """`answer`, without waiting for the store."""
        if not isinstance(answer, Allow | Deny | Reply):
            raise TypeError(f"An answer is Allow(), Deny() or Reply(text), not {answer!r}.")
        return bool(self.asks.pop(request_id, None)) and await self.send(Respond(request_id=request_id, answer=answer))

    async def send(self, message: CallerMessage) -> bool:
        return await self.mailbox.send(message)

    def finish(self, outcome: Result | Exception) -> None:
        self._outcome, self.latest = outcome, ()
        self.mailbox.close()
        self.asks.clear()
        for channel in self._answering.values():
            channel.close()
        self._finished.set()
        self._feeds.publish(self.session_id, ())


class RunJournal:
    """The core's Journal port: commits go to the store, and events to the subscribers and to `on_ask`."""

    def __init__(self, run: Run, start: Start, lease: Lease, feeds: Feeds, on_ask: OnAsk | None) -> None:
        self.run, self.lease, self._feeds, self._on_ask = run, lease, feeds, on_ask
        lease.run_id = run.id
        if start.resumed_from and lease.asks:  # they can be answered before the run has come to them again
            still_open = [each.request_id for each in start.checkpoint.asks if each.outcome == "open"]
            run.asks |= {ask.request_id: ask for ask in asks_from(lease.asks) if ask.request_id in still_open}
        self.next_expiry = inf  # of an open ask, in POSIX time
        self.begun = trio.Event()  # its start is durable, or it is over
        self.closing = self.released = False
        self.nursery: trio.Nursery  # the run's own
        self._open_asks: dict[str, trio.CancelScope] = {}
        self._one_ask = trio.Lock() if on_ask else nullcontext()

    @property
    def ended(self) -> bool:
        """Whether the run has stopped, and is not just parked or suspended."""
        return self.closing and (not self.released or self.lease.status not in (RUNNING, SUSPENDED))

    async def commit(self, step: Step) -> None:
        self.closing = step.last
        if step.status == SUSPENDED and self.lease.ticket:  # it does not end: another host will carry it on
            step = evolve(step, events=step.events[:-1], status=RUNNING)
        for event in step.events:  # before the store has it, since a subscriber may read it there first
            if isinstance(event.payload, Ask):
                self.run.asks[event.payload.request_id] = event.payload
            elif event.type == "permission_resolved":
                self._resolve(event.payload.request_id)
        if step.checkpoint and step.checkpoint.asks:
            times = (each.expires or inf for each in step.checkpoint.asks if each.outcome == "open")
            self.next_expiry = min(times, default=inf)
        asks = self.run.asks
        self.lease.asks = to_json([(TYPE_OF[type(ask)], ask) for ask in asks.values()]) if asks else b""
        await self._feeds.store.commit(self.lease, step)
        self.released = step.last

    def publish(self, events: Sequence[Event]) -> None:
        run = self.run
        if self.released and self.lease.ticket and self.lease.status == RUNNING:
            events = events[:-1]
        if events and events[-1].seq is not None:
            run.seq, run.latest = events[-1].seq, events
            self.begun.set()
            for event in events:
                if event.type == "permission_resolved":
                    run.note_resolved(event.payload)
                elif self._on_ask and isinstance(ask := event.payload, Ask) and ask.request_id in run.asks:
                    self._open_asks[ask.request_id] = scope = trio.CancelScope()
                    self.nursery.start_soon(self._ask, self._on_ask, ask, scope)
        elif events and events[-1].type == "stop_reason_decided":
            run.unstored = events[-1]
        self._feeds.publish(run.session_id, events)

    def _resolve(self, request_id: str) -> None:
        self.run.asks.pop(request_id, None)
        if scope := self._open_asks.pop(request_id, None):
            scope.cancel()

    async def _ask(self, on_ask: OnAsk, ask: Ask, scope: trio.CancelScope) -> None:
        """Put an ask to `on_ask`, one at a time, since a person answers them. A sync callback runs in a thread."""
        with scope:
            try:
                async with self._one_ask:
                    await self.run.respond(ask.request_id, await call_callback(on_ask, ask))
            except Exception as error:
                log.exception("on_ask failed")
                await self.run.respond(
                    ask.request_id, Deny(f"The caller's on_ask failed: {describe(error)}", unanswered=True)
                )
