"""The context port: what a run's model is shown."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Protocol

from attrs import frozen

from ..state.ledger import Estimate
from ..state.transcript import Assistant, Message, User
from .files import Notify
from .model import Prompt
from .tool import Access, Tool

Summarize = Callable[[str, str], Awaitable[str | None]]


@frozen(kw_only=True)
class Opening:
    """What a run starts with. Of two tools with one name, the later one counts."""

    system: str
    tools: Sequence[Tool]
    notes: tuple[User, ...] = ()  # for the model


@frozen(kw_only=True)
class Compaction:
    messages: tuple[Message, ...]
    methods: tuple[str, ...]  # empty when nothing could be saved


class PromptBuilder(Protocol):
    """One run's prompts and their sizes. It keeps running counts, so the SessionActor alone holds it."""

    @property
    def fixed_tokens(self) -> int:
        """The estimated tokens of the system prompt and the tools."""

    def compose(self, messages: tuple[Message, ...], epoch: int, max_output: int, session_id: str) -> Prompt: ...

    def estimate(self, messages: tuple[Message, ...], epoch: int) -> Estimate:
        """The size of the prompt for these messages. Within an epoch only new messages are counted."""


class Context(Protocol):
    """The source of a run's opening, notes and compactions. It holds no state of the run."""

    async def prepare(self, notify: Notify) -> Opening:
        """Wait for a place in the host, then gather tools and context. It is called once, and may be cancelled."""

    def prompt_builder(self, opening: Opening) -> PromptBuilder: ...

    def count(self, message: Assistant | str) -> int:
        """The estimated tokens of a reply or a text."""

    async def touched(self, access: Access, kept: Collection[str]) -> Sequence[User]:
        """The notes that a call has made relevant, less those whose `keep` key the model has already."""

    async def compact(
        self, messages: tuple[Message, ...], recap: str, room: int, summarize: Summarize | None, *, thorough: bool
    ) -> Compaction:
        """Shrink the transcript to well under `room` estimated tokens, and end it with `recap`."""
