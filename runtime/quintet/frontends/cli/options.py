"""The options that subcommands share. `opening` turns them into arguments for the public API."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from typing import Any

import quintet


def above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if 0 < (number := kind(text)) < math.inf:
                return number
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected a {'whole ' * (kind is int)}number above zero, not {text!r}")

    return parse


def filled(text: str) -> str:
    """An unset shell variable gives an empty word, which must not quietly mean the default."""
    if not text.strip():
        raise ArgumentTypeError("the value is empty")
    return text


def _adder(parser: ArgumentParser, title: str) -> Callable[..., object]:
    group = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None, help: str, **more: Any) -> object:
        kind = {"metavar": metavar, "type": filled} if metavar else {"action": "store_true", "default": None}
        return group.add_argument(flag, help=help, **kind | more)

    return add


def add_host_options(parser: ArgumentParser) -> None:
    add = _adder(parser, "store and config")
    add("--store", "PATH|URL", "where sessions are kept (default: $QUINTET_STORE, else your data folder)")
    add("--data-dir", "DIR", "where snapshots are kept (default: $QUINTET_DATA_DIR, else beside the store)")
    add("--config", "FILE", "your config (default: quintet/config.toml in your config folder)")


def add_temporal_options(parser: ArgumentParser, *, required: bool) -> None:
    add = _adder(parser, "workers")
    add("--temporal", "ADDRESS", "HOST:PORT of the Temporal that hands runs to workers", required=required)
    add("--temporal-queue", "NAME", "its task queue (default: %(default)s)", default="quintet")


def add_workspace_option(parser: ArgumentParser, help: str = "the workspace (default: the current folder)") -> None:
    parser.add_argument(
        "-C", dest="workspace", metavar="DIR", type=lambda text: os.path.expanduser(filled(text)), help=help
    )


def add_session_argument(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", nargs="?", help="its id")
    parser.add_argument("--last", action="store_true", help="in place of SESSION: the newest one in the workspace")


def add_model_options(parser: ArgumentParser) -> None:
    add = _adder(parser, "model")
    add("--model", "PROVIDER:NAME", "such as openai:gpt-5 or ollama:qwen3 (default: $QUINTET_MODEL, else your config)")
    add("--base-url", "URL", "another server for it (default: $QUINTET_BASE_URL)")
    add("--reasoning-effort", "LEVEL", "such as low, medium or high")


def add_permission_options(parser: ArgumentParser) -> None:
    """Rules and the sandbox."""
    add = _adder(parser, "permissions")
    add("--allow", "RULE", "allow without asking, such as 'shell(git log *)'; repeatable", action="append")
    add("--ask", "RULE", "ask first, such as 'write(src/**)'; repeatable", action="append")
    add("--deny", "RULE", "never allow, such as 'web(*)'; repeatable", action="append")
    add("--yes", None, "allow whatever asks for permission; deny rules and the sandbox still hold")
    add("--on-deny", "POLICY", "after a denial: retry, degrade or stop", choices=list(map(str, quintet.OnDeny)))
    add("--sandbox", "MODE", "auto (default), required or off", choices=["auto", "required", "off"])
    add("--network", None, "let sandboxed commands use the network", action=BooleanOptionalAction)


def add_budget_options(parser: ArgumentParser) -> None:
    """The runtime profile and the budgets."""
    add = _adder(parser, "budgets (totals over a run and its resumes)")
    add("--profile", "NAME", f"the runtime profile: {', '.join(quintet.PROFILES)} (default: balanced)")
    add("--max-turns", "N", "model calls", type=above_zero(int))
    add("--max-seconds", "SECONDS", "wall time, less waits for a person", type=above_zero(float))
    add("--max-tool-calls", "N", "tool calls", type=above_zero(int))
    add("--max-tokens", "N", "input and output tokens", type=above_zero(int))
    add("--max-cost", "DOLLARS", "US dollars", type=above_zero(float))
    add("--context-window", "TOKENS", "the largest prompt (default: the model's own)", type=above_zero(int))


def add_contract_options(parser: ArgumentParser) -> None:
    add = _adder(parser, "what the work must pass")
    add("--check", "CMD", "a command that must exit with 0, run without a shell; repeatable", action="append")
    add("--check-timeout", "SECONDS", "for each command (default: 600)", type=above_zero(float))
    add("--artifact", "PATH", "must exist; repeatable", action="append")
    add("--protect", "GLOB", "must not change; repeatable", action="append")
    add("--require-change", None, "the workspace must change")
    add("--verify", "NAME", f"a verification profile: {', '.join(quintet.VERIFICATIONS)}")
    add("--plan", None, "write nothing until you approve a plan", action=BooleanOptionalAction)


def add_agent_options(parser: ArgumentParser) -> None:
    """All that a subcommand needs in order to host runs: model, permissions, sandbox, budgets, store and config."""
    for add in add_model_options, add_permission_options, add_budget_options, add_host_options:
        add(parser)
