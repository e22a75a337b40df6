"""The subcommands that work on stored sessions."""

from argparse import ArgumentParser, Namespace

from . import opening, options
from .exits import Action, Exit


def undo(parser: ArgumentParser) -> Action:
    parser.add_argument("session", metavar="SESSION")
    options.add_host_options(parser)
    return _undo


async def _undo(arguments: Namespace) -> int:
    async with opening.open_host(arguments) as host:
        undone = await (await host.open_session(arguments.session)).undo()
    print(f"Restored {len(undone.restored)} file(s), and skipped {len(undone.skipped)}.")
    return Exit.OK
