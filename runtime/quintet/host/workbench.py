"""What a run in a workspace has besides: its folder, its shell, and what the files add to its opening.

Importing this loads the snapshot and sandbox machinery, so `preload` it.
"""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.messages import Start
from quintet_actors.ports.context import Opening
from quintet_actors.ports.environment import Notify
from quintet_actors.ports.tool import Tool
from quintet_actors.session.notes import note
from quintet_actors.state.checkpoint import Verifier
from quintet_actors.state.transcript import open_calls

from ..context import prompts
from ..context.composer import repository_text, system_prompt
from ..context.instructions import load_instructions
from ..context.repository import load_repository
from ..context.skills import Skills, load_skills
from ..environments.shell import Shell, open_shell
from ..files.workspace import WorkspaceFiles
from ..options.session import SessionSpec
from ..permissions.guard import Permissions
from ..permissions.rules import Rules
from ..util.processes import Processes
from .opening import contract_notes
from .resources import Resources


@frozen
class RunEnvironment:
    root: str
    files: WorkspaceFiles
    commands: Shell
    open_shell: Callable[[], AbstractAsyncContextManager[Shell]]

    @property
    def sandbox(self) -> str:
        return "bubblewrap" if self.commands.sandboxed else "none"

    @asynccontextmanager
    async def subagent(self) -> AsyncIterator["RunEnvironment"]:
        async with self.open_shell() as shell:
            yield evolve(self, commands=shell)


async def open_workbench(
    stack: AsyncExitStack,
    host: Resources,
    kit: SessionSpec,
    root: Path,
    rules: Rules,
    secrets: Sequence[str],
    start: Start,
) -> tuple[RunEnvironment, dict[type, Any]]:
    """The folder and the shell, which `stack` closes, and the services that tools find them by."""
    contract = start.checkpoint.terms.contract
    opener = partial(shell_for, host, kit, root, rules, secrets, contract.verifiers)
    folder = await stack.enter_async_context(host.workspaces.open(root, contract.protect))
    shell = await stack.enter_async_context(opener())
    for path in contract.artifacts:
        if problem := (await folder.inspect(path)).problem:
            raise ConfigError(f"The artifact {path!r} cannot be checked: {problem}")
    if not shell.sandboxed and any(each.confined for each in contract.verifiers):
        raise ConfigError("A client's check commands run only in the sandbox, and this session has none.")
    if start.resumed_from and (last := start.checkpoint.work.snapshot) and not _crashed_in_a_call(start):
        await folder.resume(last)
    return RunEnvironment(str(root), folder, shell, opener), {WorkspaceFiles: folder, Shell: shell}


def _crashed_in_a_call(start: Start) -> bool:
    """Then what has changed since the last snapshot may be that call's doing."""
    return start.resumed_from == start.checkpoint.run_id and bool(open_calls(start.messages))


def shell_for(
    host: Resources, kit: SessionSpec, root: Path, rules: Rules, secrets: Sequence[str], verifiers: Iterable[Verifier]
) -> AbstractAsyncContextManager[Shell]:
    return open_shell(
        host.processes,
        root,
        sandbox=kit.sandbox,
        env=kit.env,
        rules=rules,
        hidden=partial(host.private_paths, root),
        secrets=secrets,
        checks=[verifier.check for verifier in verifiers if not verifier.untrusted],
    )


async def workspace_opening(
    kit: SessionSpec, start: Start, tools: Sequence[Tool], window: int, services: dict[type, Any], notify: Notify
) -> Opening:
    """Adds the skills that it finds to `services`."""
    folder, guard, processes = services[WorkspaceFiles], services[Permissions], services[Processes]
    root, codes = folder.root, kit.settings.builtin_tools != ()
    instructions = await load_instructions(root, guard.readable)
    services[Skills] = skills = await load_skills(root, guard.readable)
    tools = [tool for tool in tools if skills or tool.spec.name != "load_skill"]
    warnings, notes = [*instructions.warnings, *skills.warnings], contract_notes(start)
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
