"""One run: five actors under one nursery."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from .acceptance.actor import AcceptanceActor
from .messages import Crashed, Mail, Request, Start
from .ports import Ports
from .progress.actor import ProgressActor
from .provider.actor import ProviderActor
from .session.actor import SessionActor
from .session_link import SessionLink, timekeeper
from .state.result import Result
from .tool.actor import ToolActor

# Room for a burst of reports from one batch. A sender waits when it is full.
INBOX_SIZE = 64

Inbox = tuple[trio.MemorySendChannel[Mail], trio.MemoryReceiveChannel[Mail]]
log = logging.getLogger("quintet")


def open_inbox() -> Inbox:
    """The SessionActor's inbox. The caller keeps the sending end, for Steer, Respond and Interrupt."""
    return trio.open_memory_channel(INBOX_SIZE)


async def run_actors(start: Start, ports: Ports, inbox: Inbox) -> Result:
    """Drive a run to its one stop reason. Stop it with Interrupt: cancelling this leaves it as a crash would."""
    link = SessionLink(inbox[0], ports, start.checkpoint.terms.policy.ask_seconds)
    if not start.parent_run_id:  # a sub-agent goes by its parent's clock
        timekeeper.set(inbox[0])
    addresses = {}
    async with trio.open_nursery() as nursery:
        for actor in (ProviderActor, ToolActor, AcceptanceActor, ProgressActor):
            addresses[actor.name], requests = trio.open_memory_channel[Request[Any]](1)
            nursery.start_soon(_supervise, actor.name, actor(start, ports, link).run, requests, link, name=actor)
        try:
            return await SessionActor(start, ports, inbox[1], addresses).run()
        finally:
            inbox[1].close()
            link.close()
            for address in addresses.values():
                address.close()


async def _supervise(
    name: str, run: Callable[[Any], Awaitable[None]], requests: trio.MemoryReceiveChannel[Any], link: SessionLink
) -> None:
    try:
        await run(requests)
    except Exception as error:
        log.exception("The %s actor crashed", name)
        await link.post(Crashed(actor=name, error=error))
