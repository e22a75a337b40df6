"""`quintet completion`."""

import sys
from argparse import ArgumentParser, Namespace

from . import build_parser
from .exits import Action, Exit
from .stdio import Outlet


def completion(parser: ArgumentParser) -> Action:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])
    return _completion


def _completion(arguments: Namespace) -> int:
    import shtab

    Outlet(sys.stdout).write(shtab.complete(build_parser(with_options=True), arguments.shell))
    return Exit.OK
