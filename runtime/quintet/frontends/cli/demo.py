"""`quintet demo`: a whole run on a sample project, in a scratch folder with a scratch store."""

import os
import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import trio

import quintet

from . import opening, options, sample
from .exits import Action, ExitCode, until_signal
from .running import start_and_watch
from .stdio import OutputStream

_SCRIPTED = (
    "The model is **scripted**, so no key is needed. All else is real: the loop, the tools and the checks, on a small "
    "buggy project in a scratch folder. The model will twice claim to be done when it is not."
)
_REAL = "A real model gets a small buggy project in a scratch folder."
_NEXT = "Now with a real model, on this sample or on your own project:"


def demo(parser: ArgumentParser) -> Action:
    parser.add_argument("--json", action="store_true", help="write one event per line, and nothing else")
    options.add_model_options(parser)
    options.add_permission_options(parser)
    options.add_budget_options(parser)
    parser.add_argument("--config", metavar="FILE", help="your config, for --model")
    return _demo


def _demo(arguments: Namespace) -> int:
    if (arguments.base_url or arguments.reasoning_effort) and not arguments.model:
        raise quintet.ConfigError("Give --model too. Without it the demo's model is scripted.")
    # The user's own checks, rules and servers have no part in the script.
    config = quintet.load_config(arguments.config) if arguments.model else quintet.Config()
    with tempfile.TemporaryDirectory(prefix="quintet-demo-", ignore_cleanup_errors=True) as scratch:
        (root := Path(scratch, "bills")).mkdir()
        for name, text in sample.FILES.items():
            (root / name).write_text(text)
        fixed = opening.amended(
            arguments,
            workspace=root,
            store=Path(scratch, "sessions.db"),
            scratch=True,
            check=[shlex.join([Path(sys.executable).name, "test_bill.py"])],
            result=None,
            image=None,
        )
        return trio.run(until_signal, partial(_run_demo, config), fixed)


async def _run_demo(config: quintet.Config, arguments: Namespace) -> int:
    from ..terminal.markdown import prose
    from ..terminal.render import CommandHint

    stream, scripted = OutputStream(sys.stdout), not arguments.model
    aside = OutputStream(sys.stderr) if arguments.json else stream
    async with quintet.open_host(arguments.store, config=config) as host:
        settings = opening.session_options(arguments, config)
        settings["env"] = {**(settings["env"] or {}), "PATH": _path_to_this_python(), "NO_COLOR": "1"}
        if scripted:
            settings["model"] = sample.PacedModel(paced=stream.isatty())
        session = await host.create_session(arguments.workspace, **settings)
        await aside.show(prose(f"**Quintet demo.** {_SCRIPTED if scripted else _REAL}"))
        status = await start_and_watch(arguments, partial(session.start, sample.TASK))
    if scripted and status == ExitCode.OK:
        sample_run = CommandHint("", "quintet demo --model PROVIDER:NAME")
        await aside.show("", _NEXT, sample_run, CommandHint("", 'quintet --model PROVIDER:NAME --check "pytest -q"'))
    return status


def _path_to_this_python() -> str:
    return os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
