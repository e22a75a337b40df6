"""From a caller's options, the config files and the stored state to the `RunSpec` that a run goes by."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from attrs import asdict, evolve, fields

from quintet_actors.errors import ConfigError
from quintet_actors.state.checkpoint import Contract, RunSpec, Verifier
from quintet_actors.state.checks import Check
from quintet_actors.state.policy import PROFILES, Budget, Policy

from .config import PROJECT_FILE, Config, ProjectConfig, load_project
from .protection import through_links
from .run import RUN_OPTIONS, VERIFICATIONS, CheckLike, RunOptions
from .session import SessionSpec, find_workspace, value_of

T = TypeVar("T")
MAX_CHECKS, MAX_ATTEMPTS = 200, 64
_SWITCHES = ("require_change", "allow_test_changes", "conversation")
_DEFAULT_TIMEOUT = fields(Check).timeout.default


def resolve(
    options: RunOptions,
    config: Config,
    session: SessionSpec,
    stored: RunSpec | None = None,
    *,
    one_off: bool = False,
) -> tuple[RunSpec, tuple[str, ...]]:
    """A run's spec, and warnings for its user. It raises ConfigError, and with a workspace it blocks.

    Options are laid over the config files, or on a resume over the `stored` spec.
    """
    root = session.root
    # The workspace's config is read at the start. Only a new verification profile needs it again.
    project = _project(root, read=stored is None or bool(options.get("verify"))) if root else None
    spec = _with_options(stored or _from_config(config, project), options, config, project or ProjectConfig())
    if one_off:
        return evolve(spec, contract=Contract(), policy=evolve(spec.policy, plan_first=False)), ()
    spec = _isolation(spec, session)
    earlier = stored.contract if stored else Contract()
    if spec.contract == earlier:
        return spec, ()
    if root is None:
        if evolve(spec.contract, find_suite=False, allow_test_changes=False, conversation=False) != Contract():
            raise ConfigError("Checks, artifacts and protected paths need a session with a workspace.")
        return spec, ()
    contract, warnings = through_links(spec.contract, earlier, root)
    return evolve(spec, contract=contract), warnings


def _isolation(spec: RunSpec, session: SessionSpec) -> RunSpec:
    if type(spec.attempts) is not int or not 1 <= spec.attempts <= MAX_ATTEMPTS:
        raise ConfigError(f"attempts is a whole number from 1 to {MAX_ATTEMPTS}, not {spec.attempts!r}.")
    if 1 < spec.attempts <= len(session.attempt_models):
        raise ConfigError(f"{len(session.attempt_models) + 1} models need as many attempts, not {spec.attempts}.")
    if spec.attempts > 1 or not spec.land:
        spec = evolve(spec, isolate=True)
    if spec.isolate and session.root is None:
        raise ConfigError("A private copy needs a session with a workspace.")
    return spec


def _project(root: Path, *, read: bool) -> ProjectConfig:
    if find_workspace(root) != str(root):
        raise ConfigError(f"The workspace {root} now leads somewhere else. Start a new session there.")
    return load_project(root) if read else ProjectConfig()


def _from_config(config: Config, project: ProjectConfig | None) -> RunSpec:
    """The spec of a run that is given no options. There is no `project` without a workspace."""
    _vet(config, "The user's config")
    if project is None:
        return RunSpec(policy=_policy(config, ProjectConfig()), budget=config.budget)
    _vet(project, PROJECT_FILE)
    standing = [
        Verifier(check=_inside(check), if_changed=True, untrusted=source is project)
        for source in (config, project)
        for check in source.checks
    ]
    contract = Contract(verifiers=tuple(standing), protect=_globs([*config.protect, *project.protect]))
    own_suite = project.suite != ProjectConfig().suite
    contract = _with_suite(contract, project.suite if own_suite else config.suite, untrusted=own_suite)
    policy = _policy(config, project)
    return RunSpec(
        contract=contract,
        policy=policy,
        budget=_tightened(config.budget, project.budget, policy),
        ask=project.ask,
        deny=project.deny,
    )


def _with_options(spec: RunSpec, options: RunOptions, config: Config, project: ProjectConfig) -> RunSpec:
    """Given checks replace the caller's earlier ones, other lists are added to, and the rest override."""
    profile, budget = options.get("profile"), options.get("budget")
    if isinstance(profile, str):
        budgets = {name: getattr(spec.policy, name) for name in ("auto_compactions", "reactive_compactions")}
        profile = evolve(_named(PROFILES, profile, "profile"), **budgets)
    if not isinstance(profile, Policy | None):
        raise ConfigError("profile is a name or a Policy.")
    copied: dict[str, Any] = {
        field: value for name, value in options.items() if (field := RUN_OPTIONS[name].sets) and value is not None
    }
    return evolve(
        spec,
        contract=_contract(spec.contract, options, config, project),
        policy=profile or spec.policy,
        budget=spec.budget | value_of(Budget, "budget", budget) if budget else spec.budget,
        **copied,
    )


