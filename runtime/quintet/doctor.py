"""Trying what a run would need, without a run: the model, git, the sandbox, the config and the checks."""

import os
from pathlib import Path
from typing import Literal, Unpack

import trio
from attrs import evolve, frozen

from quintet_actors.errors import ConfigError, QuintetError
from quintet_actors.ports.model import Completion, Failure, ModelPort, Prompt, ignore_delta
from quintet_actors.state.checkpoint import Verifier
from quintet_actors.state.facts import Exit
from quintet_actors.state.transcript import User
from quintet_actors.text import redacted

from .environments.bubblewrap.hiding import secret_files
from .environments.bubblewrap.probe import sandbox_trouble
from .environments.git import find_git
from .environments.shell import Shell, open_shell
from .environments.withheld import FILES, VARIABLES, listed
from .files.placement import Placement
from .host.host import Host
from .host.models import open_model, secrets_of
from .host.resources import Resources
from .host.workspace_setup import shell_spec
from .options.config import PROJECT_FILE, load_project
from .options.resolve import resolve
from .options.run import RunOptions
from .options.session import SessionOptions, SessionSpec, Settings, find_workspace, resolve_session
from .providers.model import Model
from .util.variables import child_environment, find_program, withheld

MODEL_SECONDS = 30
QUOTED_CHARS = 400
_TRIAL = Prompt(system="Be brief.", messages=(User(text="Say OK."),), tools=(), max_output=64, epoch=0)


@frozen
class Finding:
    """The outcome of one trial. A fault would keep a run from working. A warning would not."""

    level: Literal["ok", "warning", "fault"]
    topic: str
    message: str


async def diagnose(
    host: Host, workspace: str | os.PathLike[str], run: RunOptions | None = None, **options: Unpack[SessionOptions]
) -> list[Finding]:
    """Try what a run with these options would need. This makes one tiny model call, and runs the checks."""
    root = await trio.to_thread.run_sync(find_workspace, workspace)
    model = options.get("model") or host.config.model
    session = resolve_session(Settings(workspace=root), options | {"model": model}, host.config)
    return await _Diagnosis(host.resources, session, Path(root)).findings(run or {})


class _Diagnosis:
    def __init__(self, resources: Resources, session: SessionSpec, root: Path) -> None:
        self._resources, self._session, self._root = resources, session, root
        self._secrets: tuple[str, ...] = ()

    async def findings(self, options: RunOptions) -> list[Finding]:
        store = Finding("ok", "store", self._resources.store.database.name)
        models = [await self._model(self._session.model)]
        models += [evolve(await self._model(each), topic="fallback") for each in self._session.fallbacks]
        found = [store, *models, await self._git(), await self._sandbox(), *await self._withheld()]
        try:
            return found + await self._checks(options)
        except QuintetError as error:
            return [*found, Finding("fault", "checks", str(error))]

    async def _model(self, chosen: Model | ModelPort | None) -> Finding:
        if chosen is None:
            return Finding("fault", "model", "No model is set.")
        try:
            model = await open_model(self._resources, chosen)
        except ConfigError as error:
            return Finding("fault", "model", str(error))
        self._secrets += (secrets := secrets_of([model]))
        reply: object = Failure(message=f"{model.port.name} gave no answer in {MODEL_SECONDS} seconds.")
        with trio.move_on_after(MODEL_SECONDS):
            async with model.port.connect() as connection:
                reply = await connection.complete(_TRIAL, ignore_delta)
        if isinstance(reply, Failure):
            return Finding("fault", "model", reply.message)
        window = f"{model.capabilities.window:,} tokens{' (a guess)' if model.capabilities.guessed else ''}"
        if isinstance(reply, Completion) and reply.window:
            window = f"{reply.window:,} tokens"
        key = "accepts the key" if secrets else "needs no key"
        return Finding("ok", "model", f"{model.port.name} answers and {key}. Its window is {window}.")

    async def _git(self) -> Finding:
        try:
            if await find_git(self._resources.processes, self._root):
                return Finding("ok", "git", "The workspace is in a repository.")
        except QuintetError as error:
            return Finding("warning", "git", str(error))
        installed = await trio.to_thread.run_sync(find_program, "git", self._root)
        lack = "The workspace is in no repository" if installed else "git is not installed"
        return Finding("warning", "git", f"{lack}, so the git tool cannot work. Snapshots and undo do not need it.")

    async def _sandbox(self) -> Finding:
        sandbox = self._session.sandbox
        trouble = (
            "it is switched off"
            if sandbox.mode == "off"
            else await sandbox_trouble(self._resources.processes, self._root)
        )
        if not trouble:
            return Finding("ok", "sandbox", f"bubblewrap works, {'with' if sandbox.network else 'without'} network.")
        if sandbox.mode == "required":
            return Finding("fault", "sandbox", f"It is required, but {trouble}.")
        return Finding("warning", "sandbox", f"None, so commands ask first: {trouble}.")

    async def _withheld(self) -> list[Finding]:
        env = child_environment({**self._session.env, **self._session.sandbox.env}, self._secrets)
        notes = [listed(VARIABLES, withheld(env, self._secrets))]
        if self._session.sandbox.mode != "off" and not await sandbox_trouble(self._resources.processes, self._root):
            rules = self._session.rules(self._resources.config)
            notes.append(listed(FILES, await trio.to_thread.run_sync(secret_files, self._root, rules)))
        return [Finding("warning", "withheld", note) for note in notes if note]

    async def _checks(self, options: RunOptions) -> list[Finding]:
        resources, session, root = self._resources, self._session, self._root
        project = await trio.to_thread.run_sync(load_project, root)
        spec, _ = await trio.to_thread.run_sync(resolve, options, resources.config, session)
        steps = (Verifier(check=check, untrusted=True) for check in project.verifiers.values() if check)
        verifiers = {each.check.command: each for each in (*steps, *spec.contract.verifiers)}.values()
        if not verifiers:
            advice = f"None, so work will be unverified. Give a check, or list checks in {PROJECT_FILE}."
            return [Finding("warning", "checks", advice)]
        rules = session.rules(resources.config, spec)
        how = await shell_spec(resources, session, root, rules, self._secrets, verifiers)
        async with open_shell(how, Placement(root, root)) as shell:
            return [await self._try(shell, verifier, sandboxed=how.backend.name != "none") for verifier in verifiers]

    async def _try(self, shell: Shell, verifier: Verifier, *, sandboxed: bool) -> Finding:
        name = verifier.check.command
        if verifier.untrusted and not sandboxed:
            return Finding(
                "warning", "check", f"{name} was not tried: the workspace names it, and there is no sandbox."
            )
        ended: Exit = await shell.verify(verifier.check)
        said = redacted(ended.output, self._secrets)[-QUOTED_CHARS:]
        if ended.error:
            return Finding("fault", "check", f"{name} cannot run ({ended.error}): {said}")
        if ended.status:
            return Finding("warning", "check", f"{name} runs, and fails with status {ended.status}: {said}")
        return Finding("ok", "check", f"{name} passes{' in the sandbox' if sandboxed else ''}.")
