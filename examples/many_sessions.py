"""A hundred sessions at once, each with its own tenant, a custom tool and an approval. The model is scripted."""

from collections import Counter

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish


@quintet.tool
async def refund(order: int, context: quintet.ToolContext) -> str:
    """Refund an order in full."""
    return f"Refunded order {order} of {context.context}."


async def approve(ask: quintet.Ask) -> quintet.Answer:
    return quintet.Allow() if isinstance(ask, quintet.events.PermissionRequested) else quintet.Deny()


async def serve(host: quintet.Host, order: int, outcomes: Counter[str]) -> None:
    session = await host.create_session(
        model=ScriptedModel([call("refund", order=order), finish("Refunded.")]),
        tools=[refund],
        builtin_tools=False,
        rules=quintet.Rules(ask=["tool(refund)"]),
        context=f"tenant-{order % 3}",
    )
    result = await session.run(f"Refund order {order}.", on_ask=approve, budget=quintet.Budget(max_turns=5))
    outcomes[result.outcome.value] += 1


async def main() -> None:
    outcomes = Counter[str]()
    async with quintet.open_host(store=":memory:") as host, trio.open_nursery() as nursery:
        for order in range(100):
            nursery.start_soon(serve, host, order, outcomes)
    print(dict(outcomes))


trio.run(main)
