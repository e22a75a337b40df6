"""The one place where the server sets a run going, so that another process can be given the job."""

from collections.abc import Awaitable, Callable
from typing import Literal

from attrs import frozen

import quintet

from ..shared.sessions import find_sessions
from .errors import Refusal

CUT_OFF = ("crashed", "suspended")


@frozen(kw_only=True)
class Launch:
    kind: Literal["start", "resume", "recover"]
    prompt: str | None = None
    options: quintet.RunOptions


# Returns the run's id, if it has one yet. It raises what `session.start` would.
Launcher = Callable[[quintet.Session, Launch], Awaitable[str | None]]


async def launch_here(session: quintet.Session, launch: Launch) -> str | None:
    """Drive the run in the server's own host."""
    if launch.kind == "recover":
        run = await session.recover(on_ask=launch.options.get("on_ask"), interactive=True)
        return run.id if run else None
    if launch.kind == "resume":
        return (await session.start_resume(launch.prompt, **launch.options)).id
    return (await session.start(launch.prompt or "", **launch.options)).id


def launch_elsewhere(
    host: quintet.Host, dispatch: Callable[[quintet.Ticket], Awaitable[None]], max_queued: int
) -> Launcher:
    """Submit each run to the store, and have `dispatch` tell the workers of it."""

    async def launch(session: quintet.Session, launch: Launch) -> str | None:
        if launch.kind == "recover":
            if (await session.info()).status not in CUT_OFF:
                return None  # another server was quicker
        elif len(await find_sessions(host, status="queued", limit=max_queued)) >= max_queued:
            raise Refusal("too_many", f"{max_queued} runs wait for a worker. Try again soon.")
        if launch.kind == "start":
            ticket = await session.submit(launch.prompt or "", **launch.options)
        else:
            ticket = await session.submit_resume(launch.prompt, **launch.options)
        await dispatch(ticket)
        return ticket.run_id

    return launch
