"""Trying what a run would need, without a run: the model, git, the sandbox, the config and the checks."""

from pathlib import Path

import trio

from quintet_actors.errors import ConfigError, QuintetError
from quintet_actors.events import Delta
from quintet_actors.ports.model import Failure, Prompt
from quintet_actors.state.checkpoint import Verifier
from quintet_actors.state.facts import Exit
from quintet_actors.state.transcript import User
from quintet_actors.text import redacted

from ..environments.shell import Shell, sandbox_trouble
from ..options.config import PROJECT_FILE, load_project
from ..options.run import RunOptions, new_terms
from ..options.session import SessionSpec
from ..permissions.guard import Rules
from ..tools.git_runner import find_git
from ..util.variables import find_program
from .build_run import open_model
from .host import Finding, Host
from .workbench import shell_for

MODEL_SECONDS = 30
QUOTED_CHARS = 400
_TRIAL = Prompt(system="Be brief.", messages=(User(text="Say OK."),), tools=(), max_output=64, epoch=0)


class Diagnosis:
    def __init__(self, host: Host, kit: SessionSpec, root: Path) -> None:
        self._host, self._kit, self._root = host, kit, root
        self._secrets: tuple[str, ...] = ()

    async def findings(self, options: RunOptions) -> list[Finding]:
        store = Finding("ok", "store", self._host.store.database.name)
        found = [store, await self._model(), await self._git(), await self._sandbox()]
        try:
            return found + await self._checks(options)
        except QuintetError as error:
            return [*found, Finding("fault", "checks", str(error))]

    async def _model(self) -> Finding:
        if self._kit.model is None:
            return Finding("fault", "model", "No model is set. Give --model PROVIDER:NAME, or set QUINTET_MODEL.")
        try:
            model = await open_model(self._host, self._kit)
        except ConfigError as error:
            return Finding("fault", "model", str(error))
        self._secrets = getattr(model.port, "secrets", ())
        reply: object = Failure(message=f"{model.port.name} gave no answer in {MODEL_SECONDS} seconds.")
        with trio.move_on_after(MODEL_SECONDS):
            async with model.port.connect() as connection:
                reply = await connection.complete(_TRIAL, _ignore)
        if isinstance(reply, Failure):
            return Finding("fault", "model", reply.message)
        window = f"{model.capabilities.window:,} tokens{' (a guess)' * model.capabilities.guessed}"
        key = "accepts the key" if self._secrets else "needs no key"
        return Finding("ok", "model", f"{model.port.name} answers and {key}. Its window is {window}.")

    async def _git(self) -> Finding:
        try:
            if await find_git(self._host.processes, self._root):
                return Finding("ok", "git", "The workspace is in a repository.")
        except QuintetError as error:
            return Finding("warning", "git", str(error))
        installed = await trio.to_thread.run_sync(find_program, "git", self._root)
        lack = "The workspace is in no repository" if installed else "git is not installed"
        return Finding("warning", "git", f"{lack}, so the git tool cannot work. Snapshots and undo do not need it.")

    async def _sandbox(self) -> Finding:
        sandbox = self._kit.sandbox
        trouble = (
            "it is switched off" if sandbox.mode == "off" else await sandbox_trouble(self._host.processes, self._root)
        )
        if not trouble:
            return Finding("ok", "sandbox", f"bubblewrap works, {'with' if sandbox.network else 'without'} network.")
        if sandbox.mode == "required":
            return Finding("fault", "sandbox", f"It is required, but {trouble}.")
        return Finding("warning", "sandbox", f"None, so commands ask first: {trouble}.")

    async def _checks(self, options: RunOptions) -> list[Finding]:
        host, kit, root = self._host, self._kit, self._root
        project = await trio.to_thread.run_sync(load_project, root)
        terms = new_terms(options, host.config, project)
        steps = (Verifier(check=check, untrusted=True) for check in project.verifiers.values() if check)
        verifiers = {each.check.command: each for each in (*steps, *terms.contract.verifiers)}.values()
        if not verifiers:
            advice = f"None, so work will be unverified. Give --check, or list checks in {PROJECT_FILE}."
            return [Finding("warning", "checks", advice)]
        rules = kit.settings.rules + host.config.rules + Rules(ask=terms.ask, deny=terms.deny)
        async with shell_for(host, kit, root, rules, self._secrets, verifiers) as shell:
            return [await self._try(shell, verifier) for verifier in verifiers]

    async def _try(self, shell: Shell, verifier: Verifier) -> Finding:
        name = verifier.check.command
        if verifier.untrusted and not shell.sandboxed:
            return Finding(
                "warning", "check", f"{name} was not tried: the workspace names it, and there is no sandbox."
            )
        ended: Exit = await shell.verify(verifier.check)
        said = redacted(ended.output, self._secrets)[-QUOTED_CHARS:]
        if ended.error:
            return Finding("fault", "check", f"{name} cannot run ({ended.error}): {said}")
        if ended.status:
            return Finding("warning", "check", f"{name} runs, and fails with status {ended.status}: {said}")
        return Finding("ok", "check", f"{name} passes{' in the sandbox' * shell.sandboxed}.")


async def _ignore(_: Delta) -> None:
    await trio.lowlevel.checkpoint()
