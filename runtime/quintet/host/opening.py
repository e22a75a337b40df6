"""Finding what a run opens with: its tools, its system prompt and its first notes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import trio

from quintet_actors.messages import Start
from quintet_actors.ports import Notify
from quintet_actors.session.notes import note
from quintet_actors.state.checkpoint import Terms
from quintet_actors.state.transcript import KEEP_RUN, KEEP_TASK, User
from quintet_actors.tool.port import Tool

from ..context import prompts
from ..context.briefing import Opening
from ..context.composer import repository_text, system_prompt
from ..context.instructions import load_instructions
from ..context.repository import load_repository
from ..context.skills import Skills, load_skills
from ..security.permissions import Permissions
from ..tools.builtin import builtin_tools
from ..workspace.commands.processes import Processes
from ..workspace.folder import Folder
from .settings import Kit


async def own_tools(kit: Kit, terms: Terms) -> list[Tool]:
    """The built-in tools that the session asked for, and its custom ones, which replace any of the same name."""
    names = kit.settings.builtin_tools
    if names is not None and (terms.approve_plan or terms.policy.plan_first):
        names = (*names, "plan")
    load = partial(builtin_tools, names, workspace=kit.root is not None)
    return [*(load() if names == () else await trio.to_thread.run_sync(load)), *kit.tools]


def plain_opening(kit: Kit, start: Start, tools: Sequence[Tool]) -> Opening:
    system = system_prompt([prompts.GENERAL, kit.settings.instructions], (), 0)
    return Opening(system=system, tools=tools, notes=_contract_notes(start))


async def workspace_opening(
    kit: Kit, start: Start, tools: Sequence[Tool], window: int, services: dict[type, Any], notify: Notify
) -> Opening:
    """Adds the skills that it finds to `services`."""
    folder, guard, processes = services[Folder], services[Permissions], services[Processes]
    root, codes = folder.root, kit.settings.builtin_tools != ()
    instructions = await load_instructions(root, guard.readable)
    services[Skills] = skills = await load_skills(root, guard.readable)
    tools = [tool for tool in tools if skills or tool.spec.name != "load_skill"]
    warnings, notes = [*instructions.warnings, *skills.warnings], _contract_notes(start)
    if codes and start.prompt and not start.resumed_from:
        bounds = await folder.bounds()
        bundle = await load_repository(
            root, start.prompt.text, processes, lambda path: guard.readable(path) and not bounds.is_own(path)
        )
        warnings += bundle.warnings
        notes = (note(text), *notes) if (text := repository_text(bundle.parts, window)) else notes
    for warning in warnings:
        await notify(warning)
    own = [prompts.GENERAL, prompts.CODING * codes, f"The workspace is {root}.", kit.settings.instructions]
    found = [instructions.text, skills.text * any(tool.spec.name == "load_skill" for tool in tools)]
    return Opening(system=system_prompt(own, found, window), tools=tools, notes=notes)


def _contract_notes(start: Start) -> tuple[User, ...]:
    """The contract in words, unless the model of a resumed run has them already."""
    if start.errand or not (text := prompts.briefing(start.checkpoint.terms)):
        return ()
    briefing = note(text, KEEP_RUN)
    for message in reversed((*start.messages, *start.checkpoint.notes) if start.resumed_from else ()):
        if message == briefing:
            return ()
        if isinstance(message, User) and message.keep == KEEP_TASK:
            break
    return (briefing,)
