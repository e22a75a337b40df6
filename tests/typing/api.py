"""The public API under a type checker. `make lint` checks this with mypy and pyright; it is never run.

Each ignore marks a mistake that must be caught: one that is not needed fails the check.
"""
# pyright: reportUnnecessaryComparison=true, reportUnnecessaryTypeIgnoreComment=true

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import assert_type

import quintet
from quintet import events


def payloads_narrow(event: quintet.Event) -> None:
    match event.payload:
        case events.ToolFinished(error=error) as finished:
            assert_type(error, bool)
            print(finished.outptu)  # type: ignore[attr-defined]
        case quintet.Result():
            assert_type(event.payload.usage, quintet.Usage)
    print(event.payload.text)  # type: ignore[union-attr]


def names_narrow(event: quintet.Event) -> None:
    if event.type == "text_detla":  # type: ignore[comparison-overlap]
        pass
    if event.type == "text_delta":
        assert_type(event.payload, events.TextDelta)


class Echo:
    """A model port, from exported names alone."""

    name = "echo"
    capabilities = quintet.Capabilities(window=8000, max_output=1000)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[quintet.Connection]:
        yield self

    async def complete(
        self, prompt: quintet.Prompt, on_delta: quintet.OnDelta
    ) -> quintet.Completion | quintet.Overflow | quintet.Failure:
        assert_type(prompt.tools[0], quintet.ToolSpec)
        last: quintet.Message = prompt.messages[-1]
        delta: quintet.Delta = events.TextDelta(text=last.text)
        await on_delta(delta)
        return quintet.Completion(message=quintet.Assistant(text=last.text), tokens=quintet.Tokens(input=1, output=1))


class Logged(quintet.ModelWrapper):
    async def complete(
        self, inner: quintet.Connection, prompt: quintet.Prompt, on_delta: quintet.OnDelta
    ) -> quintet.Completion | quintet.Overflow | quintet.Failure:
        print(len(prompt.messages))
        return await inner.complete(prompt, on_delta)


async def options(host: quintet.Host) -> None:
    rules = {"deny": ["shell(git push *)"]}
    await host.create_session(model=Echo(), rules=rules, sandbox={"mode": "required", "network": True})
    await host.create_session(model=Logged(await host.open_model("openai:gpt-5")), sandbox="off")
    session = await host.open_session("s", rules=quintet.Rules(ask=["tool(refund)"]), sandbox=quintet.Sandbox())
    result = await session.run("Go.", budget={"max_cost": 1}, shared_budget=quintet.SharedBudget(max_cost=50))
    assert_type(result, quintet.Result)
    await session.run("Go.", cheks=["pytest"])  # type: ignore[call-arg]
