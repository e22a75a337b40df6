"""The ProviderActor makes model calls. It never decides to stop, and never picks context."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from itertools import count

import trio
from attrs import evolve

from ..events import Delta, Notice, ReplyRestarted, TextDelta
from ..messages import CallModel, Charge, Compact, Compacted, Done, Emit, Envelope, Replied, Start, Stream
from ..ports import Ports
from ..ports.model import (
    Completion,
    Connection,
    Ending,
    Failure,
    ModelReply,
    OnDelta,
    Overflow,
    Prompt,
    Sent,
    ignore_delta,
)
from ..ports.shared_budget import BudgetSpent
from ..session_link import SessionLink
from ..state.ledger import Entry, Tokens, Usage, reconcile
from ..state.transcript import Assistant, User
from .hook import ModelHook
from .written_calls import holds_call

# A summary may take this share of the room that compaction aims for.
SUMMARY_SHARE = 8
# A content filter that stops this many replies in a row will stop the next too.
MAX_FILTERED = 2
_NOTICES = {
    Ending.REPEATING: "The model's reply repeated itself without end, and was cut off.",
    Ending.CALL_AS_TEXT: "The model wrote a tool call as text, so it was sent back. If that goes on, the model or "
    "its server's chat template may lack tool support.",
}


class ProviderActor:
    name = "provider"

    def __init__(self, start: Start, ports: Ports, link: SessionLink) -> None:
        self._ports, self._link, self._session_id = ports, link, start.session_id
        self._models, self._model, self._filtered = ports.models, 0, 0
        self._connections: list[Connection] = []  # one for each model
        self._call_ids = {call.id for m in start.messages if isinstance(m, Assistant) for call in m.calls}
        self._streamed: list[str] = []
        self._unfinished: list[Entry] = []  # of the request in hand
        self._hook = ModelHook(hook, link) if (hook := ports.plugins.around_model) else None
        self._summary_epochs = count(-1, -1)  # no summary extends an earlier prompt

    async def run(self, inbox: trio.MemoryReceiveChannel[Envelope[CallModel | Compact]]) -> None:
        """Connect to the next model, and serve once all are connected. An exit stack would take 1 KB a run."""
        async with self._models[len(self._connections)].port.connect() as connection:
            self._connections.append(connection)
            connected = len(self._connections) == len(self._models)
            await (self._link.serve(inbox, self._handle) if connected else self.run(inbox))

    async def _handle(self, request: CallModel | Compact, scope: trio.CancelScope) -> Done:
        self._streamed.clear()
        self._model, done = request.model, None
        with scope, suppress(BudgetSpent):  # the SessionActor sees that for itself
            await trio.lowlevel.checkpoint_if_cancelled()
            if isinstance(request, CallModel):
                done = request.done(await self._call(request))
            else:
                done = request.done(await self._compact(request))
        done = done or self._cut_short(request)
        while self._unfinished:
            await self._link.post(Charge(self._unfinished.pop(0)))
        return done

    def _cut_short(self, request: CallModel | Compact) -> Done:
        """The reply to a request that was cancelled: the text that had come, if any."""
        if not (isinstance(request, CallModel) and self._streamed):
            return request.done(None)
        partial = Completion(message=Assistant(text="".join(self._streamed)), ending=Ending.CUT)
        entry = self._unfinished.pop() if self._unfinished else self._entry("turn", request.estimate, partial, turns=0)
        return request.done(Replied(completion=partial, entry=evolve(entry, purpose="turn"), interrupted=True))

    async def _complete(self, prompt: Prompt, on_delta: OnDelta, estimate: int, turns: int) -> ModelReply:
        """Call the model and check the reply, as a port may be the caller's code. Charge it before the next await."""
        async with self._reserved(prompt, estimate, turns) if self._ports.shared_budgets else nullcontext():
            connection = self._connections[self._model]
            try:
                if hook := self._hook:
                    reply = await hook.complete(connection, prompt, on_delta, partial(self._charge_extra, estimate))
                else:
                    reply = await connection.complete(prompt, on_delta)
            finally:
                while prompt.unfinished:
                    self._unfinished.append(self._unfinished_entry(estimate, prompt.unfinished.pop(0)))
        if isinstance(reply, ModelReply):
            return reply
        who = "The model port or its hook" if self._hook else "The model port"
        return Failure(message=f"{who} returned {type(reply).__name__}, not a Completion, Overflow or Failure.")

    @asynccontextmanager
    async def _reserved(self, prompt: Prompt, estimate: int, turns: int) -> AsyncIterator[None]:
        """Set aside the most that a call can use, in each shared budget."""
        most = Tokens(input=estimate, output=prompt.max_output)
        entry = reconcile("", most, None, self._models[self._model].capabilities.prices)
        async with AsyncExitStack() as reserved:
            for budget in self._ports.shared_budgets:
                await budget.reserve(Usage().plus(entry, turns), reserved, self._link.queued)
            yield

    async def _charge_extra(self, estimate: int, reply: Completion) -> None:
        await self._link.post(Charge(self._entry("hook", estimate, reply, turns=0)))

    def _unfinished_entry(self, estimate: int, reply: Completion) -> Entry:
        """The entry for a reply that was cut short. A count that came with its start misses most of its output."""
        if tokens := reply.tokens:
            reply = evolve(reply, tokens=evolve(tokens, output=max(tokens.output, self._output_of(reply))))
        return self._entry("unfinished", estimate, reply, turns=0)

    async def _call(self, request: CallModel) -> Replied | Overflow | Failure:
        prompt = request.prompt
        reply = await self._complete(prompt, self._on_delta, request.estimate, turns=1)
        if not isinstance(reply, Completion):
            return await self._failed(reply) if isinstance(reply, Failure) else reply
        entry = self._entry("turn", request.estimate, reply, turns=1)
        self._filtered = self._filtered + 1 if reply.ending is Ending.FILTERED else 0
        if reply.ending is Ending.REFUSED or self._filtered == MAX_FILTERED:
            self._filtered = 0
            await self._link.post(Charge(entry))
            return await self._failed(Failure(message=self._refusal(reply)))
        only_text = reply.ending is Ending.COMPLETE and not reply.message.calls
        if only_text and holds_call(reply.message.text, [tool.name for tool in prompt.tools]):
            reply = evolve(reply, ending=Ending.CALL_AS_TEXT)
        if notice := _NOTICES.get(reply.ending):
            await self._link.post(Emit(Notice(message=notice)))
        return Replied(completion=self._with_unique_ids(reply), entry=entry)

    async def _failed(self, failure: Failure) -> Failure:
        """Void the text that has come, if another model is to take the call."""
        if self._streamed and self._model + 1 < len(self._models):
            await self._on_delta(ReplyRestarted(reason="A fallback model takes over", attempt=1, delay=0))
        return failure

    def _refusal(self, reply: Completion) -> str:
        what = "refused to answer" if reply.ending is Ending.REFUSED else "was stopped by its provider's content filter"
        return f"{self._models[self._model].port.name} {what}: {reply.why.rstrip('.') or 'no reason was given'}."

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
        estimated, model = Tokens(input=estimate, output=self._output_of(reply)), self._models[self._model]
        entry = reconcile(purpose, estimated, reply.tokens, model.capabilities.prices, reply.cost)
        for budget in self._ports.shared_budgets:
            budget.charge(entry, turns)
        return evolve(entry, model=model.port.name) if self._model else entry

    def _output_of(self, reply: Completion) -> int:
        count = self._ports.context.count
        return count(reply.message) + (count(reply.reasoning) if reply.reasoning else 0)

    async def _compact(self, request: Compact) -> Compacted:
        last: str | Failure | None = None

        async def summarize(system: str, text: str) -> str | None:
            nonlocal last
            if request.hint:
                system += f"\n\nThe user asks this of the summary: {request.hint}"
            last = await self._summary(system, text, request.room // SUMMARY_SHARE)
            return last if isinstance(last, str) else None

        compaction = await self._ports.context.compact(
            request.messages,
            request.recap,
            request.room - request.fixed_tokens,
            summarize if request.may_summarize else None,
            thorough=request.thorough,
        )
        if isinstance(last, Failure):
            return Compacted(compaction=compaction, summary="", failure=last.message)
        return Compacted(compaction=compaction, summary=last)

    async def _summary(self, system: str, text: str, limit: int) -> str | Failure:
        """The summary, which is empty if the provider works but gave none that can be used."""
        prompt = Prompt(
            system=system,
            tools=(),
            messages=(User(text=text),),
            max_output=min(limit, self._models[self._model].capabilities.max_output),
            epoch=next(self._summary_epochs),
            session_id=self._session_id,
        )
        await self._link.post(Sent(kind="summary", system=system, messages=prompt.messages))
        estimate = self._ports.context.count(system + text)
        reply = await self._complete(prompt, ignore_delta, estimate, turns=0)
        if not isinstance(reply, Completion):
            return reply if isinstance(reply, Failure) else ""
        await self._link.post(Charge(self._entry("summary", estimate, reply, turns=0)))
        if reply.ending in (Ending.REFUSED, Ending.FILTERED):
            return Failure(message=self._refusal(reply))
        return reply.message.text.strip() if reply.ending in (Ending.COMPLETE, Ending.CUT) else ""
