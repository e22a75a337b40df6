"""A sub-agent: a child run with five actors of its own, inside its parent's call and within its parent's rights."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import trio
from attrs import evolve, frozen

from ..errors import ToolError
from ..events import Event, LedgerReconciled, SubagentFinished
from ..mailbox import Mailbox
from ..messages import Charge, Count, Interrupt, Relay, Start
from ..ports import Ports, Step
from ..ports.context import Opening
from ..ports.model import Sent
from ..ports.tool import MAY_WRITE, Access, Effect, Guard, Ruling, Subagent, Verdict
from ..session_link import SessionLink
from ..state.checkpoint import Checkpoint, Child, RunSpec, TaskState
from ..state.ledger import Usage
from ..state.policy import Budget
from ..state.result import Result
from ..state.transcript import KEEP_TASK, Message, User

RunActors = Callable[[Start, Ports, Mailbox], Awaitable[Result]]

MAX_TURNS = 100


def budget_share(spec: RunSpec, used: Usage, agents: int) -> Budget:
    """An equal part of what is left, for each sub-agent of a batch. The parent's deadline cancels them all."""
    shares: dict[str, Any] = {}
    for name, spent in (("max_tokens", used.tokens), ("max_cost", used.cost or 0), ("max_tool_calls", used.tool_calls)):
        if (limit := getattr(spec.budget, name)) is not None:
            shares[name] = (limit - spent) / agents if name == "max_cost" else (limit - spent) // agents
    shares["max_turns"] = min((spec.max_turns - used.turns - 1) // agents, MAX_TURNS)  # one is for the parent
    if min(shares.values()) <= 0:
        raise ToolError("Too little of the budget is left for a sub-agent.")
    return Budget(context_window=spec.budget.context_window, **shares)


def child_start(
    parent: Start, opening: Opening, work: TaskState, agent: Subagent, budget: Budget, run_id: str
) -> Start:
    """The start of a child. It measures the workspace from its parent's baseline, so it sees the parent's changes."""
    checkpoint = Checkpoint(
        run_id=run_id,
        terms=RunSpec(policy=evolve(parent.checkpoint.terms.policy, plan_first=False), budget=budget),
        work=evolve(work, plan=None, todos=(), rejected=False, dropped=(), facts=()),
    )
    return Start(
        session_id=parent.session_id,
        checkpoint=checkpoint,
        prompt=User(text=agent.task, keep=KEEP_TASK),
        parent_run_id=parent.checkpoint.run_id,
        opening=_opening(opening, agent),
    )


def child_resumed(parent: Start, opening: Opening, agent: Subagent, saved: Child) -> Start:
    """The start of a child that was waiting on an ask when its parent was parked or cut off."""
    return Start(
        session_id=parent.session_id,
        checkpoint=saved.checkpoint,
        messages=saved.messages,
        resumed_from=saved.checkpoint.run_id,
        parent_run_id=parent.checkpoint.run_id,
        opening=_opening(opening, agent),
        woken=True,
    )


def _opening(parent: Opening, agent: Subagent) -> Opening:
    return Opening(system=f"{parent.system}\n\n{agent.role}", tools=[*filter(agent.may_use, parent.tools)])


async def run_child(
    run_actors: RunActors,
    start: Start,
    ports: Ports,
    link: SessionLink,
    agent: Subagent,
    call_id: str,
    merge: Callable[[TaskState], None],
) -> Result:
    """Run a child, whose state goes to `merge` at each commit. Cancellation interrupts it, and waits for its end."""
    guard = ports.guard if agent.may_write else _ReadOnly(ports.guard)
    journal = _ChildJournal(link, start, call_id, merge)
    ports = evolve(ports, journal=journal, guard=guard, ask=partial(link.ask, call_id=call_id), on_idle=None)
    if ports.environment is None:
        return await _interruptible(run_actors, start, ports)
    async with ports.environment.subagent() as environment:
        return await _interruptible(run_actors, start, evolve(ports, environment=environment))


async def _interruptible(run_actors: RunActors, start: Start, ports: Ports) -> Result:
    mailbox, results = Mailbox(), []

    async def child() -> None:
        with trio.CancelScope(shield=True):
            results.append(await run_actors(start, ports, mailbox))
        waiting.cancel()

    with trio.CancelScope() as waiting:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child)
            try:
                await trio.sleep_forever()
            finally:
                await mailbox.send(Interrupt())
    return results[0]


class _ChildJournal:
    """A child's journal. Its parent commits its events, and keeps its transcript as what was `Sent`."""

    def __init__(self, parent: SessionLink, start: Start, call_id: str, merge: Callable[[TaskState], None]) -> None:
        self._parent, self._run_id, self._call_id, self._merge = parent, start.checkpoint.run_id, call_id, merge
        self._relayed, self._counted = 0, start.checkpoint.usage
        self._transcript: tuple[Message, ...] = start.messages

    async def commit(self, step: Step) -> None:
        # After a failure the child offers its events again, but the parent has kept those that it could not store.
        new = [event for event in step.events if (event.seq or 0) > self._relayed]
        self._relayed += len(new)
        for event in new:
            if isinstance(event.payload, LedgerReconciled):
                await self._parent.post(Charge(evolve(event.payload.entry, purpose="subagent")))
        if child := step.checkpoint:
            self._merge(child.work)
            before, self._counted = self._counted, child.usage
            await self._parent.post(Count(child.usage.turns - before.turns, child.usage.tool_calls - before.tool_calls))
        said = Sent(kind="transcript", messages=step.messages, kept=0 if step.restart else None)
        for sent in (*step.sent, said) if step.messages else step.sent:
            await self._parent.post(evolve(sent, subagent=self._run_id, call_id=self._call_id))
        events = tuple(_for_parent(event) for event in new if not isinstance(event.payload, LedgerReconciled))
        self._transcript = step.messages if step.restart else self._transcript + step.messages
        result = next((event.payload for event in new if isinstance(event.payload, Result)), None)
        messages = () if result else self._transcript
        saved = Child(call_id=self._call_id, checkpoint=child, messages=messages, result=result) if child else None
        await self._parent.commit(lambda done: Relay(events=events, committed=done, child=saved))

    def publish(self, events: Sequence[Event]) -> None:
        if events and events[0].seq is None and not isinstance(events[0].payload, Result):
            self._parent.offer(Relay(events=tuple(events), committed=None))


def _for_parent(event: Event) -> Event:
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

    def readable(self, path: str) -> bool:
        return self.guard.readable(path)

    def ruled(self, kind: str, path: str) -> Verdict | None:
        return self.guard.ruled(kind, path)

    def explicitly_allows(self, access: Access) -> bool:
        return self.guard.explicitly_allows(access)
