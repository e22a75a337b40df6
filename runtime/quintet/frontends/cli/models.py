"""`quintet models` and `quintet doctor`."""

import os
import sys
from argparse import ArgumentParser, Namespace

import quintet

from . import opening, options
from .exits import Action, Exit
from .stdio import Outlet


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
    outlet = Outlet(sys.stdout)
    async with opening.open_host(arguments) as host:
        asked = _asked_models(arguments, host.config)
        found = [await host.describe_model(model, refresh=arguments.refresh) for model in asked]
    if arguments.json:
        await outlet.send(b"".join(quintet.to_json(each) + b"\n" for each in found))
        return Exit.OK
    from ..terminal.listings import show_model, show_pairs

    parts = [part for each in found for part in (show_model(each), "")]
    if not (arguments.names or arguments.model):
        parts += ["Name any model as PROVIDER:NAME. The providers, and their keys:", show_pairs(_providers()), ""]
    await outlet.show(*parts[:-1])
    return Exit.OK


def _asked_models(arguments: Namespace, config: quintet.Config) -> list[quintet.Model]:
    names = arguments.names or [arguments.model]
    named = [opening.chosen_model(opening.amended(arguments, model=name), config) for name in names]
    if not (arguments.names or arguments.model):
        named += [quintet.Model(name) for name, entry in config.models.items() if ":" in (entry.model or name)]
    return list(dict.fromkeys(filter(None, named)))


def _providers() -> list[tuple[str, str]]:
    keys = {name: quintet.usual_key_variable(name) for name in quintet.PROVIDERS}
    return [
        (name, f"{key} is {'not ' * (not os.environ.get(key))}set" if key else "none") for name, key in keys.items()
    ]


async def _doctor(arguments: Namespace) -> int:
    """A broken config or store is an error like any other, and it names its cause."""
    from ..terminal.listings import show_finding

    outlet = Outlet(sys.stdout)
    async with opening.open_host(arguments) as host:
        path = arguments.config or quintet.user_config_path()
        config = f"{path} is valid." if host.config != quintet.Config() else f"{path} sets nothing, so defaults apply."
        await outlet.show(show_finding(quintet.Finding("ok", "config", config)))
        session = opening.session_options(arguments, host.config)
        findings = await host.diagnose(arguments.workspace or ".", opening.run_options(arguments), **session)
    await outlet.show(*map(show_finding, findings))
    return Exit.FAILED if any(finding.level == "fault" for finding in findings) else Exit.OK
