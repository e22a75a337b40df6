"""The files of an environment: reading and writing them, and their snapshots."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from typing import BinaryIO, Protocol

from attrs import field, frozen

from ..state.facts import Change, FileFact
from ..state.yardstick import Edit, Version

Notify = Callable[[str], Awaitable[None]]


BEFORE_UNDO = "before-undo"  # the checkpoint that the last undo saved first


@frozen
class Undone:
    """What an undo, a redo or a restore did."""

    restored: tuple[str, ...]
    skipped: tuple[str, ...]  # changed since, never stored, or not writable
    saved_in: str = field(default="", eq=False)  # a folder with the versions that could not be put back
    commit: str = field(default="", eq=False)  # the latest commit since the runs began to hold what was undone


@frozen(kw_only=True)
class FileInfo:
    """What is at a path. A link is described, not followed."""

    mode: int
    size: int
    writable: bool
    links: int = 1
    changed: int  # when, in nanoseconds since the epoch. Unlike a modification time, no program can set it


class FileReader(Protocol):
    """Blocking reads, to be made in a thread. A path is absolute, or relative to `root`. Failures are OSError."""

    @property
    def root(self) -> str: ...

    def locate(self, path: str) -> str:
        """A path that the model named, resolved and relative to the root. ToolError if it is out of bounds."""

    def locate_for_writing(self, path: str) -> str:
        """Like `locate`, and it also refuses what only the user may write."""

    def is_own(self, relative: str) -> bool:
        """Whether this is one of Quintet's own files."""

    def resolve(self, path: str) -> str:
        """The absolute path, with all links resolved."""

    def open(self, path: str) -> BinaryIO:
        """Open a regular file by its resolved path. No link is followed."""

    def info(self, path: str) -> FileInfo | None: ...

    def entries(self, directory: str) -> tuple[list[str], list[str]]:
        """The sorted names of a directory's subdirectories, and of the rest. Both are empty if it cannot be read."""

    def walk(self) -> Iterator[str]:
        """The project's own regular files that git would not ignore, shallow ones first."""


class Files(Protocol):
    """The workspace's files, for one run. A snapshot is an id, equal for equal files. Failures are WorkspaceError."""

    async def reader(self) -> FileReader: ...

    async def find(self, start: str, pattern: str, limit: int) -> tuple[list[str], int]:
        """The shallowest paths under `start` ("" or ending in "/") that match a glob, and how many match in all."""

    async def project_paths(self, limit: int) -> list[str]:
        """The first of what `FileReader.walk` gives, as of the last snapshot if there is one."""

    async def inspect(self, path: str, tokens: Sequence[str] = ()) -> FileFact:
        """Look at a declared path on disk, ignored or not."""

    async def lock(self, notify: Notify) -> None:
        """Hold the workspace until the run ends, waiting visibly and within a bound. Free once held."""

    async def write(self, baseline: str | None, path: str, data: bytes) -> None:
        """Replace the file at a path from `locate_for_writing`, so that undo can take it back."""

    async def snapshot(self, baseline: str | None, *, acting: bool | None = None, quick: bool = False) -> str:
        """Record the files as they are, under the ignore rules of `baseline`. With None, this is the baseline.

        `acting` says whether a call or check of the run's is running from now on; None leaves that as it is. What
        changes while none is, and no background job, is the user's. A `quick` snapshot may miss a change, which the
        next full one then finds and gives to its author. No verdict may rest on a quick one.
        """

    async def changed_by_others(self, path: str, seen: str | None, now: str) -> bool:
        """Whether anyone but this session's runs has changed a file since it had the digest `seen`.

        If the model has not seen it, this counts from the last change that those runs made.
        """

    async def own_paths(self, baseline: str) -> Collection[str] | None:
        """The files that the run itself has changed. None if it has never said that it is `acting`."""

    async def own_diff(self, baseline: str, only: Collection[str]) -> str:
        """Like `diff`, of what the run itself has changed in these files."""

    async def end_run(self, baseline: str, byproducts: Collection[str]) -> Mapping[str, bool]:
        """Close the run, after its last snapshot. Gives the ignored files that it lost, and whether undo has each."""

    async def changes(self, before: str, after: str) -> Sequence[Change]:
        """What differs between two snapshots of one run, sorted by path. They may come from an earlier process."""

    async def diff(self, before: str, after: str, only: Collection[str] | None = None) -> str:
        """A unified diff in git's style, of all paths or `only` these. Binary and huge files are only named."""

    async def position(self, baseline: str, *, at_start: bool = False) -> str:
        """A point to `revert` to: the last snapshot, or the run's start. It can be named as a snapshot can."""

    async def changed_since(self, position: str) -> Sequence[str]:
        """The files that runs and undos have changed since then."""

    async def revert(self, position: str, paths: Collection[str]) -> Undone:
        """Take back those changes, in these files. The user's stay."""

    async def appended(self, before: str, after: str, paths: Collection[str]) -> Collection[str]:
        """Those of these files that have only grown at their end."""

    async def written_since_acting(self) -> bool:
        """Whether any file, ignored or not, may have changed since the run's last call or check ended."""

    async def edits(self, baseline: str | None, now: str | None) -> Sequence[Edit]:
        """What this run has changed, and what earlier runs changed that has not become the user's, in any session."""

    async def note_patches(self, baseline: str) -> bool:
        """Add to the `edits` what was changed by hand in installed libraries, and say if anything was. It is slow."""

    async def contents(self, version: Version) -> bytes | None:
        """The bytes of one version of a file. None if they were too large to keep."""

    async def sign_off(self, finished: Sequence[Edit], trusted: Sequence[Edit]) -> None:
        """Record that these edits were part of accepted work, and that those have become the user's."""

    async def name_snapshot(self, name: str, snapshot: str) -> None: ...

    async def named_snapshots(self) -> Mapping[str, str]: ...
