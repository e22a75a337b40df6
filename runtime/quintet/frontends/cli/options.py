"""The options that subcommands share. `opening` turns them into arguments for the public API."""

import argparse
import math
import os
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable, Mapping
from typing import Any

import quintet
from quintet import BUDGET_OPTIONS, RUN_OPTIONS, SESSION_OPTIONS, Option


def above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if 0 < (number := kind(text)) < math.inf:
                return number
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected a {'whole ' if kind is int else ''}number above zero, not {text!r}")

    return parse


def filled(text: str) -> str:
    """Refuse an empty value. An unset shell variable gives one, which must not quietly mean the default."""
    if not text.strip():
        raise ArgumentTypeError("the value is empty")
    return text


class _Models(argparse.Action):
    """`--model`. Given again, it names the models of further attempts."""

    def __call__(self, parser: ArgumentParser, arguments: Namespace, value: Any, flag: str | None = None) -> None:
        if arguments.model is None:
            arguments.model = value
        else:
            arguments.attempt_models = [*getattr(arguments, "attempt_models", ()), value]


def _adder(parser: ArgumentParser, title: str) -> Callable[..., object]:
    group = parser.add_argument_group(title)

    def add(flag: str, metavar: str | None, help: str, **more: Any) -> object:
        kind = {"metavar": metavar, "type": filled} if metavar else {"action": "store_true", "default": None}
        return group.add_argument(flag, help=help, **kind | more)

    return add


def _add_declared(add: Callable[..., object], group: str) -> None:
    """The flags of the session and run options that are declared to be in this group."""
    for option in (SESSION_OPTIONS | RUN_OPTIONS).values():
        if option.flag and option.group == group:
            for each in BUDGET_OPTIONS.values() if option.kind is quintet.Budget else [option]:
                _add_flag(add, each)


def _add_flag(add: Callable[..., object], option: Option) -> None:
    help, more = option.help, dict[str, Any]()
    if option.names:
        help += f": {', '.join(option.names)}"
    if option.kind is bool:
        more["action"] = BooleanOptionalAction
    elif option.kind in (int, float):
        more["type"] = above_zero(option.kind)
    if option.repeatable:
        help, more["action"] = f"{help}; repeatable", "append"
    add(option.flag, option.unit, help, **more)


def given(arguments: Namespace, declared: Mapping[str, Option]) -> dict[str, Any]:
    """The values of the flags of these options, by the options' names. Those that were not given are left out."""
    values = {}
    for name, option in declared.items():
        if option.kind is quintet.Budget:
            values[name] = quintet.Budget(**given(arguments, BUDGET_OPTIONS))
        elif option.flag and (value := getattr(arguments, option.flag[2:].replace("-", "_"), None)) is not None:
            values[name] = value
    return values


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
    add(
        "--model",
        "PROVIDER:NAME",
        "such as openai:gpt-5 or ollama:qwen3 (default: $QUINTET_MODEL, else your config)",
        action=_Models,
    )
    add("--base-url", "URL", "another server for it (default: $QUINTET_BASE_URL)")
    add("--reasoning-effort", "LEVEL", "such as low, medium or high")
    _add_declared(add, "model")


def add_permission_options(parser: ArgumentParser) -> None:
    """Rules and the sandbox."""
    add = _adder(parser, "permissions")
    add("--allow", "RULE", "allow without asking, such as 'shell(git log *)'; repeatable", action="append")
    add("--ask", "RULE", "ask first, such as 'write(src/**)'; repeatable", action="append")
    add("--deny", "RULE", "never allow, such as 'web(*)'; repeatable", action="append")
    add("--yes", None, "allow what asks for permission, but not the network, a push or dropping your git refs")
    add("--on-deny", "POLICY", "after a denial: retry, degrade or stop", choices=list(map(str, quintet.OnDeny)))
    add("--sandbox", "MODE", "auto (default), required or off", choices=["auto", "required", "off"])
    add("--network", None, "let sandboxed commands use the network", action=BooleanOptionalAction)
    _add_declared(add, "permissions")


def add_budget_options(parser: ArgumentParser) -> None:
    """The runtime profile and the budgets."""
    _add_declared(_adder(parser, "budgets (totals over a run and its resumes)"), "budgets")


def add_contract_options(parser: ArgumentParser) -> None:
    _add_declared(_adder(parser, "what the work must pass"), "contract")


def add_agent_options(parser: ArgumentParser) -> None:
    """All that a subcommand needs in order to host runs: model, permissions, sandbox, budgets, store and config."""
    for add in add_model_options, add_permission_options, add_budget_options, add_host_options:
        add(parser)
