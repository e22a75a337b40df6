"""Running a batch: vet its tasks, see what earlier tries finished, work through the rest, and report."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import cast

import trio
from attrs import define, evolve, field

from quintet_actors.errors import ConfigError, first_error
from quintet_actors.events import Event
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.state.policy import Budget

from ..batch.allowance import Allowances, dear_call
from ..batch.checkouts import Checkouts
from ..batch.options import BatchOptions, Tasks, options_of
from ..batch.output import REPORT, OutputFolder, is_finished
from ..batch.progress import BatchProgress, BatchResult, RunningTask, TaskResult
from ..batch.report import write_report
from ..batch.tasks import Task, read_tasks
from ..batch.vetting import vet_terms
from ..options.run import RunOptions
from ..options.session import SessionOptions, Settings, refuse_unknown, resolve_session
from ..tools.define import call_callback
from ..util.labels import label_of
from ..util.threads import in_thread
from ..util.variables import child_environment, screened
from .batch_tasks import BatchPlan, TaskRunner
from .driver import Drivers
from .models import describe_models, open_models, refuse_unpriced, require_prices, secrets_of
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
    session_options = cast(SessionOptions, options_of(given, SessionOptions))
    defaults = cast(RunOptions, options_of(given, RunOptions))
    spec, budget = (
        resolve_session(Settings(), session_options, resources.config),
        Budget(max_cost=options.get("max_cost")),
    )

    tasks = await in_thread(partial(read_tasks, source, options.get("workspace")))
    private = await in_thread(partial(_private_paths, source, out, tasks))
    models = () if dispatch else await open_models(resources, spec)  # workers have the keys
    capabilities = await describe_models(resources, spec) if dispatch else {}
    require_prices(models, [budget])
    refuse_unpriced(capabilities, [budget])
    env = screened({**child_environment({}, ()), **os.environ, **spec.env, **spec.sandbox.env}, secrets_of(models))
    checkouts = Checkouts(resources.processes, resources.workspaces, env, private)
    for task in tasks:
        await checkouts.vet(task)
    await in_thread(partial(vet_terms, tasks, defaults, resources.config, spec, programs=not dispatch))

    with closing(await in_thread(partial(OutputFolder, private[0]))) as output:
        # Workers must see the checkouts. Else they are best kept from whatever lies above the output folder.
        temporary = await trio.Path(tempfile.gettempdir(), f"quintet-batch-{output.name}").resolve()
        checkouts.folder = output.path / ".checkouts" if dispatch else Path(temporary)
        plan = BatchPlan(
            tasks=tasks,
            model=spec.settings.model_name or "",
            session_options=session_options,
            defaults=defaults,
            private=private,
            parallel=parallel,
            dispatch=dispatch,
            on_progress=options.get("on_progress"),
        )
        shared = SharedBudget(max_cost=budget.max_cost)
        allowances = Allowances(shared, min(parallel, len(tasks)), dear_call(capabilities.values()))
        batch = _Batch(drivers, plan, output, checkouts, shared, allowances)
        stop_observing = observe(batch.follow)
        guarded = not dispatch and any(task.needs_checkout for task in tasks)
        try:
            async with checkouts.removed_after_a_kill(output.path) if guarded else nullcontext():
                return await batch.run()
        finally:
            stop_observing()


def _private_paths(source: Tasks, out: Path, tasks: Sequence[Task]) -> list[Path]:
    """What no model may see: the output folder, then any file of tasks. This blocks."""
    out = out.expanduser().resolve()
    if inside := next((task for task in tasks if Path(task.workspace).is_relative_to(out)), None):
        raise ConfigError(f"The output needs a folder of its own, but {out} holds the workspace {inside.workspace}.")
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)
    return [out, Path(cast(str, source)).resolve()] if is_file else [out]


@define
class _Batch:
    _drivers: Drivers
    _plan: BatchPlan
    _output: OutputFolder
    _checkouts: Checkouts
    _budget: SharedBudget
    _allowances: Allowances
    _verdicts: Counter[str] = field(factory=Counter)
    _running: dict[str, tuple[RunningTask, float]] = field(factory=dict)  # by session, with when it began
    _unreported: list[TaskResult] = field(factory=list)
    _began: float = field(factory=trio.current_time)
    _done_before: int = 0

    async def run(self) -> BatchResult:
        plan, output = self._plan, self._output
        runner = TaskRunner(self._drivers, plan, output, self._checkouts, self._budget, self._allowances, self.follow)
        running, waiting = await self._take_stock(runner)
        self._checkouts.expect([*running, *waiting])
        queue, all_ended = iter(waiting), trio.Event()
        try:
            async with trio.open_nursery() as reporting:
                reporting.start_soon(self._keep_reporting, all_ended)
                async with trio.open_nursery() as workers:
                    for place in range(max(len(running), min(len(plan.tasks), plan.parallel))):
                        tasks = chain(running[place : place + 1], queue if place < plan.parallel else ())
                        workers.start_soon(self._work, tasks, runner)
                all_ended.set()
        except ExceptionGroup as group:
            raise first_error(group) from None
        finally:
            with trio.CancelScope(shield=True):
                left = len(plan.tasks) - self._verdicts.total()
                if not (left and plan.dispatch):  # workers go on with the tasks that they have
                    await self._checkouts.remove_all()
                await in_thread(partial(write_report, output, left))
        ended = await in_thread(lambda: {row.id: row.result for row in output.rows()})
        results = {task.id: ended[task.id] for task in plan.tasks}
        return BatchResult(results=results, cost=self._budget.spent.cost, report=output.path / REPORT)

    async def _take_stock(self, runner: TaskRunner) -> tuple[list[Task], list[Task]]:
        """Count what earlier tries finished and spent. Gives the tasks that workers still have, and the others left."""
        plan, output = self._plan, self._output
        rows = await in_thread(lambda: {row.id: row for row in output.rows()})
        running, waiting = list[Task](), list[Task]()
        for task in plan.tasks:
            if (row := rows.get(task.id)) and is_finished(row.result):
                if (row.result.session_id, row.model) != (runner.session_id(task), plan.model):
                    why = "before the task was changed" if row.model == plan.model else f"by {row.model}"
                    raise task.fault("id", f"{output.path} has a result for {task.id} {why}. Name another folder.")
                self._verdicts[label_of(row.result)] += 1
                runner.charge(task, row.result.usage)
            else:
                rows.pop(task.id, None)
                (running if not output.is_new and await runner.take_over(task) else waiting).append(task)
        self._done_before = self._verdicts.total()
        await in_thread(partial(output.keep, set(rows)))
        return running, waiting

    async def _work(self, queue: Iterator[Task], runner: TaskRunner) -> None:
        for task in queue:
            session_id, began = runner.session_id(task), trio.current_time()
            self._running[session_id] = RunningTask(id=task.id, doing="start", turn=0, seconds=0), began
            result = await runner.result_of(task)
            row = TaskResult(id=task.id, model=self._plan.model, seconds=trio.current_time() - began, result=result)
            with trio.CancelScope(shield=True):
                await in_thread(partial(self._output.add, row))
            del self._running[session_id]
            self._verdicts[label_of(result)] += 1
            self._unreported.append(row)
            if task.needs_checkout:
                await self._checkouts.release(task, finished=is_finished(result))

    def follow(self, event: Event) -> None:
        if event.seq and not event.parent_run_id and (found := self._running.get(event.session_id)):
            self._running[event.session_id] = evolve(found[0], doing=str(event.phase), turn=event.turn), found[1]

    async def _keep_reporting(self, all_ended: trio.Event) -> None:
        while not all_ended.is_set():
            await self._report()
            with trio.move_on_after(PROGRESS_SECONDS):
                await all_ended.wait()
        await self._report()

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
