"""`spawn_agent`: a child run with five actors of its own, inside its parent's call and within its parent's rights."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, Literal, cast

import trio
from attrs import evolve, frozen

from quintet_actors.errors import ToolError
from quintet_actors.events import Event, LedgerReconciled, SubagentFinished
from quintet_actors.messages import Charge, Count, Interrupt, Relay, Start
from quintet_actors.ports import Ports, Step
from quintet_actors.ports.environment import Notify
from quintet_actors.ports.tool import MAY_WRITE, Access, Effect, Guard, Ruling, ToolOutput, Verdict
from quintet_actors.run import open_inbox, run_actors
from quintet_actors.session.budget import max_turns
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.ledger import Usage
from quintet_actors.state.policy import Budget
from quintet_actors.state.result import Outcome, Result, StopReason
from quintet_actors.state.transcript import KEEP_TASK, User
from quintet_actors.tool.context import ToolContext

from ..context.prompts import ROLES
from ..context.run_context import Opening, RunContext
from ..environments.shell import Shell
from .define import define

MAX_TURNS = 100
_NEVER = frozenset({"spawn_agent", "ask_user", "checkpoint"})


@frozen
class ShellOpener:
    """Gives a sub-agent a shell of its own, so that its claim ends only its own jobs."""

    open: Callable[[], AbstractAsyncContextManager[Shell]]


@define(lambda call: Effect.FILES if call.role == "coder" else Effect.READ)
async def spawn_agent(role: Literal["researcher", "coder", "reviewer"], task: str, context: ToolContext) -> ToolOutput:
    """Hand a task to a sub-agent and get its report. It sees none of this conversation, so say all it needs.
    Researchers and reviewers only read, and several in one turn run side by side. A coder may edit and run commands."""
    start = _start(task, context)
    async with context.use(ShellOpener).open() if role == "coder" else nullcontext() as shell:
        result = await _play(start, _ports(role, shell, context))
    if result.reason is StopReason.PERMISSION_DENIED:
        context.batch.halt(result.message)
    await trio.lowlevel.checkpoint_if_cancelled()
    text = f"The {role} stopped with {result.reason}. {result.message}\n\n{result.answer}"
    return ToolOutput(text=text.strip(), error=result.outcome is not Outcome.ACCEPTED)


def _start(task: str, parent: ToolContext) -> Start:
    """It measures the workspace from its parent's baseline, so a reviewer sees the parent's changes."""
    terms, work = parent.terms, parent.work
    checkpoint = Checkpoint(
        run_id=parent.ports.new_id(),
        terms=RunSpec(policy=evolve(terms.policy, plan_first=False), budget=_share(parent)),
        work=evolve(work, plan=None, todos=(), rejected=False, dropped=(), facts=()),
    )
    prompt = User(text=task, keep=KEEP_TASK)
    return Start(session_id=parent.session_id, checkpoint=checkpoint, prompt=prompt, parent_run_id=parent.run_id)


def _share(parent: ToolContext) -> Budget:
    """An equal part of what is left, for each sub-agent of the batch. The parent's deadline cancels them all."""
    request, budget = parent.batch.request, parent.terms.budget
    agents, used = sum(call.name == parent.tool for call in request.calls), request.usage
    shares: dict[str, Any] = {}
    for name, spent in (
        ("max_tokens", used.tokens),
        ("max_cost", used.cost or 0),
        ("max_tool_calls", used.tool_calls + len(request.calls)),
    ):
        if (limit := getattr(budget, name)) is not None:
            shares[name] = (limit - spent) / agents if name == "max_cost" else (limit - spent) // agents
    shares["max_turns"] = min((max_turns(parent.terms) - used.turns - 1) // agents, MAX_TURNS)  # one is for the parent
    if min(shares.values()) <= 0:
        raise ToolError("Too little of the budget is left for a sub-agent.")
    return Budget(context_window=budget.context_window, **shares)


def _ports(role: str, shell: Shell | None, parent: ToolContext) -> Ports:
    ports, briefing = parent.ports, cast(RunContext, parent.ports.context)
    tools = [
        tool
        for name, tool in parent.batch.actor.tools.items()
        if name not in _NEVER and (shell or (tool.effect not in MAY_WRITE and name != "job"))
    ]

    async def gather(notify: Notify) -> Opening:
        return Opening(system=f"{briefing.system}\n\n{ROLES[role]}", tools=tools)

    return evolve(
        ports,
        context=RunContext(gather, briefing.nested),
        journal=_Upward(parent),
        guard=ports.guard if shell else _ReadOnly(ports.guard),
        commands=shell,
        ask=parent.ask,
        services={**ports.services, Shell: shell} if shell else ports.services,
    )


async def _play(start: Start, ports: Ports) -> Result:
    """Cancelling this interrupts the child, and waits until it has ended in good order."""
    inbox, results = open_inbox(), []

    async def child() -> None:
        with trio.CancelScope(shield=True):
            results.append(await run_actors(start, ports, inbox))
        waiting.cancel()

    with trio.CancelScope() as waiting:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child)
            try:
                await trio.sleep_forever()
            finally:
                with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
                    await inbox[0].send(Interrupt())
    return results[0]


class _Upward:
    """A child's journal. Its events are committed by its parent, and its transcript is not stored."""

    def __init__(self, parent: ToolContext) -> None:
        self._context, self.parent = parent, parent.batch.actor.link
        self._relayed, self._counted = 0, Usage()

    async def commit(self, step: Step) -> None:
        # After a failure the child offers its events again, but the parent has kept those that it could not store.
        new = [event for event in step.events if (event.seq or 0) > self._relayed]
        self._relayed += len(new)
        for event in new:
            if isinstance(event.payload, LedgerReconciled):
                await self.parent.post(Charge(evolve(event.payload.entry, purpose="subagent")))
        if step.checkpoint:
            await self._pass_up(step.checkpoint)
        events = tuple(_upward(event) for event in new if not isinstance(event.payload, LedgerReconciled))
        await self.parent.commit(lambda done: Relay(events=events, committed=done))

    async def _pass_up(self, child: Checkpoint) -> None:
        """The child's turns and calls, and what the user answered it, hold for the parent however the child ends."""
        work = self._context.work
        grants, degraded = dict.fromkeys(work.grants + child.work.grants), {*work.degraded, *child.work.degraded}
        self._context.work = evolve(work, grants=tuple(grants), degraded=tuple(sorted(degraded)))
        before, self._counted = self._counted, child.usage
        await self.parent.post(Count(child.usage.turns - before.turns, child.usage.tool_calls - before.tool_calls))

    def publish(self, events: Sequence[Event]) -> None:
        if events and events[0].seq is None and not isinstance(events[0].payload, Result):
            self.parent.offer(Relay(events=tuple(events), committed=None))


def _upward(event: Event) -> Event:
    if isinstance(event.payload, Result):
        return evolve(event, type="subagent_finished", payload=SubagentFinished(result=event.payload))
    return event


@frozen
class _ReadOnly:
    guard: Guard

    async def judge(self, tool: str, access: Access, effect: Effect, grants: Sequence[str]) -> Ruling:
        if effect in MAY_WRITE:
            return Ruling(verdict=Verdict.DENY, reason="this sub-agent may only read")
        return await self.guard.judge(tool, access, effect, grants)
