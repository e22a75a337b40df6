"""A provider's model inside a port of the caller's, on Trio and on asyncio. The provider is a loopback server."""

import asyncio

import pytest
import trio

import quintet
from tests.providers.kit import KEY, chat, chunk, serve


class Shouting(quintet.ModelWrapper):
    async def complete(self, inner, prompt, on_delta):
        async def louder(delta):
            await on_delta(quintet.events.TextDelta(text=delta.text.upper()))

        return await inner.complete(prompt, louder)


@pytest.mark.parametrize("library", ["trio", "asyncio"])
async def test_a_wrapped_model_streams_and_keeps_its_window_prices_and_secrets(nursery, library):
    server = await serve(nursery, [chat(chunk(content="hello"))])
    model = quintet.Model(
        "openai:m", base_url=server.url, api_key=KEY, context_window=9000, price={"input": 1, "output": 1}
    )

    async def main(open_host):
        async with open_host(":memory:") as host:
            seen = []
            host.observe(seen.append)
            wrapper = Shouting(await host.open_model(model))
            result = await (await host.create_session(model=wrapper)).run("Greet.", budget={"max_cost": 1})
        assert (result.answer, wrapper.secrets, wrapper.capabilities.window) == ("hello", (KEY,), 9000)
        assert result.usage.cost > 0
        assert [event.payload.text for event in seen if event.type == "text_delta"] == ["HELLO"]

    if library == "trio":
        await main(quintet.open_host)
    else:
        await trio.to_thread.run_sync(lambda: asyncio.run(main(quintet.aio.open_host)))
