"""Where a repository's files are, and git's plumbing run on them outside the sandbox. It blocks."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import Factory, frozen

from quintet_actors.errors import WorkspaceError

GIT_SECONDS = 900  # the first look at the largest histories takes minutes
GITLINK = "160000"  # the mode of a submodule's entry
_QUIET = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}", "-c", "log.showSignature=false")
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    "LC_ALL": "C",
    "GIT_COMMITTER_NAME": "Quintet",
    "GIT_COMMITTER_EMAIL": "quintet@localhost",  # for reflogs
}


@frozen
class IndexEntry:
    mode: str
    id: str
    stage: str
    path: str


@frozen
class Repository:
    """A checkout. In a worktree `git_dir` lies inside `common`, and otherwise they are the same."""

    program: str
    top: Path
    git_dir: Path
    common: Path
    env: Mapping[str, str] = Factory(dict)

    def git(self, *words: str, stdin: bytes = b"", may_fail: bool = False) -> bytes:
        places = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.top)}
        try:
            done = subprocess.run(
                [self.program, *_QUIET, *words],
                cwd=self.top,
                env={**_ENVIRONMENT, **places, **self.env},
                input=stdin,
                capture_output=True,
                timeout=GIT_SECONDS,
                start_new_session=True,  # Ctrl-C must not stop it halfway through keeping a command's work
            )
        except subprocess.TimeoutExpired:
            raise WorkspaceError(f"git {words[0]} took over {GIT_SECONDS} s in {self.top}") from None
        if done.returncode and not may_fail:
            raise WorkspaceError(f"git {words[0]} failed: {done.stderr.decode(errors='replace').strip()[-300:]}")
        return done.stdout

    def lines(self, *words: str, given: Iterable[str] = (), may_fail: bool = False) -> list[str]:
        return os.fsdecode(self.git(*words, stdin=as_lines(given), may_fail=may_fail)).split("\n")[:-1]

    def index(self) -> list[IndexEntry]:
        rows = (row.split("\t", 1) for row in os.fsdecode(self.git("ls-files", "-sz")).split("\0")[:-1])
        return [IndexEntry(about[:6], about[7:-2], about[-1], path) for about, path in rows]


def as_lines(rows: Iterable[str], end: str = "\n") -> bytes:
    return os.fsencode("".join(row + end for row in rows))


def git_folders(top: Path) -> tuple[Path, Path] | None:
    """The real paths of a checkout's own git folder and of its common one, if its `.git` leads to a repository."""
    folder = top / ".git"
    if (pointer := small_file(folder)).startswith(b"gitdir: "):
        folder = top / os.fsdecode(pointer).removeprefix("gitdir: ").strip()
    folder = Path(os.path.realpath(folder))
    common = folder.parent.parent if os.path.exists(folder / "commondir") else folder
    is_repository = os.path.isfile(folder / "HEAD") and os.path.isdir(common / "objects")
    return (folder, common) if is_repository else None


def small_file(path: Path) -> bytes:
    """The start of a regular file, or nothing."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        return file.read(1 << 20).replace(b"\0", b"")


def quoted(path: Path) -> str:
    """A path as git reads it in a list of alternates, whatever characters it holds."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
