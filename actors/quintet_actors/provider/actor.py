"""The ProviderActor makes model calls. It never decides to stop, and never picks context."""

from contextlib import AsyncExitStack, suppress
from itertools import count

import trio
from attrs import evolve

from ..events import Delta, ReplyRestarted, TextDelta
from ..messages import CallModel, Charge, Compact, Compacted, Done, Envelope, Replied, Start, Stream
from ..ports import Ports
from ..ports.model import Completion, Connection, Ending, Failure, OnDelta, Overflow, Prompt
from ..ports.shared_budget import BudgetSpent
from ..session_link import SessionLink
from ..state.ledger import Entry, Tokens, Usage, reconcile
from ..state.transcript import Assistant, User

# A summary may take this share of the room that compaction aims for.
SUMMARY_SHARE = 8


class ProviderActor:
    name = "provider"
    _connection: Connection

    def __init__(self, start: Start, ports: Ports, link: SessionLink) -> None:
        self._ports, self._link = ports, link
        self._call_ids = {call.id for m in start.messages if isinstance(m, Assistant) for call in m.calls}
        self._streamed: list[str] = []
        self._summary_epochs = count(-1, -1)  # no summary extends an earlier prompt

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[CallModel | Compact]]) -> None:
        async with self._ports.model.connect() as self._connection:
            await self._link.serve(inbox, self._handle)

    async def _handle(self, request: CallModel | Compact, scope: trio.CancelScope) -> Done:
        self._streamed.clear()
        with scope, suppress(BudgetSpent):  # the SessionActor sees that for itself
            await trio.lowlevel.checkpoint_if_cancelled()
            if isinstance(request, CallModel):
                return request.done(await self._call(request))
            return request.done(await self._compact(request))
        if not (isinstance(request, CallModel) and self._streamed):
            return request.done(None)
        partial = Completion(message=Assistant(text="".join(self._streamed)), ending=Ending.CUT)
        entry = self._entry("turn", request.estimate, partial, turns=0)
        return request.done(Replied(completion=partial, entry=entry, interrupted=True))

    async def _complete(
        self, prompt: Prompt, on_delta: OnDelta, estimate: int, turns: int
    ) -> Completion | Overflow | Failure:
        """A model port may be the caller's own code, so its reply is checked. Charge it before the next await."""
        async with AsyncExitStack() as reserved:
            for budget in self._ports.shared_budgets:
                most = Tokens(input=estimate, output=prompt.max_output)
                entry = reconcile("", most, None, self._ports.capabilities.prices)
                await budget.reserve(Usage().plus(entry, turns), reserved, self._link.queued)
            reply: object = await self._connection.complete(prompt, on_delta)
        if isinstance(reply, Completion | Overflow | Failure):
            return reply
        return Failure(
            message=f"The model port returned {type(reply).__name__}, not a Completion, Overflow or Failure."
        )

    async def _call(self, request: CallModel) -> Replied | Overflow | Failure:
        reply = await self._complete(request.prompt, self._on_delta, request.estimate, turns=1)
        if not isinstance(reply, Completion):
            return reply
        entry = self._entry("turn", request.estimate, reply, turns=1)
        return Replied(completion=self._with_unique_ids(reply), entry=entry)

    async def _on_delta(self, delta: Delta) -> None:
        if isinstance(delta, TextDelta):
            self._streamed.append(delta.text)
        elif isinstance(delta, ReplyRestarted):
            self._streamed.clear()
        await self._link.post(Stream(delta))

    def _with_unique_ids(self, reply: Completion) -> Completion:
        calls, renamed = [], False
        for call in reply.message.calls:
            if not call.id or call.id in self._call_ids:
                call, renamed = evolve(call, id=f"call_{self._ports.new_id()}"), True
            self._call_ids.add(call.id)
            calls.append(call)
        return evolve(reply, message=evolve(reply.message, calls=tuple(calls))) if renamed else reply

    def _entry(self, purpose: str, estimate: int, reply: Completion, turns: int) -> Entry:
        """A call's entry for the ledger, which the shared budgets are charged at once."""
        count = self._ports.context.count
        estimated = Tokens(
            input=estimate, output=count(reply.message) + (count(reply.reasoning) if reply.reasoning else 0)
        )
        entry = reconcile(purpose, estimated, reply.tokens, self._ports.capabilities.prices)
        for budget in self._ports.shared_budgets:
            budget.charge(entry, turns)
        return entry

    async def _compact(self, request: Compact) -> Compacted:
        context, summaries = self._ports.context, 0

        async def summarize(system: str, text: str) -> str | None:
            nonlocal summaries
            summaries += 1
            limit = min(request.room // SUMMARY_SHARE, self._ports.capabilities.max_output)
            epoch = next(self._summary_epochs)
            prompt = Prompt(system=system, tools=(), messages=(User(text=text),), max_output=limit, epoch=epoch)
            estimate = context.count(system + text)
            reply = await self._complete(prompt, _ignore, estimate, turns=0)
            if not isinstance(reply, Completion):
                return None
            await self._link.post(Charge(self._entry("summary", estimate, reply, turns=0)))
            return reply.message.text.strip() or None

        compaction = await context.compact(
            request.messages,
            request.recap,
            request.room - request.fixed_tokens,
            summarize if request.may_summarize else None,
            thorough=request.thorough,
        )
        return Compacted(compaction=compaction, summaries=summaries)


async def _ignore(delta: Delta) -> None:
    """A summary is not streamed to anyone."""
