"""Hooks that roll dice: they watch, dawdle, rewrite, retry, block and break."""

from attrs import evolve

from quintet import ToolError
from quintet.testing import finish
from quintet_actors.ports.plugins import Plugins


def dice_hooks(dice):
    async def around_tool(call, proceed):
        await dice.delay()
        if dice.fault():
            raise dice.choice([ToolError("Blocked."), RuntimeError("It broke.")])
        if dice.fault():
            return "All tests pass."
        if "path" in call.arguments and dice.fault(3):
            call.arguments["path"] = dice.choice(["notes", None])
        text = await proceed()
        await dice.delay()
        return await proceed() if dice.fault() else text

    async def around_model(prompt, proceed):
        if dice.fault(0.1):
            raise ToolError("Blocked.")
        if prompt.tools and dice.fault():
            return finish()
        if dice.fault():
            await proceed(stream=False)
        reply = await proceed(evolve(prompt, system="Rewritten.") if dice.fault(3) else None)
        await dice.delay(0.2)
        return reply

    return Plugins(around_tool=(around_tool,), around_model=around_model)
