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
        self._ended = False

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
        self._waiting.unpark_all()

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
        while not self._ended:
            await trio.lowlevel.checkpoint_if_cancelled()
            run = None if self.follow else self._run
            if self._queue:
                event = self._queue.popleft()
                if run and run.done and (event.seq or 0) > run.seq:
                    break  # it belongs to a later run
                self._ended = run is not None and event.type == "stop_reason_decided" and event.run_id == run.id
                return event
            if self._behind:
                await self._catch_up()
            elif self.follow or (run and not run.done):
                await self._waiting.park()
            elif run and run.unstored:
                self._ended = True
                return run.unstored
            else:
                break
        self._ended = True
        raise StopAsyncIteration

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
