"""The ToolActor runs batches of calls. It produces evidence, and never scores it."""

from collections.abc import Mapping

import trio

from ..messages import CallsRan, Prepare, Request, RunCalls, Start
from ..ports import Ports, Setup
from ..ports.tool import Tool
from ..session_link import SessionLink
from ..state.transcript import User
from .batch import Batch


class ToolActor:
    name = "tool"

    def __init__(self, start: Start, ports: Ports, link: SessionLink) -> None:
        self.ports, self.link = ports, link
        self.session_id, self.run_id, self.terms = start.session_id, start.checkpoint.run_id, start.checkpoint.terms
        self.tools: Mapping[str, Tool] = {}
        self.kept = {m.keep for m in (*start.messages, *start.checkpoint.notes) if isinstance(m, User) and m.keep}

    async def run(self, inbox: trio.MemoryReceiveChannel[Request[Prepare | RunCalls]]) -> None:
        await self.link.serve(inbox, self._handle)

    async def _handle(self, request: Prepare | RunCalls, scope: trio.CancelScope) -> Setup | CallsRan | None:
        if isinstance(request, RunCalls):
            return await Batch(self, request).run(scope)
        with scope:
            setup = await self.ports.context.prepare(self.link.notify)
            self.tools = setup.tools
            return setup
        return None
