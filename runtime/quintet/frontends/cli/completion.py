"""`quintet completion`."""

import sys
from argparse import ArgumentParser, Namespace

from . import build_parser
from .exits import Action, ExitCode
from .stdio import OutputStream


def completion(parser: ArgumentParser) -> Action:
    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])
    return _completion


def _completion(arguments: Namespace) -> int:
    import shtab

    OutputStream(sys.stdout).write(shtab.complete(build_parser(with_options=True), arguments.shell))
    return ExitCode.OK
