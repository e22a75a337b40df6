"""Checkouts for the tasks that name a commit, a git URL or a set-up command.

A checkout is a new repository that has fetched one commit, so it holds nothing later. Runs work in private copies
of it, which leaves it as it was made: tasks can share it, and after a kill it can be made again.
"""

import fcntl
import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

import trio
from attrs import frozen

from quintet_actors.errors import ConfigError, WorkspaceError

from ..environments.redirect import for_checkout
from ..files.repository import repository_top
from ..files.workspaces import Workspaces
from ..util import process_tree
from ..util.processes import Child, Finished, Processes
from ..util.terminal_text import as_displayed
from .copying import copy_tree, is_dependency
from .tasks import Task

STEP_SECONDS = 3600  # for a clone, or a set-up command
SHOWN_CHARS = 2000  # of the end of a failed step's output
# These would turn git to the repository of whoever started the batch, such as from a hook.
_GIT_PLACES = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|NAMESPACE|(ALTERNATE_)?OBJECT_DIRECTOR(Y|IES))")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s@]+@")


@frozen(kw_only=True)
class TaskCheckout:
    top: Path
    workspace: Path  # below `top`, for a task on a part of a repository
    origin: Path | None  # the user's folder that `top` stands for

    def counterparts(self, paths: Iterable[Path]) -> list[Path]:
        """Where those of the user's paths that are in `origin` would be here."""
        origin = self.origin
        return [self.top / path.relative_to(origin) for path in paths if origin and path.is_relative_to(origin)]


