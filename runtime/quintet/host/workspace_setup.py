"""What a run in a workspace needs before its first turn: its environment, and what the files add to its opening.

Importing this loads the snapshot machinery, so `preload` it.
"""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from quintet_actors.errors import ConfigError, WorkspaceError
from quintet_actors.messages import Start
from quintet_actors.ports.context import Opening
from quintet_actors.ports.environment import Environment
from quintet_actors.ports.files import Notify
from quintet_actors.ports.tool import Guard, Tool
from quintet_actors.session.notes import note
from quintet_actors.state.checkpoint import Contract, Verifier
from quintet_actors.state.transcript import User

from ..context import prompts
from ..context.composer import repository_text, system_prompt
from ..context.instructions import load_instructions
from ..context.mentions import attachments
from ..context.repository import load_repository
from ..context.skills import load_skills
from ..environments.backend import Backend
from ..environments.bubblewrap.launcher import Bubblewrap
from ..environments.bubblewrap.mount_planner import RunFiles
from ..environments.bubblewrap.probe import NOT_INSTALLED, sandbox_trouble, sandboxed
from ..environments.environment import open_environment
from ..environments.kept_jobs import KeptJobs
from ..environments.local import Local
from ..environments.programs import require_program, with_project_venv
from ..environments.redirect import for_checkout
from ..environments.shell import ShellSpec
from ..files.snapshots.journal import Author, Kind
from ..files.workspaces import Workspaces
from ..options.session import SessionSpec
from ..permissions.rules import Rules
from ..tools.skills import load_skill, skill_loader, skill_note
from ..util.processes import Processes
from ..util.threads import in_thread
from ..util.variables import child_environment, withheld
from ..verdicts.runners.suite import find_suite
from .neighbours import idle_neighbours
from .opening import contract_notes, own_words
from .resources import Resources

_WHERE = "environment"  # the `keep` key of the note on where commands run


async def shell_spec(
    resources: Resources,
    session: SessionSpec,
    root: Path,
    rules: Rules,
    secrets: Sequence[str],
    verifiers: Iterable[Verifier],
) -> ShellSpec:
    """How a run's commands are run. This is the one place that picks a backend."""
    processes, sandbox = resources.processes, session.sandbox
    env, private = child_environment({**session.env, **sandbox.env}, secrets), list(map(Path, session.settings.hidden))
    if session.settings.checkout:
        top, origin = session.settings.checkout
        env, others = await processes.in_thread(
            partial(for_checkout, env, root, Path(top), Path(origin) if origin else None)
        )
        private += others
    kept = None
    if session.keep_jobs:
        kept = resources.kept_jobs.setdefault(root, KeptJobs(resources.nursery, processes))
    backend: Backend = Local(processes)
    if await sandboxed(processes, sandbox, root):
        checks = [verifier.check for verifier in verifiers if not verifier.untrusted]
        hidden = partial(
            resources.private_paths, root, private + await idle_neighbours(resources, root, sandbox.readable)
        )
        shared = RunFiles.named(processes.scratch_prefix, resources.workspaces.data_dir / "git-history")
        if kept:
            shared.fetched = kept.keep_fetched(shared.fetched)
        backend = Bubblewrap(
            processes=processes,
            settings=sandbox,
            rules=rules,
            hidden=hidden,
            shared=shared,
            checks=checks,
            loopback=kept.loopback if kept else None,
        )
    env = await processes.in_thread(partial(with_project_venv, env, root))
    return ShellSpec(
        processes=processes,
        backend=backend,
        bases=resources.bases,
        env=env,
        secrets=secrets,
        withheld=withheld(env, secrets),
        kept_jobs=kept,
    )


