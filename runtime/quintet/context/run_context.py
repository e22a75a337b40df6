"""The core's Context port: what one run's model is shown, from the first prompt through every compaction."""

from collections.abc import Awaitable, Callable, Collection, Sequence

import trio
from attrs import evolve, field, frozen

from quintet_actors.ports.context import Opening
from quintet_actors.ports.files import Notify
from quintet_actors.ports.tool import Access
from quintet_actors.state.transcript import Assistant, User
from quintet_actors.text import redacted

from ..util.tokens import count_message, count_text
from .compaction import compact
from .composer import Composer


@frozen
class RunContext:
    """`gather` finds what a run opens with, and `nested` the instructions of a folder that it touches."""

    gather: Callable[[Notify], Awaitable[Opening]]
    nested: Callable[[str, Collection[str]], Awaitable[Sequence[User]]] | None
    secrets: tuple[str, ...] = field(default=(), repr=False)

    async def prepare(self, notify: Notify) -> Opening:
        await trio.lowlevel.checkpoint_if_cancelled()
        opening = await self.gather(notify)
        # The system prompt and the notes quote files, and a file may hold the key.
        return Opening(
            system=redacted(opening.system, self.secrets),
            tools=tuple({tool.spec.name: tool for tool in opening.tools}.values()),
            notes=tuple(evolve(note, text=redacted(note.text, self.secrets)) for note in opening.notes),
        )

    def prompt_builder(self, opening: Opening) -> Composer:
        return Composer(opening.system, tuple(tool.spec for tool in opening.tools))

    def count(self, message: Assistant | str) -> int:
        return count_text(message) if isinstance(message, str) else count_message(message)

    async def touched(self, access: Access, kept: Collection[str]) -> Sequence[User]:
        return await self.nested(access.target, kept) if self.nested else ()

    compact = staticmethod(compact)
