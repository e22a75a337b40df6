"""A tool round trip, a follow-up and a cache check against real providers. `make test-live` runs it.

Each provider whose variable is set gets one cheap model. LIVE_MODELS names others, as PROVIDER:NAME[=URL].
"""

import os
import secrets

import pytest

import quintet
from quintet import Budget, Model
from tests.support import events_of

USUAL = {
    "openai:gpt-6-luna": "OPENAI_API_KEY",
    "anthropic:claude-haiku-5-5": "ANTHROPIC_API_KEY",
    "gemini:gemini-flash-latest": "GEMINI_API_KEY",
    "deepseek:deepseek-flash": "DEEPSEEK_API_KEY",
    "qwen:qwen-flash": "DASHSCOPE_API_KEY",
    "openrouter:anthropic/claude-haiku-4.5": "OPENROUTER_API_KEY",
    "groq:openai/gpt-oss-20b": "GROQ_API_KEY",
    "mistral:mistral-small-latest": "MISTRAL_API_KEY",
    "bedrock:global.anthropic.claude-haiku-4-5-20251001-v1:0": "AWS_BEARER_TOKEN_BEDROCK",
    "vertex:claude-haiku-4-5@20251001": "ANTHROPIC_VERTEX_PROJECT_ID",
    "azure:gpt-6-luna": "AZURE_OPENAI_ENDPOINT",
}
MODELS = dict.fromkeys(os.environ.get("LIVE_MODELS", "").split()) or USUAL
# A hosted cache takes no prompt under 4,096 tokens or so. A local server takes any, and reads slowly.
PADDING = "\n".join(f"Shelf {n} of the store holds {n * 7 % 90} boxes of part {n * 131 % 997}." for n in range(350))
# Enough for a model of 135 million parameters to follow.
EXAMPLE = (
    'User: Look up the code for "{0}".\nAssistant: <tool_call>\n'
    '{{"name": "look_up", "arguments": {{"word": "{0}"}}}}\n</tool_call>'
)


@pytest.fixture
def empty_home():
    """These tests need the user's keys and cloud profiles."""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("named", MODELS)
async def test_a_tool_round_trip_a_follow_up_and_the_cache(tmp_path, named):
    if (variable := MODELS[named]) and not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    name, _, url = named.partition("=")
    code, asked = str(1000 + secrets.randbelow(9000)), []

    @quintet.tool
    async def look_up(word: str) -> str:
        """Give the code for a word."""
        asked.append(word)
        return f"The code is {code}."

    local = url or name.startswith("ollama:")
    model = Model(
        name, base_url=url or None, max_output=100 if local else 2000, extra_body={"temperature": 0} if local else None
    )
    instructions = "\n".join(map(EXAMPLE.format, ["oak", "fir", "ash"])) if local else PADDING
    async with quintet.open_host(store=tmp_path / "store.db", config=quintet.Config()) as host:
        session = await host.create_session(
            model=model, tools=[look_up], builtin_tools=False, instructions=instructions
        )
        first = await session.run('Look up the code for "elm".', budget=Budget(max_turns=4))
        second = await session.run("Which code did you find? Say it again.", budget=Budget(max_turns=3))
        events = await events_of(session)
    entries = [event.payload.entry for event in events if event.type == "ledger_reconciled"]
    print(*(entry.reconciled for entry in entries), first.answer, second.answer, sep="\n")
    assert (first.error, second.error) == (None, None)
    assert asked, "the tool was not called"
    assert code in second.answer
    assert all(entry.observed and not entry.anomaly for entry in entries)
    assert any(entry.reconciled.cache_read for entry in entries[1:]), "no call was served from the cache"
