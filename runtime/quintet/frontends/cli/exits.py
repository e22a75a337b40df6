"""How the command ends: its statuses, and the signals that interrupt it."""

import signal
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager
from enum import IntEnum

import trio

from quintet import Outcome, Result, StopReason

Action = Callable[[Namespace], Awaitable[int] | int]


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    INCOMPLETE = 3
    FATAL = 4
    INTERRUPTED = 130


_BY_REASON = {StopReason.FATAL_ERROR: ExitCode.FATAL, StopReason.USER_INTERRUPT: ExitCode.INTERRUPTED}
_BY_OUTCOME = {Outcome.ACCEPTED: ExitCode.OK, Outcome.FAILED: ExitCode.FAILED, Outcome.INCOMPLETE: ExitCode.INCOMPLETE}


def exit_of(result: Result) -> ExitCode:
    return _BY_REASON.get(result.reason, _BY_OUTCOME[result.outcome])


def open_signals() -> AbstractContextManager[AsyncIterator[int]]:
    """The signals that mean stop. The innermost receiver gets them. A hang-up that nohup ignores stays ignored."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    return trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hang_up)


async def until_signal(action: Callable[[Namespace], Awaitable[int]], arguments: Namespace) -> int:
    status: int = ExitCode.INTERRUPTED

    async def cancel_on_signal() -> None:
        async for _ in signals:
            nursery.cancel_scope.cancel()

    with open_signals() as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(cancel_on_signal)
            status = await action(arguments)
            nursery.cancel_scope.cancel()
    return status
