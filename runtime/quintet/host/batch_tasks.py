"""One task of a batch: an isolated run in a session of its own, whose work lands nowhere."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import cast

import trio
from attrs import Factory, frozen

from quintet_actors.errors import ConfigError, QuintetError, SessionBusy, SessionNotFound, WorkspaceError
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.session.stop import result_of
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.ledger import Usage
from quintet_actors.state.policy import Budget
from quintet_actors.state.result import Result, StopReason, best_attempt

from ..batch.allowance import Allowances
from ..batch.checkouts import Checkouts, failure_of
from ..batch.options import Dispatch, options_of
from ..batch.output import PATCH, SETUP_LOG, TRAJECTORY, OutputFolder, is_finished
from ..batch.progress import BatchProgress
from ..batch.tasks import Task
from ..batch.vetting import terms_of
from ..options.run import RecoverOptions, RunOptions
from ..options.session import SessionOptions, Settings, resolve_session, shared_budgets
from ..store.records import Ticket
from ..util.codec import from_json
from ..util.threads import in_thread
from .driver import Drivers
from .session import Session
from .subscription import Observer

BUSY_SECONDS = 1  # between looks at a session that another host holds, or held until it was killed


@frozen(kw_only=True)
class BatchPlan:
    """What the caller fixed for a batch."""

    tasks: Sequence[Task]
    model: str
    session_options: SessionOptions
    defaults: RunOptions
    private: Sequence[Path]
    parallel: int
    dispatch: Dispatch | None
    on_progress: Callable[[BatchProgress], object] | None


@frozen
class TaskRunner:
    _drivers: Drivers
    _plan: BatchPlan
    _output: OutputFolder
    _checkouts: Checkouts
    _budget: SharedBudget
    _allowances: Allowances
    _follow: Observer  # of the runs on workers
    _charged: dict[str, float] = Factory(dict)  # by task

    async def result_of(self, task: Task) -> Result:
        """A task's result. One that cannot be run has a result too, which says why."""
        result = await self._try(task)
        if self._plan.dispatch:
            await self._settle(task)
        return result

    async def _try(self, task: Task) -> Result:
        while True:
            try:
                return await self._carry_out(task)
            except SessionBusy:
                await trio.sleep(BUSY_SECONDS)
            except (ConfigError, WorkspaceError, OSError) as error:
                return await self._unrun(task, StopReason.FATAL_ERROR, str(error))

    async def _carry_out(self, task: Task) -> Result:
        """Bring a task to its end, from wherever an earlier try left it, and write its files."""
        session = await self._stored_session(task, self.session_id(task))
        result = await session.last_result() if session else None
        ticket = (await session.info()).ticket if session else None
        if not (result and is_finished(result)) and not ticket and (why := self._out_of_money):
            return await self._unrun(task, StopReason.BUDGET_COST, why)
        if task.needs_checkout:
            await self._check_out(task, in_use=ticket is not None)
        session = session or await self._new_session(task)
        if not (result and is_finished(result)):
            elsewhere = ticket or self._plan.dispatch
            result = await (self._on_workers(task, session) if elsewhere else self._here(task, session))
        if result.attempts:
            session = await self._stored_session(task, best_attempt(result.attempts).session_id) or session
        await in_thread(partial(self._output.replace, f"{task.id}/{PATCH}", [await session.patch(None)]))
        await session.export(self._output.path / task.id / TRAJECTORY)
        return result

    async def _check_out(self, task: Task, *, in_use: bool) -> None:
        if done := await self._checkouts.make(task, reuse=in_use):
            await in_thread(partial(self._output.replace, f"{task.id}/{SETUP_LOG}", [done.output]))
            if done.status != 0:
                raise WorkspaceError(failure_of("The set-up command", done))

    async def _here(self, task: Task, session: Session) -> Result:
        terms = terms_of(task, self._plan.defaults)
        terms["shared_budget"] = shared_budgets(terms.get("shared_budget"), self._budget)
        if await self._drivers.resources.store.checkpoint(session.id):
            return await session.resume(**_for_resuming(terms))
        return await session.run(task.prompt, **terms)

    async def _on_workers(self, task: Task, session: Session) -> Result:
        """Run a task on workers. It gets a share of the batch's money, and another each time that it uses one up."""
        if not (dispatch := self._plan.dispatch):
            raise ConfigError("An earlier try gave the task to workers. Go on with the same workers.")
        terms = terms_of(task, self._plan.defaults)
        own = cast(Budget, terms["budget"])
        while True:
            if not (ticket := (await session.info()).ticket):
                await self._settle(task)
                if (share := await self._allowances.take(session.id)) == 0:
                    return await self._unrun(task, StopReason.BUDGET_COST, self._out_of_money)
                limit = min(filter(None, [own.max_cost, share and self._charged[task.id] + share]), default=None)
                ticket = await self._submit(task, session, terms | {"budget": own | Budget(max_cost=limit)})
            await dispatch(ticket)
            result = await self._wait_for(session, ticket)
            if result.reason is not StopReason.BUDGET_COST or (result.usage.cost or 0) >= (own.max_cost or math.inf):
                return result

    async def take_over(self, task: Task) -> bool:
        """Count what earlier tries spent on a task, and what workers still may. True if they have it."""
        store, session_id = self._drivers.resources.store, self.session_id(task)
        with suppress(SessionNotFound):
            last = await store.checkpoint(session_id) if (await store.info(session_id)).ticket else None
            self.charge(task, await self.spent_on(session_id))
            if last:
                self._allowances.hold(
                    session_id, max((last.terms.budget.max_cost or math.inf) - self._charged[task.id], 0)
                )
                return True
        return False

    async def _settle(self, task: Task) -> None:
        """Count what workers have spent on a task, and give back the rest of its share."""
        self.charge(task, await self.spent_on(self.session_id(task)))
        self._allowances.give_back(self.session_id(task))

    async def _submit(self, task: Task, session: Session, terms: RunOptions) -> Ticket:
        if await self._drivers.resources.store.checkpoint(session.id):
            return await session.submit_resume(**_for_resuming(terms))
        return await session.submit(task.prompt, **terms)

    async def _wait_for(self, session: Session, ticket: Ticket) -> Result:
        async with session.events(ticket.after, follow=True) as events:
            async for event in events:
                self._follow(event)
                if event.type == "stop_reason_decided" and event.run_id == ticket.run_id:
                    return event.payload
        raise QuintetError(f"The host closed, or the session {session.id} was deleted, before its run ended.")

    def session_id(self, task: Task) -> str:
        return f"batch-{self._output.name}-{task.digest}"

    async def _stored_session(self, task: Task, session_id: str) -> Session | None:
        with suppress(SessionNotFound):
            stored = await self._drivers.resources.store.settings(session_id)
            return self._session(task, session_id, from_json(stored, Settings))[0]
        return None

    async def _new_session(self, task: Task) -> Session:
        settings = Settings(workspace=task.workspace, hidden=tuple(map(str, self._plan.private)))
        if task.needs_checkout:
            checkout = self._checkouts.of(task)
            settings = Settings(
                workspace=str(checkout.workspace),
                hidden=(*settings.hidden, *map(str, checkout.counterparts(self._plan.private))),
                checkout=(str(checkout.top), str(checkout.origin) if checkout.origin else None),
            )
        session, stored = self._session(task, self.session_id(task), settings)
        await self._drivers.resources.store.create(session.id, session.workspace, stored)
        return session

    def _session(self, task: Task, session_id: str, settings: Settings) -> tuple[Session, bytes]:
        options = self._plan.session_options
        metadata = {**(options.get("metadata") or {}), "batch": str(self._output.path), "task": task.id}
        spec = resolve_session(settings, options | {"metadata": metadata}, self._drivers.resources.config)
        return Session(self._drivers, session_id, spec), spec.stored

    async def spent_on(self, session_id: str) -> Usage:
        """What a session has spent. Its attempts are asked too, since their run learns of that only as they end."""
        with suppress(SessionNotFound):
            if last := await self._drivers.resources.store.checkpoint(session_id):
                each = [await self.spent_on(attempt.session_id) for attempt in last.attempts]
                return max(last.usage, reduce(Usage.adding, each, Usage()), key=lambda usage: usage.tokens)
        return Usage()

    async def _unrun(self, task: Task, reason: StopReason, message: str) -> Result:
        """The result of a task that could not be started, or taken up again."""
        state = Checkpoint(run_id="", terms=RunSpec(), usage=await self.spent_on(self.session_id(task)))
        return result_of(self.session_id(task), state, reason, message, ())

    def charge(self, task: Task, total: Usage) -> None:
        """Bring the batch's cost up to date with all that a task has cost elsewhere, or in earlier tries."""
        before, self._charged[task.id] = self._charged.get(task.id, 0), total.cost or 0
        self._budget.spent = self._budget.spent.adding(Usage(cost=total.cost and total.cost - before))

    @property
    def _out_of_money(self) -> str:
        return self._budget.exhausted.get(StopReason.BUDGET_COST, "")


def _for_resuming(terms: RunOptions) -> RunOptions:
    """What a run does not store, and its limits, which may have been raised."""
    return cast(RunOptions, options_of(terms, RecoverOptions) | {"budget": terms["budget"]})
