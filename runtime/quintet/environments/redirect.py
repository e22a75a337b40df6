"""Making a copy that is not at the workspace's own path run its own code. It blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..files.repository import ask_git, repository_top
from ..util.variables import find_program
from .programs import with_project_venv

_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


def redirected(env: Mapping[str, str], original: Path, copy: Path) -> dict[str, str]:
    """The variables, with the copy in place of the workspace, and ahead of what an editable install names there."""
    inside = re.compile(rf"(?:^|(?<=:)){re.escape(str(original))}(?=[/:]|$)")
    moved = {name: inside.sub(lambda _: str(copy), env[name]) for name in _PATHS if name in env}
    if folders := [str(copy / folder.relative_to(original)) for folder in dict.fromkeys(_editable(env, original))]:
        moved["PYTHONPATH"] = os.pathsep.join(filter(None, [moved.get("PYTHONPATH"), *folders]))
    return {**env, **moved}


def for_checkout(
    env: Mapping[str, str], root: Path, top: Path, origin: Path | None
) -> tuple[dict[str, str], list[Path]]:
    """The variables for a workspace in one of a batch's checkouts, and the paths that hold other commits' code.

    Those are the user's folder, and any other checkout of the project that an editable install names.
    """
    env, hidden = dict(env), []
    beside = {
        top.parent / part for path in _editable(env, top.parent) for part in path.relative_to(top.parent).parts[:1]
    }
    for other in filter(None, dict.fromkeys([origin, *sorted((beside | _clones(env, top)) - {top})])):
        sources = list(_editable(env, other))
        hidden += [
            other,
            *sources,
            *(child for folder in sources for child in folder.glob("[!.]*") if not is_venv(child)),
        ]
        moved = redirected(env, other, top)
        pairs = zip(os.get_exec_path(moved), os.get_exec_path(env), strict=True)  # a clone's .venv has no copy
        env = moved | {"PATH": os.pathsep.join(new if os.path.isdir(new) else old for new, old in pairs)}
    without_venv = {name: value for name, value in env.items() if name not in ("VIRTUAL_ENV", "CONDA_DEFAULT_ENV")}
    own = with_project_venv(without_venv, root)
    return own if "VIRTUAL_ENV" in own else env, hidden


def _clones(env: Mapping[str, str], top: Path) -> set[Path]:
    """The repositories with an editable install, of which either has the commit that the other is at."""
    git = partial(ask_git, find_program("git", top), {})

    def has_commit_of(one: Path, other: Path) -> bool:
        return bool(git(one, "cat-file", "-t", git(other, "rev-parse", "HEAD").strip() or "-"))

    found = {repository_top(folder) for folder in _editable(env, Path("/"))} - {top}
    return {each for each in found if each and (has_commit_of(each, top) or has_commit_of(top, each))}


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def _editable(env: Mapping[str, str], original: Path) -> Iterator[Path]:
    """The folders of the workspace from which a Python on PATH, or the project's own, imports."""
    named = re.compile(rf"""{re.escape(str(original).rstrip("/"))}(?:/[^'"\r\n]*)?(?=['"\r\n]|$)""")
    prefixes = {*(Path(folder).parent for folder in os.get_exec_path(env)), original / ".venv"}
    for site in (site for prefix in sorted(prefixes) for site in prefix.glob("lib/python*/site-packages")):
        for file in (*site.glob("*.pth"), *site.glob("__editable__*.py"), *site.glob("_editable_impl*.py")):
            with suppress(OSError):
                text = file.read_text(errors="replace") if file.is_file() else ""
                for path in map(Path, filter(None, named.findall(text.partition("NAMESPACES")[0]))):
                    if file.suffix == ".pth":
                        yield path
                    elif path != original:  # a finder names each package, not the folder that holds it
                        yield path.parent.parent if path.name == "__init__.py" else path.parent