def _vet(source: ProjectConfig, file: str) -> None:
    """Check a config file's values here, so that an error names the file."""
    try:
        _globs(source.protect)
        for check in (*source.checks, source.suite, *source.verifiers.values()):
            if check is not False:
                _inside(check)
        if source.profile is not None:
            _named(PROFILES, source.profile, "profile")
    except ConfigError as error:
        raise ConfigError(f"{file}: {error}") from None


def _contract(old: Contract, options: RunOptions, config: Config, project: ProjectConfig) -> Contract:
    name = options.get("verify")
    needs_artifact, needs_change, steps = _named(VERIFICATIONS, name or "task_only", "verification profile")
    named = [
        *_steps(name or "", steps, options.get("verifiers") or {}, config, project),
        *(Verifier(check=_check(each)) for each in _listed(options.get("checks"), "checks") if not callable(each)),
    ]
    if options.get("confine_checks"):
        given = [each for each in named if not each.untrusted and each.check not in config.verifiers.values()]
        named = [evolve(each, untrusted=True, confined=True) if each in given else each for each in named]
    verifiers: dict[object, Verifier] = {}
    for verifier in [*named, *(each for each in old.verifiers if each.if_changed or not named)]:
        verifiers.setdefault(verifier.check.command, _timed(verifier, options.get("check_timeout")))
    if (suite := options.get("suite")) is not None:
        strangers = bool(options.get("confine_checks"))
        old = _with_suite(old, suite, untrusted=strangers, confined=strangers)
    artifacts = dict.fromkeys([*old.artifacts, *map(os.fspath, _listed(options.get("artifacts"), "artifacts"))])
    protect = _globs([*old.protect, *_listed(options.get("protect"), "protect")])
    if len(verifiers) + len(artifacts) + len(protect) > MAX_CHECKS:
        raise ConfigError(f"A run may have at most {MAX_CHECKS} checks, artifacts and protected patterns.")
    switches: dict[str, Any] = {name: bool(on) for name in _SWITCHES if (on := options.get(name)) is not None}
    old = evolve(old, **switches)
    return evolve(
        old,
        suite=old.suite and _timed(old.suite, options.get("check_timeout")),
        verifiers=tuple(verifiers.values()),
        artifacts=tuple(artifacts),
        protect=protect,
        require_change=needs_change or old.require_change,
        require_artifact=old.require_artifact or needs_artifact,
    )


def _with_suite(
    contract: Contract, suite: CheckLike | Literal[False], *, untrusted: bool, confined: bool = False
) -> Contract:
    check = None if suite is False else _check(suite)
    word = " ".join(check.argv).lower() if check else "off"
    if check is None or word in ("auto", "off"):
        return evolve(contract, suite=None, find_suite=word == "auto")
    verifier = Verifier(check=check, if_changed=True, untrusted=untrusted, confined=confined)
    return evolve(contract, suite=verifier, find_suite=False)