async def enter_environment(
    stack: AsyncExitStack, workspaces: Workspaces, root: Path, shell: ShellSpec, start: Start, *, plain: bool
) -> Environment:
    """The run's environment, which `stack` closes. ConfigError if the contract cannot be checked in it.

    `plain` says that the caller's own code, outside the sandbox, is told where the files are.
    """
    contract = start.checkpoint.terms.contract
    files = await stack.enter_async_context(workspaces.open(root, contract.protect))
    environment = await stack.enter_async_context(open_environment(files, shell))
    for path in contract.artifacts:
        if problem := (await files.inspect(path)).problem:
            raise ConfigError(f"The artifact {path!r} cannot be checked: {problem}")
    if environment.sandbox == "none" and any(each.confined for each in contract.commands):
        raise ConfigError("A client's check commands run only in the sandbox, and this session has none.")
    for verifier in contract.commands:
        await shell.processes.in_thread(partial(require_program, verifier.check, shell.env, root))
    files.author = Author(start.session_id, start.checkpoint.run_id, Kind.CALL if start.one_off else Kind.RUN)
    if (spec := start.checkpoint.terms).isolate and not start.one_off:
        if start.checkpoint.races:
            if not spec.answer.functions:
                await _require_a_check(environment, contract)
            return environment
        lands_as = Author(*spec.attempt_of) if spec.attempt_of else files.author
        return await stack.enter_async_context(environment.isolated(start.checkpoint.work, lands_as, plain=plain))
    if start.resumed_from:
        with suppress(WorkspaceError):  # the run's next snapshot fails too, and says why
            await files.catch_up(start.session_id, start.checkpoint)
    return environment


async def _require_a_check(environment: Environment, contract: Contract) -> None:
    if not (
        contract.commands
        or (contract.find_suite and environment.sandbox != "none" and await find_suite(environment.files))
    ):
        raise ConfigError("Several attempts need a check or a test suite to choose by. Name one.")


async def warn_of_no_sandbox(processes: Processes, root: Path | None, notify: Notify) -> None:
    """Say why there is no sandbox, unless bubblewrap is simply not installed."""
    if (trouble := await sandbox_trouble(processes, root)) != NOT_INSTALLED:
        await notify(f"There is no sandbox, so commands ask first: {trouble}.")


def _where_notes(start: Start, environment: Environment) -> tuple[User, ...]:
    """Where the model's commands run, unless that is just as it was last told."""
    told = [
        each for each in (*start.messages, *start.checkpoint.notes) if isinstance(each, User) and each.keep == _WHERE
    ]
    text = environment.describe()
    if start.one_off or (told and told[-1].text.endswith(f":\n{text}\n</quintet>")):
        return ()
    return (note(f"Where your commands run{' has changed' if told else ''}:\n{text}", _WHERE),)


async def workspace_opening(
    session: SessionSpec,
    start: Start,
    tools: Sequence[Tool],
    window: int,
    environment: Environment,
    guard: Guard,
    notify: Notify,
    *,
    user_files: bool,
) -> Opening:
    reader, codes = await environment.files.reader(), session.settings.builtin_tools != ()
    instructions = await load_instructions(reader, guard.readable, user_files=user_files)
    skills = await load_skills(reader, guard.readable, user_files=user_files)
    tools = [skill_loader(skills) if tool is load_skill else tool for tool in tools if skills or tool is not load_skill]
    warnings, notes = [*instructions.warnings, *skills.warnings], contract_notes(start)
    if codes and start.prompt and not start.resumed_from:
        bundle = await load_repository(
            environment, start.prompt.text, lambda path: guard.readable(path) and not reader.is_own(path)
        )
        warnings += bundle.warnings
        notes = (note(text), *notes) if (text := repository_text(bundle.parts, window)) else notes
    if start.prompt and "@" in start.prompt.text:
        attached, left_out = await in_thread(partial(attachments, reader, start.prompt.text, guard.readable, window))
        notes, warnings = (*attached, *notes), [*warnings, *left_out]
    if start.prompt and start.prompt.text.startswith("/") and (skill := skills.find(start.prompt.text.split()[0][1:])):
        called = await in_thread(partial(skill_note, skill))
        notes = notes if called in start.messages else (called, *notes)
    if any(tool.spec.name == "shell" for tool in tools):
        notes = (*_where_notes(start, environment), *notes)
    for warning in warnings:
        await notify(warning)
    coding = prompts.CODING if codes else ""
    own = own_words(session, prompts.GENERAL, coding, f"The workspace is {environment.root}.")
    found = [instructions.text, skills.text if any(tool.spec.name == "load_skill" for tool in tools) else ""]
    return Opening(system=system_prompt(own, found, window), tools=tools, notes=notes)
