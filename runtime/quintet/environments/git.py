"""Running git on a repository that is not trusted: nothing that its config or hooks name is run, but Git LFS."""

import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from attrs import evolve, frozen

from quintet_actors.errors import WorkspaceError

from ..files.repository import repository_top
from ..util.processes import Processes
from ..util.variables import find_program

TIMEOUT_SECONDS = 60  # far above `git status` on the largest repositories
MAX_OUTPUT = 64 << 20  # the names of about a million files

_SETTINGS = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "color.ui": "false",
    "diff.autoRefreshIndex": "false",
    "log.showSignature": "false",
    "status.submoduleSummary": "false",
    "submodule.recurse": "false",
    **dict.fromkeys(["gpg.program", "gpg.ssh.program", "gpg.x509.program"], os.devnull),
}
# What switches off each filter or hook that the config defines by name.
_OFF = {"filter": {"clean": "", "smudge": "", "process": "", "required": "false"}, "hook": {"enabled": "false"}}
# Looking into a submodule would start a git that obeys the submodule's own config.
_SHALLOW = "--ignore-submodules=dirty"
_DIFF = ("--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short", _SHALLOW)
_OPTIONS = {"status": (_SHALLOW,), "diff": _DIFF, "log": _DIFF, "show": _DIFF}
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
_INHERITED = (
    *("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "TZ", "EMAIL"),
    *("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"),
)


Slot = Callable[[], AbstractAsyncContextManager[None]]  # waits for a place among the host's processes


@frozen
class GitRunner:
    """The `Git` port: the repository around a workspace, with its config as it was when found."""

    processes: Processes
    program: str
    root: Path
    prefix: str
    env: Mapping[str, str]
    slot: Slot

    async def run(self, command: str, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        argv = [self.program, "--no-pager", command, *_OPTIONS.get(command, ()), *arguments]
        try:
            async with self.slot():
                run = partial(self.processes.run, cwd=self.root, env=self.env, split=True, queue=False)
                done = await run(argv, timeout=TIMEOUT_SECONDS, stdin=stdin, cap=MAX_OUTPUT)
        except OSError as error:
            raise WorkspaceError(f"git could not start: {error}") from None
        if done.status is None or done.cut:
            raise WorkspaceError(f"git {command} passed {TIMEOUT_SECONDS} s or {MAX_OUTPUT >> 20} MB. Ask for less.")
        if done.status and not may_fail:
            raise WorkspaceError(f"git {command} failed: {done.errors.decode(errors='replace').strip()}")
        return b"" if done.status else done.output

    async def fields(self, command: str, *arguments: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(await self.run(command, "-z", *arguments, stdin=stdin)).split("\0")[:-1]


async def find_git(
    processes: Processes, root: Path, env: Mapping[str, str] = os.environ, slot: Slot | None = None
) -> GitRunner | None:
    """The repository that holds `root`; None if there is none, or no git. `env` gives only the user's identity."""
    if not (git := await processes.in_thread(lambda: _locate(processes, root, env, slot or processes.slot))):
        return None
    settings = dict(_SETTINGS)
    for key in (keys := await git.fields("config", "--list", "--name-only")):
        if key.count(".") > 1:
            named = key.rpartition(".")[0]
            settings |= {f"{named}.{part}": value for part, value in _OFF.get(key.partition(".")[0], {}).items()}
    # Git LFS itself is trusted, unless the config extends it with other programs.
    lfs = await processes.in_thread(partial(find_program, "git-lfs", root)) if "filter.lfs.clean" in settings else None
    if lfs and not any(key.lower().startswith(("lfs.extension.", "lfs.storage")) for key in keys):
        settings["filter.lfs.process"] = f"{shlex.quote(lfs)} filter-process --skip"
    # A filter's name may hold "=", which `-c` cannot say.
    overrides = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        overrides |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    git = evolve(git, env={**git.env, **overrides})
    if await git.run("config", "--get", "core.hooksPath", may_fail=True) != f"{os.devnull}\n".encode():
        raise WorkspaceError("Quintet needs git 2.31 or later, which can be told to run no hooks or filters.")
    return git


def _locate(processes: Processes, root: Path, env: Mapping[str, str], slot: Slot) -> GitRunner | None:
    root = root.resolve()
    if not (top := repository_top(root)) or not (program := find_program("git", root)):
        return None
    # Naming both keeps git from taking files that the model wrote for a bare repository, or obeying `core.worktree`.
    paths = {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top), "PATH": os.defpath}
    inherited = {name: env[name] for name in _INHERITED if name in env}
    prefix = "".join(f"{part}/" for part in root.relative_to(top).parts)
    return GitRunner(processes, program, root, prefix, inherited | _ENVIRONMENT | paths, slot)
