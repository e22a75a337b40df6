"""A false "done" is sent back, and the real fix is accepted. The model is scripted; the rest is real."""

import sys
import tempfile
from pathlib import Path

import trio

import quintet
from quintet.testing import ScriptedModel, call, finish

# For a real model, pass model="anthropic:claude-sonnet-4-5" instead.
MODEL = ScriptedModel(
    [finish("It works now."), call("edit_file", path="calc.py", old="a - b", new="a + b"), finish("add() subtracted.")]
)
CHECK = quintet.Check([sys.executable, "-c", "from calc import add; assert add(2, 3) == 5"])


async def main(workspace: Path) -> None:
    async with quintet.open_host(store=":memory:") as host:
        session = await host.create_session(workspace, model=MODEL)
        run = await session.start("Make add() correct.", checks=[CHECK])
        async with run.events() as events:
            async for event in events:
                if isinstance(verdict := event.payload, quintet.events.AcceptanceDecided):
                    print(f"{verdict.answer!r}: {verdict.status}")
        result = await run.result()
        print(result.outcome, "verified by", result.verified_by)
        print(await session.diff())


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "calc.py").write_text("def add(a, b):\n    return a - b\n")
    trio.run(main, Path(folder))
