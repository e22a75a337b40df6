"""Reaching a session's run wherever it is driven, and hearing from other processes about the runs of this host."""

import logging
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

import trio
from attrs import frozen

from quintet_actors.errors import SessionBusy, StoreError
from quintet_actors.events import Allow, Answer, Ask, Deny, Reply
from quintet_actors.messages import Interrupt
from quintet_actors.state.result import StopReason

from ..host.run import Run, RunJournal
from ..store import mail
from ..store.database import Unreachable
from ..store.records import Lease
from ..util.codec import from_json, to_json
from . import queued_runs

if TYPE_CHECKING:
    from ..host.host import Host

# How often a host that has runs looks for their mail, and after how many looks it checks that they are still its own.
POLL_SECONDS, POLLS_PER_AUDIT = 0.2, 5
# How long a sender waits to hear that the run took its letter, and how often it asks.
RECEIPT_SECONDS, RECEIPT_POLL_SECONDS = 2, 0.05
log = logging.getLogger("quintet")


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

    async def tell(self, run: Run) -> bool:
        if answer := self.allow or self.deny or self.reply:
            return await run.answer(self.request_id or "", answer)
        return await (run.steer(self.steer) if self.steer else run.send(Interrupt()))


class Remote:
    def __init__(self, host: "Host") -> None:
        self._host, self._store = host, host.store
        self._polling = False
        self._delivering = trio.Lock()
        self._unsigned: dict[str, bool] = {}  # letters that were delivered, until the store knows it
        self._unreleased: dict[str, Lease] = {}

    async def send(self, session_id: str, word: Control) -> bool:
        """Whether the session's run took the word, or will when a worker next drives it."""
        if journal := self._journal(session_id):
            return await word.tell(journal.run)
        to = await mail.addressee(self._store, session_id)
        if to is None or (word.request_id is not None and all(ask.request_id != word.request_id for ask in to.asks)):
            return False
        if word == Control() and not (to.driven or to.begun):
            with suppress(SessionBusy):  # it need not wait for a worker only to be stopped
                return await queued_runs.end(
                    self._host, session_id, to.run_id, StopReason.USER_INTERRUPT, "Interrupted."
                )
        letter = await mail.post(self._store, to, to_json(word))
        return not to.driven or await self._follow_up(letter)

    async def _follow_up(self, letter: mail.Letter) -> bool:
        taken = None
        with trio.move_on_after(RECEIPT_SECONDS):
            while (taken := await mail.receipt(self._store, letter)) is None:  # noqa: ASYNC110
                await trio.sleep(RECEIPT_POLL_SECONDS)
        if (
            taken is None
            and (to := await mail.addressee(self._store, letter.session_id))
            and to.run_id == letter.run_id
        ):
            return True  # its host is slow, and the letter stays for it
        await mail.discard(self._store, letter)
        return bool(taken)

    async def asks(self, session_id: str) -> tuple[Ask, ...]:
        if journal := self._journal(session_id):
            return tuple(journal.run.asks.values())
        to = await mail.addressee(self._store, session_id)
        return to.asks if to else ()

    def watch(self) -> None:
        """Poll the store until this host holds no session."""
        if not self._polling:
            self._polling = True
            self._host.nursery.start_soon(self._poll)

    async def release(self, lease: Lease) -> None:
        """If the store cannot take this now, it is asked again later, or the session would look busy for good."""
        try:
            await self._store.release(lease)
        except StoreError:
            self._unreleased[lease.session_id] = lease
            self.watch()

    async def deliver(self) -> None:
        async with self._delivering:
            for letter in await mail.waiting(self._store):
                journal = self._journal(letter.session_id)
                if journal and journal.run.id == letter.run_id and letter.id not in self._unsigned:
                    self._unsigned[letter.id] = await from_json(letter.body, Control).tell(journal.run)
            if self._unsigned:
                await mail.sign(self._store, self._unsigned)
                self._unsigned = {}

    async def _poll(self) -> None:
        for polls in count(1):
            await trio.sleep(POLL_SECONDS)
            if not (self._host.drivers or self._unreleased):
                break
            try:
                await self.deliver()
                if polls % POLLS_PER_AUDIT == 0:
                    await self._audit()
            except Unreachable:  # for so long that other hosts may have taken every session
                for journal in self._journals():
                    await _stop_lost(journal)
            except Exception:  # it must not reach the runs, whose own commits will tell of a store that has failed
                log.debug("The poll for mail failed", exc_info=True)
        self._polling = False

    async def _audit(self) -> None:
        journals = self._journals()
        lost = await self._store.lost(journal.run.session_id for journal in journals)
        for journal in journals:
            if journal.run.session_id in lost:
                await _stop_lost(journal)
        for session_id in list(self._unreleased):
            lease = self._unreleased.pop(session_id)
            if session_id not in self._host.drivers:
                await self.release(lease)

    def _journal(self, session_id: str) -> RunJournal | None:
        driver = self._host.drivers.get(session_id)
        return driver.journal if driver else None

    def _journals(self) -> list[RunJournal]:
        return [driver.journal for driver in self._host.drivers.values() if driver.journal]


async def _stop_lost(journal: RunJournal) -> None:
    """End its model call and its processes. The fence refuses its last commit if another host has the session."""
    if not journal.closing and await journal.run.send(Interrupt(suspend=True)):
        log.warning("This host has lost the session %s, and stops its run", journal.run.session_id)
