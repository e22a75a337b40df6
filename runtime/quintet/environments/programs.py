"""Where a run's commands find their programs. These block."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from quintet_actors.errors import ConfigError
from quintet_actors.state.checks import Check


def with_project_venv(env: dict[str, str], root: Path) -> dict[str, str]:
    """The variables with the workspace's virtual environment activated, if it has one and none is active."""
    if env.get("VIRTUAL_ENV") or env.get("CONDA_DEFAULT_ENV", "base") != "base":
        return env
    for venv in (root / ".venv", root / "venv"):
        if os.path.isfile(venv / "pyvenv.cfg") and os.path.isfile(venv / "bin/python"):
            return {**env, "VIRTUAL_ENV": str(venv), "PATH": f"{venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"}
    return env


def require_program(check: Check, env: Mapping[str, str], root: Path) -> None:
    """ConfigError if a check's program is missing. One that would lie among the project's files may yet be written."""
    program, folder = check.argv[0], root / check.cwd
    if "/" in program:
        path = Path(os.path.normpath(folder / program))
        if not path.is_relative_to(root) and not shutil.which(path):
            raise ConfigError(f"The check `{check.command}` cannot run: there is no program at {program}.")
        return
    places = [Path(entry) for entry in os.get_exec_path({**env, **check.env})]
    if any(place.is_relative_to(root) and not _is_of_dependencies(place) for place in places):
        return
    if not shutil.which(program, path=os.pathsep.join(str(folder / place) for place in places)):
        local = os.path.exists(folder / "node_modules/.bin" / program)
        advice = f"Start it with `npx {program}`." if local else "Install it, or activate the environment that has it."
        raise ConfigError(f"The check `{check.command}` cannot run: {program} is not on PATH. {advice}")


def _is_of_dependencies(folder: Path) -> bool:
    return folder.name == ".bin" or any(os.path.exists(folder.parent / name) for name in ("pyvenv.cfg", "conda-meta"))
