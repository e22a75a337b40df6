"""The `Environment` port for a workspace on this machine, whichever backend runs its commands."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager

from attrs import evolve, frozen

from quintet_actors.state.checkpoint import TaskState
from quintet_actors.state.yardstick import Replacements

from ..files.private_copy import CopyOrigin
from ..files.snapshots import merging
from ..files.snapshots.checkout import Checkout
from ..files.snapshots.history import Snapshots
from ..files.snapshots.journal import Author, Kind
from ..files.workspace import WorkspaceFiles
from ..util.threads import in_thread
from .redirect import redirected
from .scratch import open_scratch
from .shell import Shell, ShellSpec, open_shell
from .views import placed
from .withheld import VARIABLES, listed


@frozen
class MachineEnvironment:
    files: WorkspaceFiles
    commands: Shell
    _spec: ShellSpec
    origin: CopyOrigin | None = None

    @property
    def root(self) -> str:
        return str(self.files.placement.root)

    @property
    def host_path(self) -> str:
        return str(self.files.placement.source)

    @property
    def sandbox(self) -> str:
        return self._spec.backend.name

    def describe(self) -> str:
        spec, placement = self._spec, self.files.placement
        python = spec.env.get("VIRTUAL_ENV") or spec.env.get("CONDA_PREFIX")
        lines = [
            *spec.backend.describe(),
            f"The Python environment {python} is active." if python else "",
            listed(VARIABLES, spec.withheld),
            "This is a private copy of the workspace. Commits, branches and installed packages are not kept."
            if spec.in_view
            else "",
            "Move folders with `mv`: it is an overlay, on which `git mv` and rename() fail for them."
            if placement.root in placement.layers
            else "",
        ]
        return "\n".join(f"- {line}" for line in lines if line)

    def subagent(self) -> AbstractAsyncContextManager["MachineEnvironment"]:
        return open_environment(self.files, evolve(self._spec, kept_jobs=None, nested=True))

    @asynccontextmanager
    async def isolated(self, work: TaskState, lands_as: Author, *, plain: bool) -> AsyncIterator["MachineEnvironment"]:
        """A private copy for a whole run: of the workspace as it is, or as the run last had it.

        `plain` is for a run in which code outside the sandbox uses `host_path`.
        """
        baseline = work.baseline or await self.files.baseline_for_copy()
        snapshot, workspace = work.snapshot or baseline, evolve(self, spec=evolve(self._spec, kept_jobs=None))
        async with workspace.view(snapshot, plain=plain) as copy:
            copy.files.record_in(self.files, baseline, snapshot)
            copy.files.author = evolve(self.files.author, kind=Kind.COPY)
            await copy.files.do(merging.rebase, baseline)
            await self.files.rest()  # until the work lands
            yield evolve(copy, origin=CopyOrigin(self.files, copy.files, lands_as))

    @asynccontextmanager
    async def view(
        self,
        snapshot: str,
        *,
        current: bool = False,
        extra: Replacements | None = None,
        network: bool = True,
        plain: bool = False,
    ) -> AsyncIterator["MachineEnvironment"]:
        root, backend = self.files.placement.root, self._spec.backend.for_view(network=network)
        snapshot = await self.files.do(Snapshots.snapshot, snapshot) if current else snapshot
        async with AsyncExitStack() as stack:
            scratch = await stack.enter_async_context(open_scratch(self._spec.processes))
            target = scratch / "files" / (root.name or "root")
            wanted = Checkout(snapshot=snapshot, extra=dict(extra or {}), target=str(target))
            placement = await stack.enter_async_context(placed(self.files, self._spec, wanted, scratch, plain=plain))
            files = await self.files.of_view(placement, scratch)
            spec = evolve(self._spec, backend=backend, in_view=True, nested=True)
            if not backend.keeps_path:
                spec = evolve(spec, env=await in_thread(lambda: redirected(self._spec.env, root, target)))
            async with aclosing(files), open_environment(files, spec) as view:
                yield view


@asynccontextmanager
async def open_environment(files: WorkspaceFiles, spec: ShellSpec) -> AsyncIterator[MachineEnvironment]:
    """Leaving ends its commands. The files are the caller's to close."""
    async with open_shell(spec, files.placement) as shell:
        files.touched_on_crash = spec.processes.touched_on_crash
        files.job_watchers.append(lambda: shell.jobs_until)
        try:
            yield MachineEnvironment(files, shell, spec)
        finally:
            if spec.kept_jobs and shell.keeps_jobs:
                spec.kept_jobs.when_all_have_ended(files.note_jobs_ended)
