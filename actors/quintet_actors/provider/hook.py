"""The caller's hook around model calls. Whatever it does, each real call is charged, and what was sent is kept."""

from collections.abc import Awaitable, Callable
from itertools import count

from attrs import evolve

from ..errors import ToolError, describe
from ..ports.model import Completion, Connection, Failure, ModelReply, OnDelta, Prompt, Sent, ignore_delta
from ..ports.plugins import AroundModel
from ..session_link import SessionLink


class ModelHook:
    def __init__(self, hook: AroundModel, link: SessionLink) -> None:
        self._hook, self._link = hook, link
        self._sent = self._recorded = Prompt(system="", tools=(), messages=(), max_output=0, epoch=0)
        self._epochs = count(1)

    async def complete(
        self, connection: Connection, given: Prompt, on_delta: OnDelta, charge: Callable[[Completion], Awaitable[None]]
    ) -> object:
        """The hook's reply, with the usage of its last real call. Any other real calls go to `charge`."""
        real: list[Completion] = []

        async def proceed(prompt: Prompt | None = None, *, stream: bool = True) -> ModelReply:
            if (prompt := prompt or given) != given:
                await self._record(prompt)
            prompt = evolve(self._in_epoch(prompt), unfinished=given.unfinished)
            reply = await connection.complete(prompt, on_delta if stream else ignore_delta)
            if isinstance(reply, Completion):
                real.append(reply)
            return reply

        try:
            reply: object = await self._hook(given, proceed)
            if isinstance(reply, Completion) and real:
                last = real.pop()
                return evolve(reply, tokens=last.tokens, cost=last.cost)
            return evolve(reply, tokens=None, cost=0.0) if isinstance(reply, Completion) else reply
        except Exception as error:
            what = "blocked the call" if isinstance(error, ToolError) else "failed"
            return Failure(message=f"around_model {what}: {describe(error)}")
        finally:
            for each in real:
                await charge(each)

    def _in_epoch(self, prompt: Prompt) -> Prompt:
        """The prompt with its epoch: a new one unless it extends the last, as a provider encodes only what is new."""
        last, messages = self._sent, tuple(prompt.messages)
        same = (prompt.system, prompt.tools, messages[: len(last.messages)]) == (last.system, last.tools, last.messages)
        self._sent = evolve(prompt, messages=messages, epoch=last.epoch if same else next(self._epochs))
        return self._sent

    async def _record(self, prompt: Prompt) -> None:
        last, self._recorded = self._recorded, prompt
        pairs = list(zip(last.messages, prompt.messages, strict=False))
        kept = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
        system = None if prompt.system == last.system else prompt.system
        tools = None if prompt.tools == last.tools else tuple(prompt.tools)
        messages = tuple(prompt.messages[kept:])
        await self._link.post(Sent(kind="rewritten", system=system, tools=tools, kept=kept, messages=messages))
