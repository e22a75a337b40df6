"""What a tool can see and do besides its arguments."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..events import Answer, Ask
from ..ports.tool import Access, Effect
from ..state.checkpoint import RunSpec, TaskState
from ..state.transcript import User

if TYPE_CHECKING:
    from ..ports import Ports
    from .batch import Batch

T = TypeVar("T")


class ToolContext:
    """Given to a tool that has a parameter of this type.

    `session_id`, `run_id`, `call_id`, `workspace` and `context` are for every tool. The rest serves the built-in ones.
    """

    __slots__ = ("batch", "call_id", "events", "notes", "tool")

    def __init__(self, batch: "Batch", call_id: str, tool: str) -> None:
        self.batch, self.call_id, self.tool = batch, call_id, tool
        self.events: list[Any] = []  # payloads that are committed together with the call's result
        self.notes: list[User] = []  # shown to the model after the batch's results

    @property
    def session_id(self) -> str:
        return self.batch.actor.session_id

    @property
    def run_id(self) -> str:
        return self.batch.actor.run_id

    @property
    def workspace(self) -> str | None:
        return self.ports.workspace

    @property
    def context(self) -> Any:
        """The object that the session was opened with, as `context=`."""
        return self.ports.user_context

    @property
    def ports(self) -> "Ports":
        return self.batch.actor.ports

    @property
    def terms(self) -> RunSpec:
        return self.batch.actor.terms

    @property
    def kept(self) -> Collection[str]:
        """The `keep` keys of the notes that the model has."""
        return self.batch.actor.kept

    @property
    def work(self) -> TaskState:
        return self.batch.work

    @work.setter
    def work(self, work: TaskState) -> None:
        self.batch.work = work

    def use(self, service: type[T]) -> T:
        """The run's own instance of a class from the world, such as its folder or its shell."""
        return cast(T, self.ports.services[service])

    async def ask(self, ask: Ask) -> Answer:
        """Put a request to the person. It is denied when nobody can answer, and when it expires."""
        return await self.batch.actor.link.ask(ask)

    async def permit(self, access: Access, effect: Effect = Effect.READ) -> None:
        """Have a further access judged, such as a redirect's target. A denial raises ToolError."""
        await self.batch.permit(self, access, effect)
