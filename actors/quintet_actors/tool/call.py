"""One call on its way from validation to its result."""

from collections.abc import Mapping
from typing import Any

from ..errors import ToolError, describe
from ..ports.tool import Effect, Tool, ToolContext, ToolOutput
from ..state.transcript import ToolCall

FINISH = "finish"
NOT_YET = "Not yet: finish counts only as the one call of a whole reply, with valid arguments. Call it again."
NOT_RUN = "Not run: the run was stopped first."
CUT_SHORT = "Stopped before it finished. It may have done part of its work."
OUTCOME_UNKNOWN = (
    "Outcome unknown: Quintet was stopped while this call may have been running, and did not run it again. "
    "Check what it did before you repeat it."
)


def left_open(index: int) -> str:
    """The result of the nth call that a crash left open.

    An intent is committed together with all earlier results, so only the first can have started.
    """
    return NOT_RUN if index else OUTCOME_UNKNOWN


def refusal(text: str) -> ToolOutput:
    return ToolOutput(text=text, error=True)


class PendingCall:
    """A call of the running batch. A bad one has its `output` from the start, and counts as a read."""

    __slots__ = (
        "alone",
        "arguments",
        "context",
        "counted",
        "effect",
        "id",
        "name",
        "output",
        "started",
        "tool",
        "written",
    )
    tool: Tool

    def __init__(self, call: ToolCall, tools: Mapping[str, Tool], context: ToolContext) -> None:
        self.id, self.name, self.context = call.id, call.name, context
        self.written = call.arguments  # JSON, as the model wrote it
        self.arguments: Any = call.arguments
        self.effect = Effect.READ
        self.output: ToolOutput | None = None
        self.started = False
        self.alone = True  # no background job was alive when it began to write
        self.counted = call.name != FINISH
        try:
            if call.name not in tools:
                raise ToolError(f"There is no tool named {call.name!r}. Use one of: {', '.join(tools)}.")
            self.tool = tools[call.name]
            self.arguments = self.tool.parse(call.arguments)
            self.effect = self.tool.effect_of(self.arguments)
        except Exception as error:  # a parameter's own type may raise anything
            mistimed = call.name == FINISH and '"output"' in call.arguments  # the plain `finish` knows no typed answer
            self.output = refusal(NOT_YET if mistimed else describe(error))

    def skip(self, why: str) -> None:
        self.output, self.counted = refusal(why), False
