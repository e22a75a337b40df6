"""The one place where the server sets a run going, so that another process can be given the job."""

from collections.abc import Awaitable, Callable
from typing import Literal

from attrs import frozen

import quintet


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
