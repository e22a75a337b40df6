"""Finds the command that runs a project's tests, from its files alone."""

import json
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from quintet_actors.ports.files import FileReader, Files
from quintet_actors.state.checks import Check

from ...util.threads import in_thread
from .text import text_of

MAX_FILES = 5_000  # that are looked at, shallow ones first
MAX_READ = 20  # Python test files that are read to tell pytest's from unittest's
_PYTHON_TEST = re.compile(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$")
_HOLDS_TESTS = re.compile(
    r"\bdef (test|load_tests|runTest)|\bTestCase\)|import (\*|.*Tests?\b)|^\s*assert ", re.MULTILINE
)
_PYTHON_CONFIGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "pytest.toml", "requirements-dev.txt")
_NEEDS_PYTEST = re.compile(r"^(?:(?:async )?def test|import pytest|from pytest|class Test\w*:)", re.MULTILINE)


async def find_suite(files: Files) -> Check | None:
    return await in_thread(partial(_find, await files.reader(), await files.project_paths(MAX_FILES)))


def _find(reader: FileReader, paths: list[str]) -> Check | None:
    """The suite of the language with the most files. A make target comes last, since it may also install or lint."""
    suffixes = Counter(path[path.rfind(".") :] for path in paths)
    suites = [
        (_python(reader, paths), ".py"),
        (_node(reader), ".js .mjs .cjs .jsx .ts .tsx .mts .vue .svelte"),
        (Check("cargo test") if reader.info("Cargo.toml") else None, ".rs"),
        (Check("go test ./...") if reader.info("go.mod") else None, ".go"),
        (_java(reader), ".java .kt .scala .groovy"),
        (_make(reader), ""),
    ]
    found = [(check, sum(suffixes[suffix] for suffix in own.split())) for check, own in suites if check]
    return max(found, key=lambda pair: pair[1])[0] if found else None


def _python(reader: FileReader, paths: list[str]) -> Check | None:
    if not (tests := [path for path in paths if _is_python_test(reader, path)]):
        return None
    config = "".join(text_of(reader, name) for name in _PYTHON_CONFIGS)
    sets_path = "pythonpath" in config
    in_src = any(path.startswith("src/") and path.endswith(".py") for path in paths) and "src/__init__.py" not in paths
    env = {"PYTHONPATH": "src"} if in_src and not sets_path else {}
    configured = "pytest" in config or any(path.endswith("conftest.py") for path in paths)
    if configured or any(_NEEDS_PYTEST.search(text_of(reader, path)) for path in tests[:MAX_READ]):
        return Check("pytest -q" if sets_path or in_src else "python3 -m pytest -q", env=env)
    if "django" in text_of(reader, "manage.py"):
        return Check("python3 manage.py test")
    folder = str(PurePosixPath(tests[0]).parent)
    if folder == "." or f"{folder}/__init__.py" in paths:
        return Check("python3 -m unittest", env=env)
    return Check(["python3", "-m", "unittest", "discover", "-s", folder], env=env)


def _is_python_test(reader: FileReader, path: str) -> bool:
    """Whether a file holds tests. A module called `test` or `tests` may as well be a command, or helpers."""
    if path.rpartition("/")[2] in ("test.py", "tests.py"):
        return bool(_HOLDS_TESTS.search(text_of(reader, path)))
    return bool(_PYTHON_TEST.search(path))


def _node(reader: FileReader) -> Check | None:
    script = None
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        script = json.loads(text_of(reader, "package.json"))["scripts"]["test"]
    if not isinstance(script, str) or "no test specified" in script:
        return None
    # npm can run the scripts of any package manager that fills node_modules.
    program = "yarn" if reader.info(".pnp.cjs") else "npm"
    return Check([program, "test"], env={"CI": "true"} if re.search(r"react-scripts|vitest(?! run)", script) else {})


def _java(reader: FileReader) -> Check | None:
    """Maven's or Gradle's tests. A project's wrapper would download its tool, so it is not used."""
    if reader.info("pom.xml"):
        return Check("mvn --offline --batch-mode test")
    return Check("gradle --offline test") if reader.info("build.gradle") or reader.info("build.gradle.kts") else None


def _make(reader: FileReader) -> Check | None:
    text = "\n".join(text_of(reader, name) for name in ("GNUmakefile", "makefile", "Makefile"))
    targets = (name for name in ("test", "tests", "check") if re.search(rf"^{name}\s*:(?!=)", text, re.MULTILINE))
    return next((Check(["make", name]) for name in targets), None)
