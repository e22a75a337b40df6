"""`quintet models` and `quintet doctor`."""

import os
import sys
from argparse import ArgumentParser, Namespace

import quintet
from quintet.doctor import Finding, diagnose

from . import opening, options
from .exits import Action, ExitCode
from .model_flags import chosen_model
from .stdio import OutputStream


def models(parser: ArgumentParser) -> Action:
    parser.add_argument("names", metavar="MODEL", nargs="*", help="default: your model, and those in your config")
    parser.add_argument("--refresh", action="store_true", help="ask the endpoint again, rather than the cache")
    parser.add_argument("--json", action="store_true", help="write one model per line, as JSON")
    options.add_model_options(parser)
    options.add_host_options(parser)
    return _models


def doctor(parser: ArgumentParser) -> Action:
    options.add_workspace_option(parser)
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    return _doctor


async def _models(arguments: Namespace) -> int:
    stream = OutputStream(sys.stdout)
    async with opening.open_host(arguments) as host:
        asked = _asked_models(arguments, host.config)
        found = [await host.describe_model(model, refresh=arguments.refresh) for model in asked]
    if arguments.json:
        await stream.send(b"".join(quintet.to_json(each) + b"\n" for each in found))
        return ExitCode.OK
    from ..terminal.listings import show_model, show_pairs

    parts = [part for each in found for part in (show_model(each), "")]
    if not (arguments.names or arguments.model):
        parts += ["Name any model as PROVIDER:NAME. The providers, and their keys:", show_pairs(_providers()), ""]
    await stream.show(*parts[:-1])
    return ExitCode.OK


def _asked_models(arguments: Namespace, config: quintet.Config) -> list[quintet.Model]:
    names = arguments.names or [arguments.model]
    named = [chosen_model(opening.amended(arguments, model=name), config) for name in names]
    if not (arguments.names or arguments.model):
        named += [quintet.Model(name) for name, entry in config.models.items() if ":" in (entry.model or name)]
    return list(dict.fromkeys(filter(None, named)))


def _providers() -> list[tuple[str, str]]:
    keys = {name: quintet.usual_key_variable(name) for name in quintet.PROVIDERS}
    return [(name, _key_state(key) if key else "none") for name, key in keys.items()]


def _key_state(variable: str) -> str:
    return f"{variable} is set" if os.environ.get(variable) else f"{variable} is not set"


async def _doctor(arguments: Namespace) -> int:
    """Show the findings. A broken config or store is an error like any other, which names its cause."""
    from ..terminal.listings import show_finding

    stream = OutputStream(sys.stdout)
    async with opening.open_host(arguments) as host:
        path = arguments.config or quintet.user_config_path()
        config = f"{path} is valid." if host.config != quintet.Config() else f"{path} sets nothing, so defaults apply."
        await stream.show(show_finding(Finding("ok", "config", config)))
        session = opening.session_options(arguments, host.config)
        findings = await diagnose(host, arguments.workspace or ".", opening.run_options(arguments), **session)
    await stream.show(*map(show_finding, findings))
    if session["model"] is None:
        await stream.show("To set a model, give --model PROVIDER:NAME or set QUINTET_MODEL.")
    if any((finding.level, finding.topic) == ("warning", "checks") for finding in findings):
        await stream.show("To set a check, give --check CMD.")
    return ExitCode.FAILED if any(finding.level == "fault" for finding in findings) else ExitCode.OK
