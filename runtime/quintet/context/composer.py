"""The composer puts the prompt together and trims it to its budget. It discovers nothing and searches nothing."""

from collections.abc import Iterable, Sequence

from quintet_actors.ports.model import Prompt, ToolSpec
from quintet_actors.state.ledger import Estimate
from quintet_actors.state.transcript import Message, User
from quintet_actors.text import clip

from ..util.interning import interned
from ..util.tokens import count_message, count_text, count_tools

# The share of the window that instructions and skills may take together, and that the repository's parts may.
INSTRUCTIONS_SHARE, REPOSITORY_SHARE = 1 / 5, 1 / 12
# Less than this of a part says nothing.
LEAST_TOKENS = 40


class Composer:
    """Builds a run's prompts. The system prompt and tools are fixed, so each extends the last and caches stay warm."""

    def __init__(self, system: str, tools: tuple[ToolSpec, ...]) -> None:
        self.system, self._tools = system, tools
        self._system_tokens, self._tool_tokens = count_text(system), count_tools(tools)
        self._epoch: int | None = None
        self._counted = self._conversation = self._kept = 0

    @property
    def fixed_tokens(self) -> int:
        return self._system_tokens + self._tool_tokens

    def compose(self, messages: tuple[Message, ...], epoch: int, max_output: int, session_id: str) -> Prompt:
        return Prompt(
            system=self.system,
            tools=self._tools,
            messages=messages,
            max_output=max_output,
            epoch=epoch,
            session_id=session_id,
        )

    def estimate(self, messages: tuple[Message, ...], epoch: int) -> Estimate:
        if epoch != self._epoch:
            self._epoch, self._counted, self._conversation, self._kept = epoch, 0, 0, 0
        for message in messages[self._counted :]:
            if isinstance(message, User) and message.keep:
                self._kept += count_message(message)
            else:
                self._conversation += count_message(message)
        self._counted = len(messages)
        return Estimate(prompt=self._conversation, injected=self._system_tokens + self._kept, tools=self._tool_tokens)


def system_prompt(own: Iterable[str], found: Sequence[str], window: int) -> str:
    """Join Quintet's and the caller's `own` text, which stays whole, and what was `found` in files, cut to fit."""
    return interned("\n\n".join(filter(None, [*own, *within(found, int(window * INSTRUCTIONS_SHARE))])))


def repository_text(parts: Sequence[tuple[str, str]], window: int) -> str:
    return "\n\n".join(within([f"{title}:\n{text}" for title, text in parts], int(window * REPOSITORY_SHARE)))


def within(parts: Iterable[str], tokens: int) -> list[str]:
    """The parts in order, until the budget is spent. A cut is marked."""
    kept: list[str] = []
    for part in filter(None, parts):
        if tokens < LEAST_TOKENS:
            return [*kept, "[... more left out for want of room ...]"]
        kept.append(shortened(part, tokens))
        tokens -= count_text(kept[-1])
    return kept


def shortened(text: str, tokens: int) -> str:
    size, tokens = count_text(text), max(tokens, 0)
    return text if size <= tokens else clip(text, len(text) * tokens // size)