def _timed(verifier: Verifier, timeout: float | None) -> Verifier:
    if timeout is None or not (verifier.run_timeout or verifier.check.timeout == _DEFAULT_TIMEOUT):
        return verifier
    return evolve(verifier, check=evolve(verifier.check, timeout=timeout), run_timeout=True)


def _steps(
    profile: str,
    steps: Sequence[str],
    given: Mapping[str, CheckLike | Literal[False]],
    config: Config,
    project: ProjectConfig,
) -> list[Verifier]:
    commands = {**config.verifiers, **project.verifiers, **given}
    if missing := [step for step in steps if step not in commands]:
        raise ConfigError(
            f"The verification profile {profile} needs a command for: {', '.join(missing)}. Name each under "
            f"[verifiers] in {PROJECT_FILE}, or say that the project has none: {missing[-1]} = false"
        )
    found = [
        Verifier(check=_check(command), untrusted=step in project.verifiers and step not in given)
        for step in steps
        if (command := commands[step]) is not False
    ]
    if steps and not found:
        raise ConfigError(f"The verification profile {profile} has no command left: {', '.join(steps)} are all false.")
    return found


def _policy(config: Config, project: ProjectConfig) -> Policy:
    """The user's profile and compaction budgets, or the workspace's where those are tighter."""
    policy = _named(PROFILES, config.profile or "balanced", "profile")
    if project.profile and (wanted := _named(PROFILES, project.profile, "profile")).turns < policy.turns:
        policy = evolve(wanted, ask_first=wanted.ask_first or policy.ask_first)
    for name in ("auto", "reactive"):
        own, theirs = getattr(config.compaction, name), getattr(project.compaction, name)
        if own is not None or theirs is not None:
            own = getattr(policy, f"{name}_compactions") if own is None else own
            limit: dict[str, Any] = {f"{name}_compactions": own if theirs is None else min(own, theirs)}
            policy = evolve(policy, **limit)
    return policy


def _tightened(own: Budget, theirs: Budget, policy: Policy) -> Budget:
    if theirs.context_window:
        raise ConfigError(f"{PROJECT_FILE}: budget.context_window belongs to a model. Set it in the user's config.")
    most, wanted = asdict(Budget(max_turns=policy.turns) | own), asdict(theirs)
    return evolve(own, **{name: min(limit, most[name] or limit) for name, limit in wanted.items() if limit})


def _named(table: Mapping[str, T], name: str, what: str) -> T:
    if (key := name.strip().lower().replace("-", "_")) not in table:
        raise ConfigError(f"Unknown {what} {name!r}. Use one of: {', '.join(table)}.")
    return table[key]


def _listed(values: Sequence[T] | None, name: str) -> Sequence[T]:
    if isinstance(values, str | Check):
        raise ConfigError(f"{name} takes a list: {name}=[{values!r}]")
    return values or ()


def _check(check: CheckLike) -> Check:
    return _inside(check if isinstance(check, Check) else Check(check))


def _inside(check: Check) -> Check:
    cwd = posixpath.normpath(os.fspath(check.cwd).replace("\\", "/"))
    if cwd.startswith(("/", "../")) or cwd == "..":
        raise ConfigError(f"A check's cwd is a folder inside the workspace, relative to it; not {check.cwd!r}.")
    return evolve(check, cwd=cwd)


def _globs(globs: Iterable[str]) -> tuple[str, ...]:
    """Protected patterns. One that could never match is refused: it would be a check that cannot fail."""
    found = dict.fromkeys(os.fspath(glob).strip() for glob in globs)
    for glob in found:
        if not glob or glob[0] in "!#" or ".." in glob.split("/") or "\\" in glob or "\0" in glob:
            raise ConfigError(
                f"Cannot protect {glob!r}. Give a path or pattern inside the workspace, such as tests/**."
            )
    return tuple(found)
