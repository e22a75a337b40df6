"""The `quintet` command. Only the chosen subcommand's module is imported, so that help is quick."""

import argparse
import atexit
import gc
import inspect
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import trio

import quintet

from ..shared.sanitize import one_line
from .exits import Action, ExitCode, until_signal
from .stdio import OutputError, OutputStream

# Each names a function that adds the subcommand's options to a parser and returns what carries it out: a function of
# the parsed arguments that gives the exit status. An async one runs on Trio, and SIGINT or SIGTERM cancels it.
COMMANDS = {
    "demo": (".demo:demo", "watch a whole run on a sample project; needs no key"),
    "chat": (".chat:chat", "talk with the agent at the keyboard (the default)"),
    "run": (".running:run", "give the agent a task, and check its work"),
    "resume": (".running:resume", "go on with a session's last run"),
    "batch": (".batch:batch", "run a file of tasks, each in its own copy, and report on them"),
    "sessions": (".history:sessions", "list the stored sessions"),
    "show": (".history:show", "show all that happened in a session"),
    "export": (".history:export", "write a session as an ATIF trajectory"),
    "diff": (".history:diff", "show what a session's last runs changed"),
    "undo": (".history:undo", "take back what a session's last runs changed"),
    "redo": (".history:redo", "take back a session's last undo"),
    "prune": (".history:prune", "delete old sessions, and the snapshots that no session needs"),
    "models": (".models:models", "show a model's window, output limit and prices, with their sources"),
    "doctor": (".models:doctor", "try the model, git, the sandbox and the project's checks"),
    "completion": (".:completion", "write a completion script for your shell"),
    "acp": (".acp:acp", "be an editor's agent, over the Agent Client Protocol"),
    "serve": (".serve:serve", "serve the HTTP API and the web console"),
    "worker": (".worker:worker", "drive the runs that Temporal hands out"),
}
YOUNG_OBJECTS = 20_000  # between two collections. Python's own 700 has it search mostly what will stay
_EPILOG = """\
With no command, quintet starts a conversation. Each command has its own --help.

  quintet demo
  quintet run "Fix the failing test" --model anthropic:claude-sonnet-4-5 --check "pytest -q"
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise quintet.ConfigError(f"{message}. See {self.prog} --help.")

    def print_help(self, file: object = None) -> None:
        OutputStream(sys.stdout).write(self.format_help())


def build_parser(*, with_options: bool) -> Parser:
    """The top-level parser. `with_options` imports every subcommand, to add its options."""
    parser = Parser(
        prog="quintet",
        description=quintet.__doc__,
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if with_options:
            _declare(name, command)
    return parser


def completion(parser: argparse.ArgumentParser) -> Action:
    def write_script(arguments: argparse.Namespace) -> int:
        import shtab

        OutputStream(sys.stdout).write(shtab.complete(build_parser(with_options=True), arguments.shell))
        return ExitCode.OK

    parser.add_argument("shell", choices=["bash", "zsh", "fish", "tcsh"])
    return write_script


def _declare(name: str, parser: argparse.ArgumentParser) -> Action:
    module, _, function = COMMANDS[name][0].partition(":")
    action: Action = getattr(import_module(module, __name__), function)(parser)
    return action


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status. Trouble is one line on standard error."""
    if argv is None:
        # The process is ours. Searching the imported modules for garbage, above all at exit, takes 0.1 s.
        gc.freeze()
        atexit.register(gc.freeze)
        gc.set_threshold(YOUNG_OBJECTS)
        gc.enable()
    try:
        return _carry_out(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except Exception as error:
        if os.environ.get("QUINTET_DEBUG"):
            raise
        return _report(error)


def _carry_out(words: list[str]) -> int:
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words.insert(0, "chat")
    if (name := words[0]) not in COMMANDS:
        return _without_command(words)
    parser = Parser(prog=f"quintet {name}", description=COMMANDS[name][1], allow_abbrev=False)
    action: Any = _declare(name, parser)
    # Only one of these takes `SESSION --yes PROMPT`, and only the other heeds `--`.
    arguments = (parser.parse_args if "--" in words else parser.parse_intermixed_args)(words[1:])
    return int(trio.run(until_signal, action, arguments) if inspect.iscoroutinefunction(action) else action(arguments))


def _without_command(words: list[str]) -> int:
    """Handle a command line with no subcommand: help, --version or a mistake."""
    if " " in words[0]:
        raise quintet.ConfigError("A task goes after `run`: quintet run PROMPT")
    build_parser(with_options=False).parse_args(words)
    from importlib.metadata import version

    OutputStream(sys.stdout).write(f"quintet {version('quintet-runtime')}\n")
    return ExitCode.OK


def _report(error: BaseException) -> ExitCode:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    known = isinstance(error, quintet.QuintetError | OSError)
    message = str(error) if known else f"A fault in Quintet: {error!r}. QUINTET_DEBUG=1 shows where."
    if sys.stderr and not (isinstance(error, OutputError) and error.reader_left):
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"quintet: {one_line(message)}\n".encode())
    wrong = isinstance(error, quintet.ConfigError | quintet.SessionBusy | quintet.SessionNotFound)
    return ExitCode.USAGE if wrong else ExitCode.FATAL
