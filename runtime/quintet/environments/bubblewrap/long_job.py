"""Guarding a job that outlives its run. Its mounts were fixed when it started, and the user goes on working."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from quintet_actors.state.checks import ErrorClass
from quintet_actors.state.facts import Exit

from ...files.bounds import RESERVED
from ...permissions.secrets import is_secret_name
from ...util.processes import LOOK_SECONDS, Finished, Processes

_AS_INIT_WRITES = re.compile(
    r"\[core\](\n\t(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks) = \w+)*\n"
)


async def while_guarded(
    processes: Processes, root: Path, masked: Sequence[Path], run: Callable[[], Awaitable[Finished]]
) -> Finished | Exit:
    """Run a job until a file that must be guarded is added or replaced. Then the `Exit` says so."""

    def identities() -> set[tuple[Path, int]]:
        found = set()
        with suppress(OSError):
            named = [root / name for name in os.listdir(root) if name in RESERVED or is_secret_name(name)]
            for path in (*named, *(path for path in masked if path.is_relative_to(root))):
                with suppress(OSError):
                    found.add((path, path.lstat().st_ino))
        return found

    outcome: Finished | Exit = Exit(status=None)

    async def watch() -> None:
        nonlocal outcome
        while not (new := await processes.in_thread(identities) - before):  # noqa: ASYNC110
            await trio.sleep(LOOK_SECONDS)
        why = f"\n[Stopped, since {min(new)[0].name} is new and its sandbox cannot guard that. Start it again.]"
        outcome = Exit(status=None, output=why, error=ErrorClass.REFUSED)
        nursery.cancel_scope.cancel()

    before = await processes.in_thread(identities)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            outcome = await run()
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:  # it could not start
        raise group.exceptions[0] from None
    return outcome


def is_new_repository(git: Path) -> bool:
    """Whether a `.git` has no setting or hook beyond those of `git init`, so that whoever made it, it runs nothing."""
    with suppress(OSError, ValueError):
        plain = not any(path.is_symlink() for path in (git, git / "config", git / "hooks"))
        plain = plain and not os.path.lexists(git / "commondir") and (git / "config").is_file()
        hooks = os.listdir(git / "hooks") if (git / "hooks").exists() else []
        if plain and all(name.endswith(".sample") for name in hooks) and (git / "config").stat().st_size < 1000:
            return bool(_AS_INIT_WRITES.fullmatch((git / "config").read_text()))
    return False
