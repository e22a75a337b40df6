"""The caller's own code inside a run: hooks around calls, and checks on the answer."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from attrs import define, field, frozen

from .model import Completion, Failure, Overflow, Prompt


@define(kw_only=True)
class HookedCall:
    """A tool call, as `around_tool` sees it."""

    id: str
    name: str
    arguments: dict[str, Any]
    context: Any  # the object that the session was opened with, as `context=`
    session_id: str
    run_id: str
    workspace: str | None
    failed: bool = False  # after `proceed`: whether its result is an error


class ProceedWithCall(Protocol):
    async def __call__(self, arguments: Mapping[str, Any] | None = None) -> str:
        """Validate, judge and run the call, perhaps with other arguments. Gives its result's text, even an error's."""


class ProceedWithPrompt(Protocol):
    async def __call__(self, prompt: Prompt | None = None, *, stream: bool = True) -> Completion | Overflow | Failure:
        """Call the model, perhaps with another prompt. Without `stream`, nobody sees the reply before the hook does."""


AroundTool = Callable[[HookedCall, ProceedWithCall], Awaitable[str]]
AroundModel = Callable[[Prompt, ProceedWithPrompt], Awaitable[Completion | Overflow | Failure]]


@frozen(kw_only=True)
class Claim:
    """The model's claim to be done, as a function that checks it sees it."""

    answer: str
    output: Any  # of the run's `output` type, or None
    workspace: str | None
    context: Any  # the object that the session was opened with


@frozen(kw_only=True)
class Plugins:
    around_tool: tuple[AroundTool, ...] = ()  # the outermost first
    around_model: AroundModel | None = None
    parse_output: Callable[[str], Awaitable[Any]] | None = None  # from JSON; ToolError says what is wrong with it
    functions: Mapping[str, Callable[[Claim], Awaitable[object]]] = field(factory=dict)
