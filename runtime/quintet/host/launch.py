"""The one way in which a run comes about, whether it is new, resumed, recovered, submitted or a one-off call."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

import trio
from attrs import evolve, frozen

from quintet_actors.errors import ConfigError, SnapshotGone
from quintet_actors.messages import CompactNow, Start
from quintet_actors.state.checkpoint import Checkpoint, RunSpec
from quintet_actors.state.transcript import ToolCall, User

from ..cluster import queued_runs
from ..files.workspaces import Workspaces
from ..options.answer import AnswerChecks, has_answer_checks
from ..options.prompt import prompt_of
from ..options.resolve import resolve
from ..options.run import AskOptions, RecoverOptions, RunOptions
from ..options.session import SessionSpec, refuse_unknown, shared_budgets
from ..store.records import RUNNING, SUSPENDED
from . import start_messages
from .driver import Driver, Drivers
from .resources import Resources
from .run import Run

T = TypeVar("T")
TITLE_CHARS = 120


@frozen(kw_only=True)
class RunRequest:
    """What a caller asks of a session."""

    kind: Literal["start", "resume", "recover", "one_off"]
    options: RunOptions
    prompt: str | None = None
    run_id: str | None = None  # the only submitted run to recover
    task: ToolCall | CompactNow | None = None  # of a one-off
    spec: RunSpec | None = None  # of an attempt, whose parent has resolved it


class NothingToRecover(Exception):
    """The last run ended by itself, or is not the one that was asked for."""


async def launch(
    drivers: Drivers,
    session_id: str,
    session: SessionSpec,
    request: RunRequest,
    hand_over: Callable[[Driver, SessionSpec, Start, AskOptions], Awaitable[T]],
) -> T:
    """Resolve a request against the stored state, and hand it to `Driver.drive` or `Driver.submit`.

    The session's settings are stored by the run's first commit, so a request that is refused changes nothing.
    """
    resources, options, resuming = drivers.resources, request.options, request.kind in ("resume", "recover")
    refuse_unknown(options, {"recover": RecoverOptions, "one_off": AskOptions}.get(request.kind, RunOptions))
    if shared := options.get("shared_budget"):
        session = evolve(session, shared_budgets=shared_budgets(shared, *session.shared_budgets))
    prompt = None
    if request.kind == "start" or request.prompt is not None:
        prompt = prompt_of(request.prompt or "", options.get("images", ()))
    elif options.get("images"):
        raise ConfigError("Images need a prompt to go with them.")

    async with drivers.hold(session_id) as driver:
        lease, saved = await driver.acquire(submitted=resuming and hand_over is Driver.drive)
        ticket, last = lease.ticket, saved.checkpoint if resuming else None
        wanted = lease.status in (RUNNING, SUSPENDED) and request.run_id in (None, ticket and ticket.run_id)
        if request.kind == "recover" and not wanted:
            raise NothingToRecover
        if ticket:
            await queued_runs.check(resources.workspaces, ticket, saved)

        spec, warnings = await _resolve(resources, session, request, last)
        begun = last if last and (last.work.baseline or last.attempts) else None
        if begun and (spec.isolate, spec.attempts) != (begun.terms.isolate, begun.terms.attempts):
            raise ConfigError("A run that has begun its work keeps its isolation and its attempts. Start a new run.")
        if not request.spec and has_answer_checks(options, spec.answer):
            answer = await trio.to_thread.run_sync(AnswerChecks, options, spec.answer)
            session, spec = evolve(session, answer=answer), evolve(spec, answer=answer.terms)
        if last and spec.contract.protect and session.root:
            last = await _with_protected(resources.workspaces, session.root, session_id, last, spec)
        if request.task:
            start = start_messages.one_off(lease, saved, spec, request.task)
        elif last:
            start = await start_messages.resumed_run(resources.store, lease, saved, last, spec, prompt, warnings)
        elif resuming:
            start = start_messages.run_on_old_transcript(lease, saved, spec, prompt)
        else:
            start = start_messages.new_run(lease, saved, spec, prompt, warnings)

        if start.checkpoint.races:
            driver.launch_attempt = partial(_launch_attempt, drivers)
        lease.settings, lease.prompt = session.stored, prompt.text if prompt else ""
        if prompt and not resuming:
            lease.title = " ".join(prompt.text[: 10 * TITLE_CHARS].replace("\0", "").split())[:TITLE_CHARS]
        return await hand_over(driver, session, queued_runs.as_submitted(start, ticket), options)


async def _resolve(
    resources: Resources, session: SessionSpec, request: RunRequest, last: Checkpoint | None
) -> tuple[RunSpec, tuple[str, ...]]:
    """`resolve`, which blocks only if there is a workspace to read."""
    if request.spec:
        return request.spec, ()
    stored, one_off = last.terms if last else None, request.kind == "one_off"
    options = request.options | RunOptions(checks=None) if request.kind == "recover" else request.options
    call = partial(resolve, options, resources.config, session, stored, one_off=one_off)
    if session.root is None:
        return call()
    return await trio.to_thread.run_sync(call)


async def _with_protected(
    workspaces: Workspaces, root: Path, session_id: str, last: Checkpoint, spec: RunSpec
) -> Checkpoint:
    """A resume may protect ignored files, which the run's snapshots have passed by so far."""
    if (work := last.work).baseline and work.snapshot:
        with suppress(SnapshotGone):  # the run's next snapshot fails too, and says why
            async with workspaces.open(root, spec.contract.protect) as files:
                await files.catch_up(session_id, last)
                baseline, snapshot = await files.widen(work.baseline, work.snapshot)
                return evolve(last, work=evolve(work, baseline=baseline, snapshot=snapshot))
    return last


async def _launch_attempt(
    drivers: Drivers, session_id: str, session: SessionSpec, spec: RunSpec, prompt: User | None, resuming: bool
) -> Run:
    options: RunOptions = {"interactive": True, "images": prompt.images if prompt else ()}
    request = RunRequest(
        kind="resume" if resuming else "start", prompt=prompt.text if prompt else None, options=options, spec=spec
    )
    return await launch(drivers, session_id, session, request, Driver.drive)
