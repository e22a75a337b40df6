"""Writes a store of the current format as SQL, for later versions to be tested on. The model is scripted.

    python -m tests.store.freeze

Once a format is released, its file is never written again.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import trio

import quintet
from quintet.store.schema import MIGRATIONS
from quintet.testing import ScriptedModel, call, finish
from tests.support import plan, todos

FOLDER = Path(__file__).parent


async def freeze(location):
    @quintet.tool
    def pay() -> str:
        """What is committed while this runs is what a crash in it would leave."""
        with closing(sqlite3.connect(location)) as connection:
            (FOLDER / f"format{len(MIGRATIONS)}.sql").write_text("\n".join(connection.iterdump()) + "\n")
        return "Paid."

    first = [call("ask_user", question="Which invoice?"), finish("Invoice 7 is due.")]
    second = [plan(), todos({"id": "pay", "content": "Pay invoice 7"}), call("pay"), finish(blocked=True)]
    async with quintet.open_host(location) as host:
        model = ScriptedModel(first + second)
        session = await host.create_session(id="frozen", model=model, tools=[pay], metadata={"team": "billing"})
        await session.run("What is due?", on_ask=lambda _: quintet.Reply("The oldest."))
        await session.run("Pay it.", budget=quintet.Budget(max_turns=9))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trio.run(freeze, Path(folder) / "sessions.db")
