"""The processes of an environment: commands, checks, background jobs, git and searches."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from attrs import frozen

from ..state.checks import Check, Command
from ..state.facts import Exit

ShowOutput = Callable[[str, int], None]  # a piece of output, and the bytes left out before it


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
        """The ports that it listens on and the user can open, each with its number on the user's loopback."""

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
        """Whether a background job is alive."""

    @property
    def jobs(self) -> Sequence[BackgroundJob]:
        """The background jobs that are alive."""

    @property
    def keeps_jobs(self) -> bool:
        """Whether jobs outlive the run, as in a conversation."""

    def new_output(self, save_from: int) -> Output:
        """A place for the output of one `run` or `start`. It is saved to a file once it passes this many bytes."""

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
        """The job with this id. ToolError if there is none."""

    async def end_jobs(self) -> None:
        """End the background jobs. Those that are kept are paused instead, until `resume_jobs` or the run's end."""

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
