"""One run: five actors under one nursery."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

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
    addresses = {}
    async with trio.open_nursery() as nursery:
        for actor in actors:
            addresses[actor.name], inbox = trio.open_memory_channel[Envelope[Any]](1)
            nursery.start_soon(_supervise, actor.name, actor.run, inbox, mailbox, name=type(actor))
        try:
            return await SessionActor(start, ports, mailbox, addresses).run()
        finally:
            if not mailbox.parked:
                mailbox.close()
            link.close()
            for address in addresses.values():
                address.close()


async def _supervise(
    name: str, run: Callable[[Any], Awaitable[None]], inbox: trio.MemoryReceiveChannel[Any], mailbox: Mailbox
) -> None:
    try:
        await run(inbox)
    except Exception as error:
        log.exception("The %s actor crashed", name)
        await mailbox.post(Crashed(actor=name, error=error))
