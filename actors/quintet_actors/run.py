"""One run: five actors under one nursery."""

import logging
from collections.abc import Sequence
from typing import Any, Protocol

import trio

from .acceptance.actor import AcceptanceActor
from .mailbox import Mailbox
from .messages import Crashed, Envelope, Start
from .ports import Ports
from .progress.actor import ProgressActor
from .provider.actor import ProviderActor
from .session.actor import SessionActor
from .session_link import SessionLink
from .state.result import Result
from .tool.actor import ToolActor

log = logging.getLogger("quintet")


async def run_actors(start: Start, ports: Ports, mailbox: Mailbox) -> Result:
    """Drive a run to its one stop reason. Stop it with Interrupt: cancelling this leaves it as a crash would."""
    link = SessionLink(mailbox, ports)
    actors = (
        ProviderActor(start, ports, link),
        ToolActor(start, ports, link, run_actors),
        AcceptanceActor(start, ports, link),
        ProgressActor(start, link),
    )
    async with trio.open_nursery() as nursery:
        addresses = _Addresses(actors, nursery, mailbox)
        try:
            return await SessionActor(start, ports, mailbox, addresses).run()
        finally:
            if not mailbox.parked:
                mailbox.close()
            link.close()
            for address in addresses.values():
                address.close()


class _Actor(Protocol):
    name: str

    async def run(self, inbox: trio.MemoryReceiveChannel[Any]) -> None: ...


class _Addresses(dict[str, trio.MemorySendChannel[Envelope[Any]]]):
    """The other actors' inboxes, by name. Each actor starts with its first request, since an idle one takes 5 KB."""

    __slots__ = ("_actors", "_mailbox", "_nursery")

    def __init__(self, actors: Sequence[_Actor], nursery: trio.Nursery, mailbox: Mailbox) -> None:
        self._actors, self._nursery, self._mailbox = actors, nursery, mailbox

    def __missing__(self, name: str) -> trio.MemorySendChannel[Envelope[Any]]:
        (actor,) = (each for each in self._actors if each.name == name)
        self[name], inbox = trio.open_memory_channel[Envelope[Any]](1)
        self._nursery.start_soon(_supervise, actor, inbox, self._mailbox, name=type(actor))
        return self[name]


async def _supervise(actor: _Actor, inbox: trio.MemoryReceiveChannel[Any], mailbox: Mailbox) -> None:
    try:
        await actor.run(inbox)
    except Exception as error:
        log.exception("The %s actor crashed", actor.name)
        await mailbox.post(Crashed(actor=actor.name, error=error))
