"""The environment port: all that a run does with files and processes."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import BinaryIO, NamedTuple, Protocol

from attrs import field, frozen

from ..state.checks import Check, Command
from ..state.facts import Change, Exit, FileFact
from ..state.yardstick import Edit, Replacements, Version

Notify = Callable[[str], Awaitable[None]]
ShowOutput = Callable[[str, int], None]  # a piece of output, and the bytes left out before it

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


@frozen(kw_only=True)
class GrepQuery:
    """A search for the lines that match a regex."""

    pattern: str
    start: str  # a located file or directory
    glob: str | None = None  # picks files
    context: int = 0  # lines around each match
    files_only: bool = False  # so one match in each file is enough


class FoundLine(NamedTuple):
    path: str
    number: int
    text: str
    matches: bool  # if not, it is context


@frozen(kw_only=True)
class Matches:
    """The lines that a search found, in order."""

    lines: Sequence[FoundLine]
    cut: bool  # there were more
    timed_out: bool


@frozen(kw_only=True)
class Instrumented:
    """A check's command as it is run to be observed, and the files that this needs in the check's private folder."""

    argv: Sequence[str]
    env: Mapping[str, str]  # beyond the check's own
    files: Mapping[str, bytes]  # by their paths in the folder. One that starts with `#!` is executable


# Given the private folder's path and all the variables that the check would get. It is called in a thread.
Instrument = Callable[[str, Mapping[str, str]], Instrumented]


@frozen(kw_only=True)
class Rights:
    """What one command may do beyond the sandbox's usual bounds."""

    network: bool = False
    git: bool = False  # change the repository: its objects, index and refs, but not its config or hooks
    drop: bool = False  # and drop the user's refs and stashes


NO_RIGHTS = Rights()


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
        """Call it after the last snapshot. Gives the ignored files that the run lost, and whether undo has each."""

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
        """None if they were too large to keep."""

    async def sign_off(self, finished: Sequence[Edit], trusted: Sequence[Edit]) -> None:
        """Record that these edits were part of accepted work, and that those have become the user's."""

    async def name_snapshot(self, name: str, snapshot: str) -> None: ...

    async def named_snapshots(self) -> Mapping[str, str]: ...


class Output(Protocol):
    """What one command prints, with keys taken out. `size` and `lines` count all of it."""

    size: int
    lines: int
    path: str  # where commands can read it, once it is long
    saved: int  # how many bytes of it are there
    show: ShowOutput | None  # is given what comes, a few times a second

    def read(self) -> str:
        """What has come and was not yet given out: its start and its end, if it is very long."""


class BackgroundJob(Protocol):
    """A command that goes on while the model works."""

    id: int
    line: str
    exit: Exit | None  # None while it runs, and if it was killed
    polls: int  # looks at it that were not scored

    @property
    def ports(self) -> Mapping[int, int]:
        """Those that it listens on and the user can open, each with its number on the user's loopback."""

    @property
    def output(self) -> Output: ...

    @property
    def alive(self) -> bool: ...

    def read(self) -> str:
        """What it has printed since the last call."""

    async def wait(self, seconds: float) -> None:
        """Return when it has ended, or after this long."""

    async def kill(self) -> None: ...


def job_addresses(job: BackgroundJob) -> str:
    """Where the user can open a job's servers, as the end of a sentence."""
    links = [
        f"http://localhost:{outer}" + (f" (its port {port})" if port != outer else "")
        for port, outer in job.ports.items()
    ]
    return f", for a browser at {', '.join(links)}" if links else ""


