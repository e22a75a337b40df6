"""Running a batch: each task is an isolated run in a session of its own, whose work lands nowhere."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any, cast

import trio
from attrs import define, evolve, field, frozen

from quintet_actors.errors import ConfigError, QuintetError, SessionNotFound, WorkspaceError
from quintet_actors.events import Event
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.session.stop import result_of
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.ledger import Usage
from quintet_actors.state.policy import Budget
from quintet_actors.state.result import Result, StopReason

from ..batch.allowance import Allowances
from ..batch.checkouts import Checkouts, failure_of
from ..batch.options import BatchOptions, Dispatch, Tasks
from ..batch.output import PATCH, REPORT, SETUP_LOG, TRAJECTORY, OutputFolder, is_finished
from ..batch.progress import BatchProgress, BatchResult, RunningTask, TaskResult
from ..batch.report import write_report
from ..batch.tasks import Task, over, read_tasks
from ..batch.vetting import terms_of, vet_terms
from ..options.run import RecoverOptions, RunOptions
from ..options.session import SessionOptions, Settings, refuse_unknown, resolve_session, shared_budgets
from ..store.records import Ticket
from ..tools.define import call_callback
from ..util.codec import from_json
from ..util.labels import label_of
from ..util.threads import in_thread
from ..util.variables import child_environment, screened
from .driver import Drivers
from .models import open_models, require_prices, secrets_of
from .session import Session
from .subscription import Observer

PARALLEL, PROGRESS_SECONDS = 4, 0.25


async def run_batch(
    drivers: Drivers, observe: Callable[[Observer], Callable[[], None]], source: Tasks, out: Path, options: BatchOptions
) -> BatchResult:
    """See `Host.run_batch`. Whatever can be refused is refused before the output folder is made."""
    refuse_unknown(options, BatchOptions)
    resources, given = drivers.resources, {name: value for name, value in options.items() if value is not None}
    parallel, dispatch = options.get("parallel", PARALLEL), options.get("dispatch")
    if type(parallel) is not int or parallel < 1:
        raise ConfigError(f"parallel is a whole number above zero, not {parallel!r}.")
    if not given.setdefault("model", resources.config.model):
        raise ConfigError("No model is set. Name one, such as model='openai:gpt-5'.")
    if dispatch and (local := given.keys() & {"on_ask", "shared_budget"}):
        raise ConfigError(f"Tasks on workers cannot use {min(local)}.")
    session_options = cast(SessionOptions, _only(given, SessionOptions))
    defaults = cast(RunOptions, _only(given, RunOptions))
    spec, budget = (
        resolve_session(Settings(), session_options, resources.config),
        Budget(max_cost=options.get("max_cost")),
    )

    tasks = await in_thread(partial(read_tasks, source, options.get("workspace")))
    private = await in_thread(partial(_private_paths, source, out, tasks))
    models = () if dispatch else await open_models(resources, spec)  # workers have the keys
    require_prices(models, [budget])
    env = screened({**child_environment({}, ()), **os.environ, **spec.env, **spec.sandbox.env}, secrets_of(models))
    checkouts = Checkouts(resources.processes, resources.workspaces, env, private)
    for task in tasks:
        await checkouts.vet(task)
    await in_thread(partial(vet_terms, tasks, defaults, resources.config, spec, programs=not dispatch))

    with closing(await in_thread(partial(OutputFolder, private[0]))) as output:
        # Workers must see the checkouts. Else they are best kept from whatever lies above the output folder.
        temporary = await trio.Path(tempfile.gettempdir(), f"quintet-batch-{output.name}").resolve()
        checkouts.folder = output.path / ".checkouts" if dispatch else Path(temporary)
        plan = _Plan(
            tasks=tasks,
            model=spec.settings.model_name or "",
            session_options=session_options,
            defaults=defaults,
            private=private,
            parallel=parallel,
            dispatch=dispatch,
            on_progress=options.get("on_progress"),
        )
        batch = _Batch(drivers, plan, output, checkouts, SharedBudget(max_cost=budget.max_cost))
        stop_observing = observe(batch.follow)
        try:
            return await batch.run()
        finally:
            stop_observing()


def _only(options: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name in kind.__optional_keys__}


def _private_paths(source: Tasks, out: Path, tasks: Sequence[Task]) -> list[Path]:
    """What no model may see: the output folder, then any file of tasks. This blocks."""
    out = out.expanduser().resolve()
    if inside := next((task for task in tasks if Path(task.workspace).is_relative_to(out)), None):
        raise ConfigError(f"The output needs a folder of its own, but {out} holds the workspace {inside.workspace}.")
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
    return [out, Path(cast(str, source)).resolve()] if is_file else [out]


@frozen(kw_only=True)
class _Plan:
    tasks: Sequence[Task]
    model: str
    session_options: SessionOptions
    defaults: RunOptions
    private: Sequence[Path]
    parallel: int
    dispatch: Dispatch | None
    on_progress: Callable[[BatchProgress], object] | None


@define
class _Batch:
    _drivers: Drivers
    _plan: _Plan
    _output: OutputFolder
    _checkouts: Checkouts
    _budget: SharedBudget
    _verdicts: Counter[str] = field(factory=Counter)
    _running: dict[str, tuple[RunningTask, float]] = field(factory=dict)  # by session, with when it began
    _unreported: list[TaskResult] = field(factory=list)
    _began: float = field(factory=trio.current_time)
    _done_before: int = 0

    async def run(self) -> BatchResult:
        plan, output = self._plan, self._output
        waiting = await self._take_stock()
        self._checkouts.expect(waiting)
        queue, allowances = iter(waiting), Allowances(self._budget, min(plan.parallel, len(waiting)))
        try:
            async with trio.open_nursery() as reporting:
                reporting.start_soon(self._keep_reporting)
                async with trio.open_nursery() as workers:
                    for _ in waiting[: plan.parallel]:
                        workers.start_soon(self._work, queue, allowances)
                reporting.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise _first_of(group) from None
        finally:
            with trio.CancelScope(shield=True):
                left = len(plan.tasks) - self._verdicts.total()
                if not (left and plan.dispatch):  # workers go on with the tasks that they have
                    await self._checkouts.remove_all()
                await in_thread(partial(write_report, output, left))
        await self._report()
        ended = await in_thread(lambda: {row.id: row.result for row in output.rows()})
        results = {task.id: ended[task.id] for task in plan.tasks}
        return BatchResult(results=results, cost=self._budget.spent.cost, report=output.path / REPORT)

    async def _take_stock(self) -> list[Task]:
        """Count what earlier tries finished and spent, and return the tasks that are left."""
        plan, output = self._plan, self._output
        rows = await in_thread(lambda: {row.id: row for row in output.rows()})
        waiting = []
        for task in plan.tasks:
            if (row := rows.get(task.id)) and is_finished(row.result):
                if (row.result.session_id, row.model) != (self._session_id(task), plan.model):
                    why = "before the task was changed" if row.model == plan.model else f"by {row.model}"
                    raise task.fault("id", f"{output.path} has a result for {task.id} {why}. Name another folder.")
                self._verdicts[label_of(row.result)] += 1
                self._charge(row.result.usage)
            else:
                rows.pop(task.id, None)
                waiting.append(task)
                self._charge(Usage() if output.is_new else await self._spent_on(self._session_id(task)))
        self._done_before = self._verdicts.total()
        await in_thread(partial(output.keep, set(rows)))
        return waiting

    async def _work(self, queue: Iterator[Task], allowances: Allowances) -> None:
        for task in queue:
            session_id, began = self._session_id(task), trio.current_time()
            self._running[session_id] = RunningTask(id=task.id, doing="set-up", turn=0, seconds=0), began
            try:
                result = await self._carry_out(task, allowances)
            except (ConfigError, WorkspaceError, OSError) as error:
                result = await self._unrun(task, StopReason.FATAL_ERROR, str(error))
            row = TaskResult(id=task.id, model=self._plan.model, seconds=trio.current_time() - began, result=result)
            with trio.CancelScope(shield=True):
                await in_thread(partial(self._output.add, row))
            del self._running[session_id]
            self._verdicts[label_of(result)] += 1
            self._unreported.append(row)
            if task.needs_checkout:
                await self._checkouts.release(task, finished=is_finished(result))

    async def _carry_out(self, task: Task, allowances: Allowances) -> Result:
        """Bring a task to its end, from wherever an earlier try left it, and write its files."""
        session = await self._stored_session(task)
        result = await session.last_result() if session else None
        ticket = (await session.info()).ticket if session else None
        if not (result and is_finished(result)) and not ticket and (why := self._out_of_money):
            return await self._unrun(task, StopReason.BUDGET_COST, why)
        if task.needs_checkout:
            await self._check_out(task, in_use=ticket is not None)
        session = session or await self._new_session(task)
        if not (result and is_finished(result)):
            elsewhere = ticket or self._plan.dispatch
            result = await (self._on_workers(task, session, allowances) if elsewhere else self._here(task, session))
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

    async def _on_workers(self, task: Task, session: Session, allowances: Allowances) -> Result:
        """The run gets a share of the batch's money, and another each time that it has used one up."""
        if not (dispatch := self._plan.dispatch):
            raise ConfigError("An earlier try gave the task to workers. Go on with the same workers.")
        terms = terms_of(task, self._plan.defaults)
        own = cast(Budget, terms["budget"])
        while True:
            async with allowances.share() as share:
                before, ticket = await self._spent_on(session.id), (await session.info()).ticket
                if share == 0 and not ticket:
                    return await self._unrun(task, StopReason.BUDGET_COST, self._out_of_money)
                limit = min(filter(None, [own.max_cost, share and (before.cost or 0) + share]), default=None)
                terms["budget"] = over(own, Budget(max_cost=limit))
                self._note(session.id, doing="queued")
                await dispatch(ticket := ticket or await self._submit(task, session, terms))
                result = await self._wait_for(session, ticket)
                self._charge(Usage(cost=result.usage.cost and result.usage.cost - (before.cost or 0)))
            if result.reason is not StopReason.BUDGET_COST or limit == own.max_cost:
                return result

    async def _submit(self, task: Task, session: Session, terms: RunOptions) -> Ticket:
        if await self._drivers.resources.store.checkpoint(session.id):
            return await session.submit_resume(**_for_resuming(terms))
        return await session.submit(task.prompt, **terms)

    async def _wait_for(self, session: Session, ticket: Ticket) -> Result:
        async with session.events(ticket.after, follow=True) as events:
            async for event in events:
                self.follow(event)
                if event.type == "stop_reason_decided" and event.run_id == ticket.run_id:
                    return event.payload
        raise QuintetError(f"The host closed, or the session {session.id} was deleted, before its run ended.")

    def _session_id(self, task: Task) -> str:
        return f"batch-{self._output.name}-{task.digest}"

    async def _stored_session(self, task: Task) -> Session | None:
        with suppress(SessionNotFound):
            stored = await self._drivers.resources.store.settings(self._session_id(task))
            return self._session(task, from_json(stored, Settings))[0]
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
        session, stored = self._session(task, settings)
        await self._drivers.resources.store.create(session.id, session.workspace, stored)
        return session

    def _session(self, task: Task, settings: Settings) -> tuple[Session, bytes]:
        options = self._plan.session_options
        metadata = {**(options.get("metadata") or {}), "batch": str(self._output.path), "task": task.id}
        spec = resolve_session(settings, options | {"metadata": metadata}, self._drivers.resources.config)
        return Session(self._drivers, self._session_id(task), spec), spec.stored

    async def _spent_on(self, session_id: str) -> Usage:
        """A run that races attempts learns what they spent only as they end."""
        with suppress(SessionNotFound):
            if last := await self._drivers.resources.store.checkpoint(session_id):
                each = [await self._spent_on(attempt.session_id) for attempt in last.attempts]
                return max(last.usage, reduce(Usage.adding, each, Usage()), key=lambda usage: usage.tokens)
        return Usage()

    async def _unrun(self, task: Task, reason: StopReason, message: str) -> Result:
        """The result of a task that could not be started, or taken up again."""
        state = Checkpoint(run_id="", terms=RunSpec(), usage=await self._spent_on(self._session_id(task)))
        return result_of(self._session_id(task), state, reason, message, ())

    def _charge(self, usage: Usage) -> None:
        self._budget.spent = self._budget.spent.adding(usage)

    @property
    def _out_of_money(self) -> str:
        return self._budget.exhausted.get(StopReason.BUDGET_COST, "")

    def follow(self, event: Event) -> None:
        if event.seq and not event.parent_run_id:
            self._note(event.session_id, doing=str(event.phase), turn=event.turn)

    def _note(self, session_id: str, **changes: Any) -> None:
        if found := self._running.get(session_id):
            self._running[session_id] = evolve(found[0], **changes), found[1]

    async def _keep_reporting(self) -> None:
        while True:
            with trio.CancelScope(shield=True):
                await self._report()
            await trio.sleep(PROGRESS_SECONDS)

    async def _report(self) -> None:
        ended, self._unreported = tuple(self._unreported), []
        if on_progress := self._plan.on_progress:
            now, total, done = trio.current_time(), len(self._plan.tasks), self._verdicts.total()
            seconds, done_now = now - self._began, done - self._done_before
            progress = BatchProgress(
                total=total,
                verdicts=dict(self._verdicts),
                running=tuple(evolve(task, seconds=now - began) for task, began in self._running.values()),
                ended=ended,
                cost=self._budget.spent.cost,
                seconds=seconds,
                seconds_left=seconds / done_now * (total - done) if done_now else None,
            )
            await call_callback(on_progress, progress)


def _for_resuming(terms: RunOptions) -> RunOptions:
    """What a run does not store, and its limits, which may have been raised."""
    return cast(RunOptions, _only(terms, RecoverOptions) | {"budget": terms["budget"]})


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
