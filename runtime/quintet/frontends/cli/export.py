"""`quintet export`."""

import sys
from argparse import ArgumentParser, Namespace

import quintet

from . import opening, options
from .exits import Action, ExitCode
from .stdio import OutputStream


def export(parser: ArgumentParser) -> Action:
    options.add_session_argument(parser)
    parser.add_argument("--out", metavar="FILE", type=options.filled, help="write it there, with its images beside it")
    options.add_workspace_option(parser)
    options.add_host_options(parser)
    return _export


async def _export(arguments: Namespace) -> int:
    async with opening.open_old_host(arguments) as host:
        session = await opening.stored_session(host, arguments, await opening.named_session_id(host, arguments))
        trajectory = await session.export(arguments.out)
    if not arguments.out:
        await OutputStream(sys.stdout).send(quintet.to_json(trajectory) + b"\n")
    return ExitCode.OK
