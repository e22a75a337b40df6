"""`spawn_agent`: handing a task to a sub-agent."""

from typing import Literal

from quintet_actors.ports.tool import MAY_WRITE, Effect, Subagent, Tool, ToolContext, ToolOutput
from quintet_actors.state.result import Outcome

from ..context.prompts import ROLES
from .define import define

_NEVER = frozenset({"spawn_agent", "ask_user", "checkpoint"})


@define(lambda call: Effect.FILES if call.role == "coder" else Effect.READ)
async def spawn_agent(role: Literal["researcher", "coder", "reviewer"], task: str, context: ToolContext) -> ToolOutput:
    """Hand a task to a sub-agent and get its report. It sees none of this conversation, so say all it needs.
    Researchers and reviewers only read, and several in one turn run side by side. A coder may edit and run commands."""
    may_write = role == "coder"

    def may_use(tool: Tool) -> bool:
        name = tool.spec.name
        return name not in _NEVER and (may_write or (tool.effect not in MAY_WRITE and name != "job"))

    result = await context.run_subagent(Subagent(task=task, role=ROLES[role], may_use=may_use, may_write=may_write))
    text = f"The {role} stopped with {result.reason}. {result.message}\n\n{result.answer}"
    return ToolOutput(text=text.strip(), error=result.outcome is not Outcome.ACCEPTED)
