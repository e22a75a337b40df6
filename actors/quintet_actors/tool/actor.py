"""The ToolActor runs batches of calls. It produces evidence, and never scores it."""

import trio

from ..messages import Done, Envelope, RunCalls, Start
from ..ports import Ports
from ..session_link import SessionLink
from ..state.transcript import User
from .batch import Batch
from .child_run import RunActors


class ToolActor:
    name = "tool"

    def __init__(self, start: Start, ports: Ports, link: SessionLink, run_actors: RunActors) -> None:
        self._start, self._ports, self._link, self._run_actors = start, ports, link, run_actors
        self._kept = {m.keep for m in (*start.messages, *start.checkpoint.notes) if isinstance(m, User) and m.keep}

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[RunCalls]]) -> None:
        await self._link.serve(inbox, self._handle)

    async def _handle(self, request: RunCalls, scope: trio.CancelScope) -> Done:
        batch = Batch(request, self._start, self._ports, self._link, self._kept, self._run_actors)
        return request.done(await batch.run(scope))
