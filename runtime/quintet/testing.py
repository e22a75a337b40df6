"""A scripted model, for testing with Quintet: everything else in the run is real."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

from quintet_actors.events import TextDelta
from quintet_actors.ports.model import Completion, Connection, Failure, OnDelta, Overflow, Prompt
from quintet_actors.state.ledger import Capabilities, Price
from quintet_actors.state.transcript import Assistant, ToolCall

__all__ = ["ScriptedModel", "call", "finish", "say", "together"]

Reply = Completion | Overflow | Failure
Step = Reply | Callable[[Prompt], Reply | Awaitable[Reply]]


def say(text: str) -> Completion:
    return Completion(message=Assistant(text=text))


def call(tool: str, /, **arguments: Any) -> Completion:
    return Completion(message=Assistant(calls=(ToolCall(id="", name=tool, arguments=json.dumps(arguments)),)))


def finish(summary: str = "Done.", *, blocked: bool = False, output: Any = None) -> Completion:
    more = ({"blocked": True} if blocked else {}) | ({} if output is None else {"output": output})
    return call("finish", summary=summary, **more)


def together(*replies: Completion) -> Completion:
    """One reply with the text and the calls of all of these."""
    text = "".join(reply.message.text for reply in replies)
    return Completion(message=Assistant(text=text, calls=tuple(c for reply in replies for c in reply.message.calls)))


class ScriptedModel:
    """Plays a script of replies in order, and fails the run if it ends too soon.

    A step may be a function of the prompt, sync or async. So may the whole script, which then answers every turn.
    Requests for a compaction summary get `summary`. `prompts` holds the other requests, unless `record` is off.
    """

    name = "scripted"

    def __init__(
        self,
        script: Iterable[Step] | Callable[[Prompt], Reply | Awaitable[Reply]],
        *,
        summary: Step | None = None,
        context_window: int = 200_000,
        price: Price | None = None,
        record: bool = True,
    ) -> None:
        self._script = iter(lambda: script, None) if callable(script) else iter(script)
        self._summary, self._record = summary or say("A scripted summary of the earlier steps."), record
        self.capabilities = Capabilities(window=context_window, max_output=8192, prices=(price,) if price else ())
        self.prompts: list[Prompt] = []

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        return nullcontext(self)

    async def complete(self, prompt: Prompt, on_delta: OnDelta) -> Reply:
        if prompt.tools and self._record:
            self.prompts.append(prompt)
        step = next(self._script, Failure(message="The script has ended.")) if prompt.tools else self._summary
        made = step(prompt) if callable(step) else step
        reply = made if isinstance(made, Completion | Overflow | Failure) else await made
        if isinstance(reply, Completion) and reply.message.text:
            await on_delta(TextDelta(text=reply.message.text))
        return reply

    def seen(self, turn: int = -1) -> str:
        """All the text that the model was sent on a turn, counted from 0."""
        prompt = self.prompts[turn]
        arguments = (c.arguments for m in prompt.messages if isinstance(m, Assistant) for c in m.calls)
        return "\n".join([prompt.system, *(message.text for message in prompt.messages), *arguments])
