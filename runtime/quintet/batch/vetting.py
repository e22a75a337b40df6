"""Each task's run options, and trying them all before any model is called. Everything here blocks."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from attrs import evolve

from quintet_actors.errors import ConfigError
from quintet_actors.state.policy import Budget

from ..environments.programs import require_program, with_project_venv
from ..options.config import Config
from ..options.resolve import resolve
from ..options.run import VERIFICATIONS, RunOptions
from ..options.session import SessionSpec, value_of
from ..util.variables import child_environment
from .tasks import FIXED_TERMS, Task


def terms_of(task: Task, defaults: RunOptions) -> RunOptions:
    """A task's run options: its own over the batch's defaults, and in a budget limit by limit."""
    usual = value_of(Budget, "budget", defaults.get("budget") or {})
    budget = usual | cast(Budget, task.terms.get("budget") or Budget())
    return cast(RunOptions, {**defaults, **task.terms, "budget": budget, **FIXED_TERMS})


def vet_terms(
    tasks: Iterable[Task], defaults: RunOptions, config: Config, spec: SessionSpec, *, programs: bool
) -> None:
    """Raise ConfigError for the first task whose options a run would refuse.

    With `programs`, a check's program must be on this machine. That is not tried for a checkout, which is not there
    yet.
    """
    env = child_environment({**spec.env, **spec.sandbox.env}, ())

    def fault_of(task: Task, root: Path) -> str:
        terms: Any = terms_of(task, defaults)
        if task.needs_checkout and terms.get("verify") in VERIFICATIONS:
            del terms["verify"]  # its commands may be in the project's config
        try:
            run, _ = resolve(terms, config, evolve(spec, settings=evolve(spec.settings, workspace=str(root))))
            for verifier in run.contract.commands if programs and not task.needs_checkout else ():
                require_program(verifier.check, with_project_venv(env, root), root)
        except ConfigError as error:
            return str(error)
        return ""

    tried = set()
    with tempfile.TemporaryDirectory() as empty:
        for task in tasks:
            root = Path(empty).resolve() if task.needs_checkout else Path(task.workspace)
            if (key := (root, repr(task.terms))) not in tried and (why := fault_of(task, root)):
                for name in task.terms:
                    others = cast(RunOptions, {each: value for each, value in task.terms.items() if each != name})
                    if fault_of(evolve(task, terms=others), root) != why:
                        raise task.fault(name, why)
                raise ConfigError(f"{task.place}: {why}")
            tried.add(key)
