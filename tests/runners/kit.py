"""Real test runners, started as a check starts them."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from quintet import Check
from quintet.verdicts.runners import run_tests
from tests.security.kit import environment_in, put

# `make test-slow` installs a current and an old release of each runner here.
TOOLS = Path(__file__).parents[2] / ".venv/runners"
OWN_BIN = Path(sys.executable).parent
ages = pytest.mark.parametrize("age", ["new", "old"])


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {missing}")


def installed(age):
    if not (TOOLS / age / "node_modules").is_dir():
        pytest.skip("needs the runners that `make test-slow` installs")
    return (TOOLS / age).resolve()


def open_project(root, files, mode="off", age=None, **env):
    put(root, files)
    tools = installed(age) if age else None
    if tools and "package.json" in files and not (root / "node_modules").exists():
        shutil.copytree(tools / "node_modules", root / "node_modules", symlinks=True, copy_function=link_or_copy)
    path = os.pathsep.join(map(str, [*([tools / "bin"] if tools else []), OWN_BIN, os.environ["PATH"]]))
    return environment_in(root, mode, env={"PATH": path, "npm_config_update_notifier": "false", **env})


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


async def observe(root, files, command, mode="off", age=None, env=None, **options):
    async with open_project(root / "work", files, mode, age, **env or {}) as environment:
        return await run_tests(environment, Check(command), **options)


def outcomes(report):
    return {test.id: test.outcome for test in report.tests}


def failure_of(report, name):
    [text] = [test.failure for test in report.tests if test.name.endswith(name)]
    return text


def is_believed(ended, report):
    return ended.status == 0 and report is not None and report.green and not report.forced
