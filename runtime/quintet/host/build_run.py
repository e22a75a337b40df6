"""Builds the ports that the core needs for one run."""

import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import cast

import trio
from attrs import evolve, frozen

from quintet_actors.errors import ConfigError
from quintet_actors.messages import Start
from quintet_actors.ports import Journal, OpenModel, Ports
from quintet_actors.ports.context import Opening
from quintet_actors.ports.environment import Environment
from quintet_actors.ports.examiner import Examiner
from quintet_actors.ports.files import Notify
from quintet_actors.ports.tool import Guard, Tool

from ..context.instructions import nested_instructions
from ..context.run_context import RunContext
from ..options.session import SessionSpec
from ..permissions.guard import Permissions
from ..permissions.rules import Rules
from ..tools.mcp import start_mcp
from ..util.ids import new_id
from ..util.processes import WhileQueued
from ..util.threads import preload
from .models import require_prices, secrets_of
from .opening import own_tools, plain_opening
from .places import descriptors_for
from .plugins import plugins_of
from .resources import Resources

_now = partial(datetime.now, UTC)


async def _examiner() -> Examiner:
    await preload("quintet.verdicts.examiner")
    from ..verdicts.examiner import ProjectExaminer

    return ProjectExaminer()


@frozen
class RunBuilder:
    """Builds one run's ports. What it opens is closed with `stack`, and what it starts runs in `nursery`."""

    _resources: Resources
    _session: SessionSpec
    _models: tuple[OpenModel, ...]
    _start: Start
    _stack: AsyncExitStack
    _nursery: trio.Nursery

    async def ports(self, journal: Journal, while_queued: WhileQueued, *, attended: bool) -> Ports:
        """The run's ports. Raises ConfigError for what should keep the run from starting."""
        session, spec = self._session, self._start.checkpoint.terms
        if session.settings.shares_budget and not session.shared_budgets:
            raise ConfigError("This session draws on a shared budget. Open it with shared_budget= again, or with [].")
        require_prices(self._models, [spec.budget, *(shared.limits for shared in session.shared_budgets)])
        rules = session.rules(self._resources.config, spec)
        if session.root and session.sandbox.mode != "off":
            self._nursery.start_soon(self._try_sandbox)
        tools, secrets = await own_tools(session, spec, rules), secrets_of(self._models)
        environment = await self._environment(session.root, rules, secrets, while_queued) if session.root else None
        sandboxed = environment is not None and environment.sandbox != "none"
        root, resolve = session.root, cast(Callable[[str], str], os.path.realpath)
        if environment and environment.origin:
            root, resolve = Path(environment.root), (await environment.files.reader()).resolve
        guard = Permissions(rules, root, sandboxed, spec.policy.ask_first, session.sandbox.network, resolve)
        nested = partial(nested_instructions, environment.files, readable=guard.readable) if environment else None
        return Ports(
            models=self._models,
            context=RunContext(partial(self._gather, tools, environment, guard), nested, secrets),
            journal=journal,
            guard=guard,
            environment=environment,
            examiner=await _examiner() if environment else None,
            now=_now,
            new_id=new_id,
            attended=attended,
            secrets=secrets,
            user_context=session.context,
            plugins=plugins_of(self._resources, session),
            shared_budgets=session.shared_budgets,
        )

    async def _try_sandbox(self) -> None:
        """Have the host's one trial of bubblewrap run while the tools are still being imported."""
        await preload("quintet.environments.bubblewrap.probe")
        from ..environments.bubblewrap.probe import sandbox_trouble

        await sandbox_trouble(self._resources.processes, self._session.root)

    async def _environment(
        self, root: Path, rules: Rules, secrets: Sequence[str], while_queued: WhileQueued
    ) -> Environment:
        await preload("quintet.host.workspace_setup")
        from .workspace_setup import enter_environment, shell_spec

        verifiers = self._start.checkpoint.terms.contract.commands
        shell = await shell_spec(self._resources, self._session, root, rules, secrets, verifiers)
        shell = evolve(shell, while_queued=while_queued)
        workspaces = self._resources.workspaces
        workspaces = evolve(workspaces, skip=(*workspaces.skip, *map(Path, self._session.settings.hidden)))
        session, hooks = self._session, self._resources.config.hooks
        outside = session.tools, session.mcp, session.hooks, hooks.before_tool, hooks.after_tool
        plain = any(outside) or bool(session.answer and session.answer.functions)
        return await enter_environment(self._stack, workspaces, root, shell, self._start, plain=plain)

    async def _gather(
        self, tools: list[Tool], environment: Environment | None, guard: Guard, notify: Notify
    ) -> Opening:
        """Wait for a place in the host, and only then start servers and read the workspace."""
        resources, session = self._resources, self._session
        await resources.places.take(self._start.session_id, descriptors_for(session), self._stack, notify)
        if session.mcp:
            served = await start_mcp(
                self._nursery,
                session.mcp,
                Path(environment.host_path) if environment else None,
                notify,
                resources.processes,
            )
            opening = await self._open([*served.tools, *tools], environment, guard, notify)
            return evolve(opening, system="\n\n".join([opening.system, *served.instructions]))
        return await self._open(tools, environment, guard, notify)

    async def _open(self, tools: list[Tool], environment: Environment | None, guard: Guard, notify: Notify) -> Opening:
        resources, session = self._resources, self._session
        if environment is None:
            return plain_opening(session, self._start, tools)
        from .workspace_setup import warn_of_no_sandbox, workspace_opening

        if environment.sandbox == "none" and session.sandbox.mode == "auto":
            await warn_of_no_sandbox(resources.processes, session.root, notify)
        window = self._start.checkpoint.terms.budget.context_window or self._models[0].capabilities.window
        return await workspace_opening(
            session, self._start, tools, window, environment, guard, notify, user_files=resources.user_files
        )
