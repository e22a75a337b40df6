"""The subcommands that work on stored sessions: `sessions`, `show`, `export`, `diff`, `undo`, `redo` and `prune`."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import partial

import quintet

from ..shared.batches import next_batch
from ..shared.changes import NO_CHANGES
from ..shared.sessions import find_sessions
from ..shared.wording import counted
from . import opening, options
from .exits import Action, ExitCode
from .stdio import OutputStream, off_loop
from .watching import open_sink

MAX_DAYS = 36_500


def sessions(parser: ArgumentParser) -> Action:
    options.add_workspace_option(parser, "only those of this workspace")
    parser.add_argument("--limit", metavar="N", type=options.above_zero(int), default=50, help="the newest N (50)")
    parser.add_argument("--json", action="store_true", help="write one session per line, as JSON")
    options.add_host_options(parser)
    return _sessions


def show(parser: ArgumentParser) -> Action:
    parser.add_argument("--json", action="store_true", help="write its stored events, one per line")
    _add_session(parser)
    return _show


def export(parser: ArgumentParser) -> Action:
    parser.add_argument("--out", metavar="FILE", type=options.filled, help="write it there, with its images beside it")
    _add_session(parser)
    return _export


def diff(parser: ArgumentParser) -> Action:
    _add_runs(parser)
    _add_session(parser)
    return _diff


def undo(parser: ArgumentParser) -> Action:
    _add_runs(parser)
    return _add_restoring(parser, "undo")


def redo(parser: ArgumentParser) -> Action:
    return _add_restoring(parser, "redo")


def _add_runs(parser: ArgumentParser) -> None:
    group, number = parser.add_mutually_exclusive_group(), options.above_zero(int)
    group.add_argument("--runs", metavar="N", type=number, help="its last N runs that changed something (1)")
    group.add_argument("--all", action="store_true", help="all its runs")


def _runs(arguments: Namespace) -> int | None:
    return None if arguments.all else arguments.runs or 1


def _add_restoring(parser: ArgumentParser, command: str) -> Action:
    parser.add_argument("--dry-run", action="store_true", help="only list the files")
    _add_session(parser)
    return partial(_restore, command)


def prune(parser: ArgumentParser) -> Action:
    parser.add_argument("sessions", metavar="SESSION", nargs="*", help="first delete these sessions")
    parser.add_argument("--older-than", metavar="DAYS", type=_days, help="first delete those unused for so long")
    options.add_host_options(parser)
    return _prune


def _days(text: str) -> timedelta:
    try:
        if 0 <= (days := float(text.removesuffix("d"))) <= MAX_DAYS:
            return timedelta(days)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number of days from 0 to {MAX_DAYS:,}, not {text!r}")


def _add_session(parser: ArgumentParser) -> None:
    options.add_session_argument(parser)
    options.add_workspace_option(parser)
    options.add_host_options(parser)


@asynccontextmanager
async def _open_session(arguments: Namespace) -> AsyncIterator[quintet.Session]:
    async with opening.open_old_host(arguments) as host:
        yield await opening.stored_session(host, arguments, await opening.named_session_id(host, arguments))


async def _sessions(arguments: Namespace) -> int:
    stream, folder = OutputStream(sys.stdout), arguments.workspace
    async with opening.open_old_host(arguments) as host:
        found = await find_sessions(host, workspace=folder, limit=arguments.limit)
    if arguments.json:
        await stream.send(b"".join(quintet.to_json(info) + b"\n" for info in found))
    else:
        from ..terminal.listings import show_sessions

        await stream.show(show_sessions(found) if found else "There are no sessions.")
    return ExitCode.OK


async def _show(arguments: Namespace) -> int:
    sink = await off_loop(partial(open_sink, arguments, replay=True))
    async with _open_session(arguments) as session, session.events() as events:
        while batch := await next_batch(events):
            await off_loop(partial(sink.show, batch))
    return ExitCode.OK


async def _export(arguments: Namespace) -> int:
    async with _open_session(arguments) as session:
        trajectory = await session.export(arguments.out)
    if not arguments.out:
        await OutputStream(sys.stdout).send(quintet.to_json(trajectory) + b"\n")
    return ExitCode.OK


async def _diff(arguments: Namespace) -> int:
    stream, runs = OutputStream(sys.stdout), _runs(arguments)
    async with _open_session(arguments) as session:
        changes = await (session.diff(runs) if stream.isatty() else session.patch(runs))
    if isinstance(changes, str):
        from ..terminal.diffs import show_diff

        await stream.show(show_diff(changes) if changes else NO_CHANGES)
    else:
        await stream.send(changes)
    return ExitCode.OK


async def _restore(command: str, arguments: Namespace) -> int:
    from ..terminal.listings import show_undone

    stream, dry_run = OutputStream(sys.stdout), arguments.dry_run
    async with _open_session(arguments) as session:
        restore = partial(session.undo, _runs(arguments)) if command == "undo" else session.redo
        undone = await restore(dry_run=dry_run)
    await stream.show(show_undone(undone, command, dry_run))
    return ExitCode.INCOMPLETE if undone.skipped else ExitCode.OK


async def _prune(arguments: Namespace) -> int:
    stream, named = OutputStream(sys.stdout), dict.fromkeys(arguments.sessions)
    async with opening.open_old_host(arguments) as host:
        for session in [await host.open_session(session_id) for session_id in named]:
            await host.delete_session(session.id)
        pruned = await host.prune(arguments.older_than)
    deleted = counted(pruned.sessions + len(named), "session")
    await stream.show(f"Deleted {deleted}, and freed {pruned.snapshot_bytes / 1e6:,.1f} MB of snapshots.")
    return ExitCode.OK
