"""Reading a session's events. A run never waits for a reader: one that falls behind catches up from the store."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Protocol, Self

import trio

from quintet_actors.errors import StoreError
from quintet_actors.events import Event

from ..store.sql import Store

# Events held for one reader. Past this it loses deltas, and nothing else.
QUEUE_SIZE = 256
# How often the store is asked for new events of sessions that another process drives.
POLL_SECONDS = 0.25
Observer = Callable[[Event], object]
log = logging.getLogger("quintet")


class RunPosition(Protocol):
    """How far a run of this host has come."""

    id: str
    seq: int
    latest: Sequence[Event]
    unstored: Event | None

    @property
    def done(self) -> bool: ...


class Feeds:
    """A host's subscribers, by session."""

    def __init__(self, store: Store, nursery: trio.Nursery) -> None:
        self.store, self._nursery = store, nursery
        self._by_session: dict[str, set[Subscription]] = {}
        self._following: set[Subscription] = set()
        self._polling = False
        self.observers: dict[object, Observer] = {}  # replaced, never changed, so any of them may remove itself

    def add(self, subscription: "Subscription") -> None:
        self._by_session.setdefault(subscription.session_id, set()).add(subscription)
        if subscription.follow:
            self._following.add(subscription)
            if not self._polling:
                self._polling = True
                self._nursery.start_soon(self._poll)

    def remove(self, subscription: "Subscription") -> None:
        self._following.discard(subscription)
        self._by_session[subscription.session_id].remove(subscription)
        if not self._by_session[subscription.session_id]:
            del self._by_session[subscription.session_id]

    def publish(self, session_id: str, events: Sequence[Event]) -> None:
        for subscription in self._by_session.get(session_id, ()):
            subscription.push(events)
        for observer in self.observers.values():
            for event in events:
                try:
                    observer(event)
                except Exception:
                    log.exception("An observer failed on %s", event.type)

    def close(self) -> None:
        for subscription in self._following:
            subscription.stop_following()

    async def _poll(self) -> None:
        while self._following:
            await trio.sleep(POLL_SECONDS)
            asked = sorted(self._following, key=attrgetter("seq"), reverse=True)  # so a session's lowest is asked about
            with suppress(StoreError):
                moved = await self.store.moved({each.session_id: each.seq for each in asked})
                for subscription in asked:
                    if subscription.session_id in moved:
                        subscription.store_moved(moved[subscription.session_id])
        self._polling = False


class Subscription:
    """An `async with` block that yields events in order: each stored one exactly once, with live deltas between.

    It ends with `run`, or with the stored events if there is none, unless it is to `follow` later runs too.
    """

    def __init__(
        self, feeds: Feeds, session_id: str, after: int, run: RunPosition | None, *, follow: bool = False
    ) -> None:
        self.session_id, self.follow = session_id, follow
        self._feeds, self._run = feeds, run
        self.seq = after  # the last seq that was put in the queue
        self._queue: deque[Event] = deque()
        self._behind = True  # the store may hold events that the queue does not
        self._missed = 0  # the highest seq that was missed
        self._waiting = trio.lowlevel.ParkingLot()
        self.on_push: Callable[[], object] = self._waiting.unpark_all  # wakes the reader
        self.ended = False

    async def __aenter__(self) -> Self:
        self._feeds.add(self)
        if self._run and not self._run.done and self.seq >= self._run.seq - len(self._run.latest):
            self._behind = False
            self.push(self._run.latest)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._feeds.remove(self)

    @property
    def ready(self) -> bool:
        """Whether the next event is at hand, so that reading it would not wait."""
        return bool(self._queue)

    def push(self, events: Sequence[Event]) -> None:
        for event in events:
            seq = event.seq
            if seq is not None and seq <= self.seq:
                continue
            if self._behind or len(self._queue) >= QUEUE_SIZE or (seq or 0) > self.seq + 1:
                self._fall_behind(seq)
            else:
                self._queue.append(event)
                self.seq = seq or self.seq
        self.on_push()

    def store_moved(self, seq: int | None) -> None:
        """The store's last seq for the session, or None if it was deleted."""
        if seq is None:
            self.stop_following()
        elif seq > self.seq:
            self._fall_behind(seq)
            self.push(())

    def stop_following(self) -> None:
        self.follow = False
        self.push(())

    def _fall_behind(self, seq: int | None) -> None:
        if seq is not None:
            self._behind, self._missed = True, max(self._missed, seq)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        while not self.ended:
            await trio.lowlevel.checkpoint_if_cancelled()
            if event := self.take():
                return event
            await (self._waiting.park() if self.live else self.refill())
        raise StopAsyncIteration

    # The steps of a read. A reader on another thread may use `take` and `live`, except during a `refill`.

    def take(self) -> Event | None:
        """The next event, if it is at hand."""
        if self.ended or not self._queue:
            return None
        event = self._queue.popleft()
        if (run := self._run) and not self.follow:
            if run.done and (event.seq or 0) > run.seq:  # it belongs to a later run
                self.ended = True
                return None
            self.ended = event.type == "stop_reason_decided" and event.run_id == run.id
        return event

    @property
    def live(self) -> bool:
        """Whether the next event will be pushed."""
        return not (self._behind or self.ended) and (self.follow or (self._run is not None and not self._run.done))

    async def refill(self) -> None:
        """Fetch the events that will not be pushed, or end if there are none."""
        if self._queue or self.live or self.ended:
            return
        if self._behind:
            await self._catch_up()
        elif self._run and self._run.unstored:
            self._queue.append(self._run.unstored)
        else:
            self.ended = True

    async def _catch_up(self) -> None:
        missed = self._missed
        try:
            page = await self._feeds.store.events(self.session_id, self.seq)
        except StoreError:
            if not (self._run and self._run.unstored):
                raise
            page = []  # the run's last event will say what became of the store
        self._queue += page
        self.seq = (page[-1].seq or 0) if page else self.seq
        caught_up = not page or (self._run is not None and not self._run.done and self.seq >= self._run.seq)
        self._behind = not (caught_up and (self._missed == missed or self._missed <= self.seq))