class Checkouts:
    """The checkouts of one batch, in `folder`, which is set once the tasks are vetted. They lack `private` paths."""

    folder: Path

    def __init__(
        self, processes: Processes, workspaces: Workspaces, env: Mapping[str, str], private: Sequence[Path]
    ) -> None:
        self._processes, self._workspaces, self._private = processes, workspaces, private
        self._resumable: set[Path] = set()  # the workspaces of tasks that a later try may go on with
        self._env = {name: value for name, value in env.items() if not _GIT_PLACES.fullmatch(name)}
        self._tops: dict[str, Path | None] = {}  # the repository of each folder
        self._commits: dict[tuple[Path, str | None], str] = {}
        self._fetched: dict[str, str | None] = {}  # for each URL: why it could not be, if so
        self._made: set[Path] = set()
        self._users, self._locks = Counter[Path](), defaultdict[Path, trio.Lock](trio.Lock)

    async def vet(self, task: Task) -> None:
        """Pin the commit that a task's ref names now. ConfigError if its folder lacks the ref."""
        if task.is_remote or not task.needs_checkout:
            return
        if task.workspace not in self._tops:
            self._tops[task.workspace] = await self._repository_of(Path(task.workspace))
        top = self._tops[task.workspace]
        if task.ref and not top:
            raise task.fault("ref", f"{task.workspace} is not in a git repository with a commit.")
        try:
            if top:
                await self._commit(top, task.ref)
        except WorkspaceError as error:
            raise task.fault("ref", error) from None

    def of(self, task: Task) -> TaskCheckout:
        """Where a vetted task's checkout is, in every try of the batch."""
        top = self.folder / _name(task.workspace, task.ref, task.setup and task.id)
        if task.is_remote:
            return TaskCheckout(top=top, workspace=top, origin=None)
        origin = self._tops[task.workspace] or Path(task.workspace)
        return TaskCheckout(top=top, workspace=top / Path(task.workspace).relative_to(origin), origin=origin)

    def expect(self, tasks: Iterable[Task]) -> None:
        """Count the tasks that are to come. A checkout stays until each of them that uses it is released."""
        self._users.update(self.of(task).top for task in tasks if task.needs_checkout)

    async def make(self, task: Task, *, reuse: bool) -> Finished | None:
        """Have the checkout ready, and tell how the set-up command ended. `reuse` takes one of an earlier try."""
        checkout, done = self.of(task), None
        async with self._locks[checkout.top]:
            ready = trio.Path(self.folder / f"ready-{checkout.top.name}")
            if checkout.top in self._made or (reuse and await ready.exists()):
                return None
            await self._processes.in_thread(partial(_make_private, self.folder))
            await self._remove(checkout.top)
            await self._fill(task, checkout)
            if not await trio.Path(checkout.workspace).is_dir():
                raise WorkspaceError(f"{task.workspace} is not there at {task.ref}.")
            if task.setup:
                done = await self._set_up(task.setup, checkout)
            if not (done and done.status != 0):
                await ready.touch()
                self._made.add(checkout.top)
        return done

    async def release(self, task: Task, *, finished: bool) -> None:
        """Remove a checkout after its last task, and its snapshots too unless a task needs them to go on."""
        top, workspace = (checkout := self.of(task)).top, checkout.workspace
        self._users[top] -= 1
        if not finished:
            self._resumable.add(workspace)
        if not self._users[top]:
            self._made.discard(top)
            self._locks.pop(top, None)
            await self._remove(top)
            if workspace not in self._resumable:
                await self._workspaces.forget(workspace)

    @asynccontextmanager
    async def removed_after_a_kill(self, lock: Path) -> AsyncIterator[None]:
        """Have the checkouts removed if Quintet is killed. Entering waits for an earlier try's removal, by `lock`."""

        def start() -> Child:
            fd = os.open(lock, os.O_RDONLY)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX)
                return self._processes.start_watchdog(str(self.folder), [fd])
            finally:
                os.close(fd)

        def stop() -> None:
            with watchdog:
                watchdog.kill()

        watchdog = await self._processes.in_thread(start)
        try:
            yield
        finally:
            with trio.CancelScope(shield=True):
                await self._processes.in_thread(stop)

    async def remove_all(self) -> None:
        await self._processes.in_thread(partial(process_tree.remove, str(self.folder)))

    async def _remove(self, top: Path) -> None:
        await trio.Path(self.folder / f"ready-{top.name}").unlink(missing_ok=True)
        await self._processes.in_thread(partial(process_tree.remove, str(top)))

    async def _fill(self, task: Task, checkout: TaskCheckout) -> None:
        top, origin = checkout.top, checkout.origin
        source = await self._mirror(task.workspace) if task.is_remote else self._tops[task.workspace]
        as_it_is = origin is not None and task.ref is None  # with its uncommitted work
        if source:
            await self._fetch(source, await self._commit(source, task.ref), top, files=not as_it_is)
        if origin is None:
            return
        folders = [""] if as_it_is else await self._dependencies(origin)
        left_out = {origin / ".git", *self._private}
        for folder in folders:
            await self._processes.in_thread(partial(copy_tree, origin, folder, top, left_out))
        if source and not as_it_is:
            await trio.Path(top / ".git/info").mkdir(exist_ok=True)
            await trio.Path(top / ".git/info/exclude").write_bytes(os.fsencode("".join(f"/{f}\n" for f in folders)))

    async def _fetch(self, source: Path, commit: str, top: Path, *, files: bool) -> None:
        """Make a repository of one commit, with its history and the tags in that, from which builds take a version."""
        hashes = "sha1" if len(commit) == 40 else "sha256"
        await self._git(self.folder, "init", "-q", "--template=", f"--object-format={hashes}", "-b", "main", str(top))
        flags = ("-q", "--update-head-ok", "--update-shallow", "--no-write-fetch-head", "--no-auto-gc")
        await self._git(top, "fetch", *flags, "--no-recurse-submodules", str(source), f"{commit}:refs/heads/main")
        await self._git(top, "read-tree", *(["-u", "--reset"] if files else []), "HEAD")

    async def _dependencies(self, origin: Path) -> list[str]:
        """The folder's own virtual environments and node_modules."""
        untracked = (await self._git(origin, "ls-files", "-z", "--others", "--directory")).split("\0")
        return await self._processes.in_thread(
            lambda: [path.rstrip("/") for path in untracked if path and is_dependency(origin / path)]
        )

    async def _set_up(self, command: str, checkout: TaskCheckout) -> Finished:
        """Run a task's set-up command. It is the user's own, so it runs outside the sandbox."""
        env, _ = await self._processes.in_thread(
            partial(for_checkout, self._env, checkout.workspace, checkout.top, checkout.origin)
        )
        env["PWD"] = str(checkout.workspace)
        return await self._processes.run(["bash", "-c", command], cwd=env["PWD"], env=env, timeout=STEP_SECONDS)

    async def _mirror(self, url: str) -> Path:
        mirror = self.folder / f"source-{_name(url)}"
        async with self._locks[mirror]:
            if url not in self._fetched:
                await self._remove(mirror)
                try:
                    await self._git(self.folder, "clone", "-q", "--bare", "--template=", "--", url, str(mirror))
                    self._fetched[url] = None
                except WorkspaceError as error:
                    self._fetched[url] = _USER_IN_URL.sub("", f"Cannot fetch {url}. {error}")
        if why := self._fetched[url]:
            raise WorkspaceError(why)
        return mirror

    async def _repository_of(self, folder: Path) -> Path | None:
        """The repository that tracks the folder, if any does."""
        top = await self._processes.in_thread(partial(repository_top, folder))
        try:
            if top:
                await self._git(top, "rev-parse", "--verify", f"HEAD:{'/'.join(folder.relative_to(top).parts)}")
        except WorkspaceError:
            return None
        return top

    async def _commit(self, source: Path, ref: str | None) -> str:
        if (source, ref) not in self._commits:
            name = ref or "HEAD"
            try:
                found = await self._git(source, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")
            except WorkspaceError:
                if source in self._tops.values() or not re.fullmatch(r"[0-9a-fA-F]{40}|(refs/)?pull/\d+/\w+", name):
                    raise WorkspaceError(f"The repository has no commit {name}.") from None
                async with self._locks[source]:  # a clone lacks what is on no branch, such as a pull request
                    await self._git(source, "fetch", "-q", "--no-auto-gc", "origin", name)
                    found = await self._git(source, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
            self._commits[source, ref] = found
        return self._commits[source, ref]

    async def _git(self, cwd: Path, *arguments: str) -> str:
        argv = ["git", "-c", "core.logAllRefUpdates=false", "-c", "protocol.version=2", *arguments]
        try:
            done = await self._processes.run(argv, cwd=cwd, env=self._env, timeout=STEP_SECONDS, split=True)
        except OSError as error:
            raise WorkspaceError(f"Cannot run git: {error.strerror or error}.") from None
        if done.status != 0:
            raise WorkspaceError(failure_of(f"git {arguments[0]}", done))
        return os.fsdecode(done.output).strip()


def failure_of(step: str, done: Finished) -> str:
    how = f"did not end within {STEP_SECONDS} s" if done.status is None else f"exited with {done.status}"
    said = as_displayed((done.errors or done.output).decode(errors="replace")).strip()[-SHOWN_CHARS:]
    return f"{step} {how}{': ' if said else '.'}{said}"


def _name(*key: str | None) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]


def _make_private(folder: Path) -> None:
    folder.mkdir(0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise ConfigError(f"{folder} is someone else's, so checkouts cannot go there.")
