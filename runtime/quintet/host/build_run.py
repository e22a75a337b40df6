"""Plugging the world into the core's ports, for one run."""

from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial
from typing import Any

import trio
from attrs import frozen

from quintet_actors.errors import ConfigError
from quintet_actors.messages import Start
from quintet_actors.ports import Calibration, Journal, Ports
from quintet_actors.ports.context import Opening
from quintet_actors.ports.environment import Notify
from quintet_actors.ports.model import ModelPort
from quintet_actors.ports.tool import Tool
from quintet_actors.state.ledger import Capabilities

from ..context.instructions import nested_instructions
from ..context.run_context import RunContext
from ..options.session import SessionSpec
from ..permissions.guard import Permissions
from ..permissions.rules import Rules
from ..providers.model import Model, resolve
from ..tools.mcp import start_mcp
from ..util.ids import new_id
from ..util.processes import Processes
from ..util.threads import preload
from .opening import own_tools, plain_opening
from .resources import Resources

_now = partial(datetime.now, UTC)


@frozen
class OpenModel:
    port: ModelPort
    capabilities: Capabilities
    calibration: Calibration


async def open_model(host: Resources, kit: SessionSpec) -> OpenModel:
    """A port of the caller's own may have `capabilities` and `secrets`. Without the first, its window is guessed."""
    if kit.model is None:
        raise ConfigError("This session's model was an object of the caller's. Open it with model= again.")
    if isinstance(kit.model, Model):
        model = resolve(kit.model, host.config.models)
        port: ModelPort = await host.providers.open(model)
        capabilities = await host.providers.capabilities(model)
    else:
        port = kit.model
        capabilities = getattr(port, "capabilities", None) or await host.providers.capabilities(None)
    return OpenModel(port, capabilities, await host.providers.calibration(port.name))


class Wiring:
    """What it opens is closed with `stack`, and what it starts runs in `nursery`."""

    def __init__(
        self,
        host: Resources,
        kit: SessionSpec,
        model: OpenModel,
        start: Start,
        stack: AsyncExitStack,
        nursery: trio.Nursery,
    ) -> None:
        self._host, self._kit, self._model, self._start = host, kit, model, start
        self._stack, self._nursery = stack, nursery
        self._terms = terms = start.checkpoint.terms
        self._rules = kit.settings.rules + host.config.rules + Rules(ask=terms.ask, deny=terms.deny)
        self._secrets: tuple[str, ...] = getattr(model.port, "secrets", ())
        self._services: dict[type, Any] = {Processes: host.processes}

    async def ports(self, journal: Journal, *, attended: bool) -> Ports:
        """Raises ConfigError for what should keep the run from starting."""
        kit, services, environment, nested = self._kit, self._services, None, None
        if self._terms.budget.max_cost and not self._model.capabilities.prices:
            raise ConfigError(
                f"No price is known for {self._model.port.name}, so a cost limit cannot be kept. Set its price."
            )
        gather = partial(self._gather, await own_tools(kit, self._terms))
        if root := kit.root:
            await preload("quintet.host.workbench")
            from .workbench import open_workbench

            environment, more = await open_workbench(
                self._stack, self._host, kit, root, self._rules, self._secrets, self._start
            )
            services |= more
        guard = Permissions(
            self._rules, root, bool(environment and environment.commands.sandboxed), self._terms.policy.ask_first
        )
        services[Permissions] = guard
        if root:
            nested = partial(nested_instructions, root, readable=guard.readable)
        return Ports(
            model=self._model.port,
            capabilities=self._model.capabilities,
            calibration=self._model.calibration,
            context=RunContext(gather, nested, self._secrets),
            journal=journal,
            guard=guard,
            environment=environment,
            now=_now,
            new_id=new_id,
            attended=attended,
            secrets=self._secrets,
            services=services,
            user_context=kit.context,
        )

    async def _gather(self, tools: list[Tool], notify: Notify) -> Opening:
        """Wait for a place in the host, and only then start servers and read the workspace."""
        host, kit = self._host, self._kit
        await host.admit(self._stack, notify)
        if kit.mcp:
            tools = [*await start_mcp(self._nursery, kit.mcp, kit.root, notify, host.processes), *tools]
        if not kit.root:
            return plain_opening(kit, self._start, tools)
        from .workbench import workspace_opening

        window = self._terms.budget.context_window or self._model.capabilities.window
        return await workspace_opening(kit, self._start, tools, window, self._services, notify)
