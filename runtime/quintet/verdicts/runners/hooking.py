"""The variables and files that lead the runners under a check to their hooks. It blocks."""

import json
import os
import re
import shlex
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path

from quintet_actors.ports.commands import Instrumented
from quintet_actors.ports.files import FileReader
from quintet_actors.state.checks import Check

from .text import text_of

_SCRIPTS = ("Makefile", "makefile", "GNUmakefile", "justfile", "Taskfile.yml", "package.json")
_PYTEST_CONFIGS = ("pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
_SCRIPT_NAME = re.compile(r"[\w./-]+\.(?:sh|bash|mk)\b")
_LOSES_PYTHON_HOOK = re.compile(r"PYTHONPATH|python[\d.]* -[IE]\b")

# Each takes the stand-ins off PATH and starts the real program, so none can lead back to itself.
_STAND_IN = """#!/bin/sh
case $PATH in *{bin}:*) PATH=${{PATH%%{bin}:*}}${{PATH#*{bin}:}} ;; *) exit 127 ;; esac
{line}
"""


def instrument(
    reader: FileReader, check: Check, folder: str, env: Mapping[str, str], *, keep_going: bool, only: Collection[str]
) -> Instrumented:
    # Each is put before the variable's own value. A hook takes it out again before tests start.
    added = {
        "PYTHONPATH": f"{folder}/python:",
        "NODE_OPTIONS": f"--require {json.dumps(f'{folder}/node_modules/preload.cjs', ensure_ascii=False)} ",
        "PATH": f"{folder}/bin:",
    }
    variables = {name: text + env[name] if env.get(name) else text[:-1] for name, text in added.items()}
    lines = {name: f'exec /bin/sh {shlex.quote(f"{folder}/shell/{name}.sh")} {name} "$@"' for name in ("go", "cargo")}
    fallback = shlex.quote(f"--junitxml={folder}/reports/pytest.xml")
    if _LOSES_PYTHON_HOOK.search(scripts := _scripts(reader, check)):
        hooked = shlex.quote(f"{folder}/python")
        line = f'export PYTHONPATH={hooked}"${{PYTHONPATH:+:$PYTHONPATH}}"; exec "${{0##*/}}" "$@"'
        lines |= dict.fromkeys(("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm"), line)
        if "junit" not in scripts + "".join(text_of(reader, f"{check.cwd}/{name}") for name in _PYTEST_CONFIGS):
            variables["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {fallback}"
    if "NODE_OPTIONS" in scripts:
        lines["node"] = f'export NODE_OPTIONS={shlex.quote(added["NODE_OPTIONS"])}"${{NODE_OPTIONS-}}"; exec node "$@"'
    wanted = [reader.resolve(path) for path in only]
    settings = {"root": reader.root, "keep_going": keep_going, "only": wanted, "added": added, "fallback": fallback}
    texts = {"settings.json": json.dumps(settings), "only": "".join(f"{path}\n" for path in wanted)}
    if keep_going:
        texts["keep_going"] = ""
    for name, line in lines.items():
        if any(reader.info(os.path.join(check.cwd, place, name)) for place in os.get_exec_path(env)):
            texts[f"bin/{name}"] = _STAND_IN.format(bin=shlex.quote(f"{folder}/bin"), line=line)
    files = _hooks() | {name: os.fsencode(text) for name, text in texts.items()}
    return Instrumented(argv=_argv(check, folder), env=variables, files=files)


def _argv(check: Check, folder: str) -> list[str]:
    """The command, with what would bypass a hook made to pass through it."""
    program = os.path.basename(check.argv[0])
    if program in ("go", "cargo") and os.path.isabs(check.argv[0]):
        return ["/bin/sh", f"{folder}/shell/{program}.sh", *check.argv]
    if program in ("env", "sh", "bash") and shlex.quote(folder) == folder:
        return [re.sub(r"\bPYTHONPATH=", f"PYTHONPATH={folder}/python:", word) for word in check.argv]
    return list(check.argv)


def _scripts(reader: FileReader, check: Check) -> str:
    """The command, and the text of the scripts that it is likely to go through."""
    if re.fullmatch(r"python[\d.]*|py\.?test|tox|go|cargo|node", os.path.basename(check.argv[0])):
        return " ".join(check.argv)
    text = "\n".join([" ".join(check.argv), *(text_of(reader, f"{check.cwd}/{n}") for n in (*_SCRIPTS, *check.argv))])
    return "\n".join([text, *(text_of(reader, f"{check.cwd}/{name}") for name in set(_SCRIPT_NAME.findall(text)))])


@cache
def _hooks() -> dict[str, bytes]:
    """The files of the hooks, by their paths. Coverage tools leave out a folder called node_modules."""
    paths = filter(Path.is_file, Path(__file__).with_name("hooks").glob("*/*"))
    return {f"{path.parent.name.replace('node', 'node_modules')}/{path.name}": path.read_bytes() for path in paths}