class Git(Protocol):
    """Git, run in the workspace so that nothing which the repository's config or hooks name is started."""

    @property
    def prefix(self) -> str:
        """The workspace's path in the repository: empty, or ending in "/"."""

    async def run(self, command: str, *arguments: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        """What a git command prints. Failure is a WorkspaceError, or no output if it `may_fail`."""

    async def fields(self, command: str, *arguments: str, stdin: bytes = b"") -> list[str]:
        """The NUL-separated fields that a command prints under `-z`."""


class Commands(Protocol):
    """The workspace's processes, for one run. However a call is left, the processes that it started have ended."""

    @property
    def has_jobs(self) -> bool:
        """A background job is alive."""

    @property
    def jobs(self) -> Sequence[BackgroundJob]:
        """Those that are alive."""

    @property
    def keeps_jobs(self) -> bool:
        """They outlive the run, as in a conversation."""

    def new_output(self, save_from: int) -> Output:
        """For one `run` or `start`. It is saved once it passes this many bytes."""

    def parse(self, line: str) -> Command | None:
        """The one plain command that a shell line is, or None if it is anything more."""

    async def run(
        self,
        line: str,
        timeout: float,
        check: Check | None = None,
        output: Output | None = None,
        rights: Rights = NO_RIGHTS,
    ) -> Exit:
        """Run a shell line in the root. One that is the command of a `check` is confined just as that is."""

    async def verify(self, check: Check) -> Exit:
        """Run a check within its timeout."""

    async def observe(self, check: Check, instrument: Instrument) -> tuple[Exit, Sequence[bytes]]:
        """Like `verify`, with a private folder outside the workspace. Also gives the files left in its `reports/`."""

    async def start(
        self, line: str, timeout: float, output: Output | None = None, rights: Rights = NO_RIGHTS
    ) -> tuple[BackgroundJob, bool]:
        """Start a job, which outlives the call. Also tells whether later commands can reach a server that it opens."""

    def job(self, id: int) -> BackgroundJob:
        """ToolError if there is none with this id."""

    async def end_jobs(self) -> None:
        """No job does anything after this. Those that are kept are paused, until `resume_jobs` or the run's end."""

    async def resume_jobs(self) -> None: ...

    async def git(self, *, contents: bool = False) -> Git | None:
        """The repository that holds the workspace. None if there is none, or no git.

        To show `contents`, say so: it then lacks those that the sandbox hides.
        """

    async def grep(self, query: GrepQuery, timeout: float) -> Matches:
        """Search text in any encoding. ToolError if the search fails."""

    async def find_words(
        self, words: Sequence[str], timeout: float, limit: int
    ) -> tuple[Mapping[str, str], bool] | None:
        """Each project file's occurrences of these words, in any case and one to a line, and whether that is all.

        It stops at about `limit` bytes of them. None if there is no fast way to search.
        """


@frozen(kw_only=True)
class Merge:
    """The outcome of bringing the workspace's changes into a private copy. With `conflicts`, none was brought in."""

    workspace: str  # its snapshot
    changed: tuple[str, ...]
    conflicts: tuple[str, ...]


class Origin(Protocol):
    """The workspace that a run's private copy was made from. `base` is its snapshot that the copy stands on."""

    def locked(self, notify: Notify) -> AbstractAsyncContextManager[None]:
        """Keep other runs from writing in it. The rest is called inside this."""

    async def is_superseded(self, baseline: str) -> bool:
        """Whether another attempt at the same task has landed."""

    async def merge(self, base: str, byproducts: Collection[str]) -> Merge:
        """Bring into the copy what has changed here since `base`. The copy's `byproducts` give way."""

    async def land(self, base: str, final: str, paths: Collection[str], artifacts: Collection[str]) -> str | None:
        """Take these paths, and ignored `artifacts`, from the copy's snapshot `final`. Gives the new base.

        None if the workspace has changed again. Cancellation waits for it.
        """


class Environment(Protocol):
    """Where one run's files are and its commands run."""

    @property
    def root(self) -> str:
        """The workspace's path, as commands see it."""

    @property
    def host_path(self) -> str:
        """Where code outside the sandbox finds the same files: `root`, or a private copy."""

    @property
    def origin(self) -> Origin | None:
        """None unless the run is isolated."""

    @property
    def sandbox(self) -> str:
        """The name of what confines commands, or "none"."""

    @property
    def at_own_path(self) -> bool:
        """False for a view whose `root` is not the workspace's. There an editable install may name the original."""

    @property
    def files(self) -> Files: ...

    @property
    def commands(self) -> Commands: ...

    def describe(self) -> str:
        """For the model: the sandbox, the network, git rights and the variables that commands get."""

    def subagent(self) -> AbstractAsyncContextManager["Environment"]:
        """The same files, with commands of its own, so that a sub-agent's claim ends only its own jobs."""

    def view(
        self,
        snapshot: str,
        *,
        current: bool = False,
        extra: Replacements | None = None,
        network: bool = True,
    ) -> AbstractAsyncContextManager["Environment"]:
        """A private copy of the workspace as of `snapshot`, or with `current` as it is now.

        `extra` adds, replaces or removes files. Ignored files are as they are now. `network=False` takes away a
        sandbox's network. Leaving throws away all that was written. WorkspaceError if it cannot be made.
        """
