"""The core's Attempts port: each attempt is an isolated run in a session of its own."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import reduce
from itertools import cycle

import trio
from attrs import evolve, frozen

from quintet_actors.errors import SessionNotFound
from quintet_actors.events import Answer, Ask, PermissionResolved, UserMessage
from quintet_actors.messages import Start
from quintet_actors.ports.shared_budget import SharedBudget
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.ledger import Usage
from quintet_actors.state.policy import Budget
from quintet_actors.state.result import Attempt, Result, StopReason
from quintet_actors.state.transcript import KEEP_TASK, Message, User

from ..options.session import SessionOptions, SessionSpec, resolve_session, shared_budgets
from .resources import Resources
from .run import Run

# Starts an attempt's run with this spec: on a prompt, or else as a resume with any further words.
LaunchAttempt = Callable[[str, SessionSpec, RunSpec, User | None, bool], Awaitable[Run]]
AskFor = Callable[[Ask, Attempt], Awaitable[Answer]]


@frozen
class SessionAttempts:
    _resources: Resources
    _session: SessionSpec
    _start: Start
    _parent: Run
    _launch: LaunchAttempt
    _host_closes: Callable[[], bool]

    def plan(self, count: int) -> tuple[Attempt, ...]:
        name = self._start.checkpoint.run_id  # which the work that lands is recorded under
        names = (self._session.settings.model_name or "", *(m.name for m in self._session.attempt_models))
        return tuple(
            Attempt(session_id=f"{name}.{number}", number=number, model=model)
            for number, model in zip(range(1, count + 1), cycle(names))
        )

    async def race(
        self,
        state: Checkpoint,
        messages: tuple[Message, ...],
        ask: AskFor,
        ended: Callable[[Attempt], Awaitable[object]],
    ) -> None:
        attempts = {each.number: each for each in state.attempts}
        stored = {each.number: await self._stored(each, messages) for each in state.attempts}
        spent = reduce(Usage.adding, (last.usage for last in stored.values() if last), Usage())
        limits = state.terms.budget
        shared = SharedBudget(
            max_cost=limits.max_cost,
            max_tokens=limits.max_tokens,
            max_turns=limits.max_turns,
            max_tool_calls=limits.max_tool_calls,
            spent=spent,
        )
        own = Budget(max_turns=limits.max_turns, context_window=limits.context_window)
        name = state.attempts[0].session_id.partition(".")[0]
        spec = evolve(state.terms, attempts=1, budget=own, attempt_of=(self._start.session_id, name))

        def decided() -> bool:
            return any(each.chosen for each in attempts.values())

        async def finish(attempt: Attempt, result: Result) -> None:
            attempts[attempt.number] = _finished(attempt, result, decided())
            await ended(attempts[attempt.number])

        async def drive(attempt: Attempt) -> None:
            resuming = stored[attempt.number] is not None
            prompt = self._start.prompt if resuming else _task(messages)[1]
            run = await self._launch(attempt.session_id, self._session_of(attempt, shared), spec, prompt, resuming)
            try:
                await self._follow(run, attempt, ask)
            finally:
                with trio.CancelScope(shield=True):
                    if not self._host_closes():  # that suspends it, where an interrupt would close its asks
                        await run.interrupt()
                    await finish(attempt, await run.result())
            if attempts[attempt.number].chosen:
                nursery.cancel_scope.cancel()

        for attempt in state.attempts:
            if not attempt.chosen and (result := await self._accepted(attempt)):  # before a crash
                await finish(attempt, result)
        async with trio.open_nursery() as nursery:
            for attempt in state.attempts:
                if not decided() and attempt.reason in (None, StopReason.USER_INTERRUPT):
                    nursery.start_soon(drive, attempt)

    async def outcome(self, attempt: Attempt) -> tuple[Checkpoint | None, tuple[Message, ...]]:
        store = self._resources.store
        return await store.checkpoint(attempt.session_id), tuple(await store.messages(attempt.session_id))

    async def _stored(self, attempt: Attempt, messages: tuple[Message, ...]) -> Checkpoint | None:
        """The state of its run, if that has begun. A new attempt gets its session."""
        store = self._resources.store
        with suppress(SessionNotFound):
            await store.info(attempt.session_id)
            return await store.checkpoint(attempt.session_id)
        session = self._session_of(attempt)
        await store.create(attempt.session_id, session.settings.workspace, session.stored, _task(messages)[0], "")
        return None

    async def _accepted(self, attempt: Attempt) -> Result | None:
        info = await self._resources.store.info(attempt.session_id)
        if info.status != StopReason.COMPLETED:
            return None
        last = (await self._resources.store.events(attempt.session_id, info.seq - 1))[-1].payload
        return last if isinstance(last, Result) else None

    def _session_of(self, attempt: Attempt, *shared: SharedBudget) -> SessionSpec:
        session = self._session
        models = (session.model, *session.attempt_models)
        options: SessionOptions = {
            "model": models[(attempt.number - 1) % len(models)],
            "metadata": {**session.settings.metadata, "attempt_of": self._start.session_id},
        }
        own = resolve_session(session.settings, session.given | options, self._resources.config)
        budgets = shared_budgets(list(shared), *session.shared_budgets)
        return evolve(session, settings=own.settings, stored=own.stored, model=own.model, shared_budgets=budgets)

    async def _follow(self, run: Run, attempt: Attempt, ask: AskFor) -> None:
        """Pass asks and steering between an attempt and the person, until it ends."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._pass_asks, run, attempt, ask, nursery)
            nursery.start_soon(self._pass_steering, run)
            await run.result()
            nursery.cancel_scope.cancel()

    async def _pass_asks(self, run: Run, attempt: Attempt, ask: AskFor, nursery: trio.Nursery) -> None:
        """Put the attempt's asks to the person of the whole run. They can also be answered in its own session."""
        scopes: dict[str, trio.CancelScope] = {}

        async def put(each: Ask) -> None:
            with scopes[each.request_id]:
                await run.respond(each.request_id, await ask(each, attempt))

        async with run.events() as events:
            async for event in events:
                if isinstance(payload := event.payload, Ask) and payload.request_id in run.asks:
                    scopes[payload.request_id] = trio.CancelScope()
                    nursery.start_soon(put, payload)
                elif isinstance(payload, PermissionResolved) and payload.request_id in scopes:
                    scopes[payload.request_id].cancel()

    async def _pass_steering(self, run: Run) -> None:
        async with self._parent.events() as events:
            async for event in events:
                if isinstance(event.payload, UserMessage):
                    await run.steer(event.payload.text)


def _task(messages: tuple[Message, ...]) -> tuple[tuple[Message, ...], User]:
    """The transcript before the run's prompt, and that prompt."""
    return next(
        (messages[:at], m) for at, m in reversed([*enumerate(messages)]) if isinstance(m, User) and m.keep == KEEP_TASK
    )


def _finished(attempt: Attempt, result: Result, too_late: bool) -> Attempt:
    return evolve(
        attempt,
        reason=result.reason,
        message=result.message,
        verified_by=result.verified_by,
        usage=result.usage,
        changed_files=result.changed_files,
        chosen=result.reason is StopReason.COMPLETED and not too_late,
    )
