"""Finding what a run opens with: its tools, its system prompt and its first notes."""

from collections.abc import Sequence

from quintet_actors.messages import Start
from quintet_actors.ports.context import Opening
from quintet_actors.ports.tool import Tool
from quintet_actors.session.notes import note
from quintet_actors.state.checkpoint import RunSpec
from quintet_actors.state.transcript import KEEP_RUN, KEEP_TASK, User

from ..context import prompts
from ..context.composer import system_prompt
from ..options.session import SessionSpec
from ..permissions.rules import Rules
from ..tools.builtin import builtin_tools
from ..tools.replacements import under_builtin_rules


async def own_tools(session: SessionSpec, spec: RunSpec, rules: Rules) -> list[Tool]:
    """The built-in tools that the session asked for, and its custom ones, which replace any of the same name.

    A replacement that was not given again leaves a gap: the host's shell is no stand-in for a container's.
    """
    names = session.settings.builtin_tools
    if names is not None and (spec.approve_plan or spec.policy.plan_first):
        names = (*names, "plan")
    built_in = await builtin_tools(names, workspace=session.root is not None)
    missing = {*session.settings.custom_tools} - {tool.spec.name for tool in session.tools}
    kept = [tool for tool in built_in if tool.spec.name not in missing] if missing else built_in
    return [*kept, *(under_builtin_rules(tool, rules) for tool in session.tools)]


def plain_opening(session: SessionSpec, start: Start, tools: Sequence[Tool]) -> Opening:
    system = system_prompt(own_words(session, prompts.GENERAL), (), 0)
    return Opening(system=system, tools=tools, notes=contract_notes(start))


def own_words(session: SessionSpec, *quintets: str) -> list[str]:
    """How a system prompt begins: with Quintet's words or those in their place, then the caller's instructions."""
    settings = session.settings
    return [*(quintets if settings.system_prompt is None else [settings.system_prompt]), settings.instructions]


def contract_notes(start: Start) -> tuple[User, ...]:
    """The contract in words, unless the model of a resumed run has them already."""
    if start.one_off or not (text := prompts.briefing(start.checkpoint.terms)):
        return ()
    briefing = note(text, KEEP_RUN)
    for message in reversed((*start.messages, *start.checkpoint.notes) if start.resumed_from else ()):
        if message == briefing:
            return ()
        if isinstance(message, User) and message.keep == KEEP_TASK:
            break
    return (briefing,)
