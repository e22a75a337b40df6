"""The core's Context port: what one run's model is shown, from the first prompt through every compaction."""

from collections.abc import Awaitable, Callable, Collection, Sequence

import trio
from attrs import evolve, frozen

from quintet_actors.ports import Compaction, Setup, Summarize
from quintet_actors.ports.environment import Notify
from quintet_actors.ports.model import Prompt
from quintet_actors.ports.tool import Access, Tool
from quintet_actors.state.ledger import Estimate
from quintet_actors.state.transcript import Assistant, Message, User
from quintet_actors.text import redacted

from ..util.tokens import count_message, count_text
from .compaction import compact
from .composer import Composer


@frozen(kw_only=True)
class Opening:
    system: str
    tools: Sequence[Tool]
    notes: tuple[User, ...] = ()


Gather = Callable[[Notify], Awaitable[Opening]]
Nested = Callable[[str, Collection[str]], Awaitable[Sequence[User]]]


class RunContext:
    """`gather` finds what a run opens with, and `nested` the instructions of a folder that it touches."""

    _composer: Composer

    def __init__(self, gather: Gather, nested: Nested | None, secrets: tuple[str, ...] = ()) -> None:
        self._gather, self.nested, self._secrets = gather, nested, secrets

    @property
    def system(self) -> str:
        return self._composer.system

    async def prepare(self, notify: Notify) -> Setup:
        await trio.lowlevel.checkpoint_if_cancelled()
        opening = await self._gather(notify)
        tools = {tool.spec.name: tool for tool in opening.tools}
        # Both quote files, and a file may hold the key.
        self._composer = Composer(redacted(opening.system, self._secrets), tuple(tool.spec for tool in tools.values()))
        notes = tuple(evolve(note, text=redacted(note.text, self._secrets)) for note in opening.notes)
        return Setup(tools=tools, notes=notes)

    def compose(self, messages: tuple[Message, ...], epoch: int, max_output: int) -> Prompt:
        return self._composer.compose(messages, epoch, max_output)

    def estimate(self, messages: tuple[Message, ...], epoch: int) -> Estimate:
        return self._composer.estimate(messages, epoch)

    def count(self, message: Assistant | str) -> int:
        return count_text(message) if isinstance(message, str) else count_message(message)

    async def touched(self, access: Access, kept: Collection[str]) -> Sequence[User]:
        return await self.nested(access.target, kept) if self.nested else ()

    async def compact(
        self, messages: tuple[Message, ...], recap: str, room: int, summarize: Summarize | None, *, thorough: bool
    ) -> Compaction:
        return await compact(messages, recap, room - self._composer.fixed_tokens, summarize, thorough=thorough)
