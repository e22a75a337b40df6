"""`quintet acp`."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from quintet import ConfigError

from . import options
from .exits import Action, Exit


def acp(parser: ArgumentParser) -> Action:
    options.add_contract_options(parser)
    options.add_agent_options(parser)
    return _acp


def _acp(arguments: Namespace) -> int:
    if find_spec("acp") is None:
        raise ConfigError("quintet acp needs the acp extra: pip install 'quintet-runtime[acp]'")
    from ..acp.serving import serve

    serve(arguments)
    return Exit.OK
