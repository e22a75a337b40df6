"""Protecting the tools that a run's checks rely on. Everything here blocks."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from attrs import evolve

from quintet_actors.state.checkpoint import Contract
from quintet_actors.state.checks import Check

from ..files.patterns import Glob

# `python -m NAME` looks in the current folder first. Any other name may be the very module that the task asks for.
RUNNERS = frozenset({
    "black", "compileall", "coverage", "doctest", "flake8", "mypy", "nox", "py_compile", "pylint", "pyright", "pytest",
    "ruff", "tox", "unittest",
})  # fmt: skip
MAX_SEARCHED = 20_000  # entries per pattern: a warning is not worth a walk through a huge tree
_PLAIN_START = re.compile(r"[^*?[{]*(?=/|$)|")


def guarded(
    contract: Contract, earlier: Contract, root: Path, env: Mapping[str, str], added: Collection[str]
) -> tuple[Contract, tuple[str, ...]]:
    """The contract with the checks' own tools protected too, and where links lead; and warnings of idle patterns.

    On a resume, `earlier` is the stored contract, and the files that the run has `added` are not the project's own.
    """
    new = {root / path for path in added}

    def original(path: Path) -> bool:
        return path not in new and os.path.isfile(path)

    tools = list(earlier.guards)
    for verifier in contract.verifiers:
        tools += [*_program(verifier.check, root, env, original), *_runner(verifier.check, root, original)]
    forms = {glob: (glob, *_past_links(glob, root)) for glob in (*contract.protect, *tools)}
    warnings = tuple(
        f"The protected pattern {glob!r} matches nothing in {root}, so it only keeps such a file from being added."
        for glob in contract.protect
        if glob not in earlier.protect and not any(_may_match(Glob(form, str(root)), root) for form in forms[glob])
    )
    given = dict.fromkeys(form for glob in contract.protect for form in forms[glob])
    guards = tuple(dict.fromkeys(form for glob in tools for form in forms[glob] if form not in given))
    return evolve(contract, protect=(*given, *guards), guards=guards), warnings


def _program(check: Check, root: Path, env: Mapping[str, str], original: Callable[[Path], bool]) -> Iterator[str]:
    """An installed program, and the places on PATH before it. The project's own script may be the task itself."""
    name = check.argv[0]
    folders = [""] if "/" in name else os.get_exec_path({**env, **check.env})
    paths = [Path(os.path.normpath(root / check.cwd / folder / name)) for folder in folders]
    if not (found := next(filter(original, paths), None)):
        return
    places, prefix = paths[: paths.index(found)], found.parent.parent
    if os.path.exists(prefix / "pyvenv.cfg"):
        places += [found, prefix / "lib/*/site-packages/sitecustomize*"]
    elif found.parent.name == ".bin":
        places += [found]
    for path in places:
        if path.is_relative_to(root):
            yield f"./{path.relative_to(root)}"
        else:
            yield from _past_links(str(path), root)


def _runner(check: Check, root: Path, original: Callable[[Path], bool]) -> Iterator[str]:
    """The files that would stand in for the module of `python -m`."""
    for module in (Path(check.cwd, name) for flag, name in pairwise(check.argv) if flag == "-m" and name in RUNNERS):
        if not any(original(Path(f"{root / module}{end}")) for end in (".py", "/__init__.py")):
            yield f"./{module}{{,/__init__}}.py*"


def _past_links(glob: str, root: Path) -> Iterator[str]:
    """The same pattern from where its plain start really is. Snapshots follow no link."""
    start = _PLAIN_START.findall(glob)[0]
    for path in dict.fromkeys([root / start, root / start.lstrip("/")]):
        if (real := Path(os.path.realpath(path))) != path and real.is_relative_to(root):
            yield f"./{real.relative_to(root)}{glob.removeprefix(start)}"


def _may_match(glob: Glob, root: Path) -> bool:
    folders, searched = deque([""]), 0
    while folders:
        folder = folders.popleft()
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                path, searched = folder + entry.name, searched + 1
                if entry.is_dir(follow_symlinks=False):
                    path += "/"
                if searched > MAX_SEARCHED or glob.covers(path):
                    return True
                if path.endswith("/") and entry.name != ".git" and glob.may_reach(path):
                    folders.append(path)
    return False
