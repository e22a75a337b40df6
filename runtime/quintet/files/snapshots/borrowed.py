"""Contents that git already holds, which a store borrows instead of copying. It blocks.

The store gets hard links to the repository's object files, in a small repository of its own. Git never changes such a
file, so the contents outlast a gc, an amend and the removal of `.git`. They go by git's ids in place of digests.
"""

import os
import re
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Callable, Collection, Container
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from quintet_actors.errors import WorkspaceError

from ...util.variables import find_program
from .. import git_index
from ..disk import open_in, parent_of
from ..patches import blob_id
from ..repository import ask_git
from .keeping import MAX_KEPT_BYTES

FOLDER = "borrowed"  # beside the store's file
# An index has about a hundred bytes for each file. Fewer than a thousand files are soon copied.
MIN_INDEX_BYTES = 100_000

Clean = dict[tuple[int, int, int], str]  # git's id of a file's contents, by `key_of`

_LINE_BYTES = 50  # of a catalogue: an id, a space, and a size of up to nine digits
# Git's other conversions, of line ends and of `$Id$`, change a file's size, by which they are found.
_FILTERED = ":(exclude,attr:!filter !working-tree-encoding)"
_IS_PACK = re.compile(r"\w+-[0-9a-f]+\.(pack|idx)").fullmatch


def key_of(status: os.stat_result) -> tuple[int, int, int]:
    """What git's index notes of a file, and what any write would change."""
    return status.st_ctime_ns, status.st_ino & 0xFFFFFFFF, status.st_size


def borrow(root: Path, directory: Path, spend: Callable[[int], None]) -> tuple[bytes, Clean]:
    """Link a checkout's objects. Gives the catalogue of them, and the files that are known without reading them."""
    if not (os.path.exists(root / ".git") and (program := find_program("git", root))):
        return b"", {}
    git = partial(ask_git, program, {"GIT_DIR": str(root / ".git"), "GIT_WORK_TREE": str(root)}, root)
    places = git("rev-parse", "--show-object-format", "--git-path", "index", "--git-path", "objects").split("\n")
    if len(places) != 4 or places[0] != "sha1":
        return b"", {}
    try:
        with open_in(None, str(root / places[1])) as file:
            if (index := os.fstat(file.fileno())).st_size < MIN_INDEX_BYTES:
                return b"", {}
            stats = git_index.stats(file.read())
        blobs = [entry[-1].hex() for entry in stats]
        _link_objects(root / places[2], directory / FOLDER, wanted := dict.fromkeys(blobs), spend)
    except OSError:  # as when the store is on another file system
        shutil.rmtree(directory / FOLDER, ignore_errors=True)
        return b"", {}
    with ThreadPoolExecutor(2) as beside:
        measured = beside.submit(_sizes, program, directory / FOLDER, wanted)
        listed = beside.submit(git, "ls-files", "-z", "--stage", _FILTERED)
        # A file that is as new as the index may have been written again within the same tick of the clock.
        clean = {
            (changed, inode, size): blob
            for (seconds, nanoseconds, inode, size, _), blob in zip(stats, blobs, strict=True)
            if (changed := seconds * 10**9 + nanoseconds) < index.st_mtime_ns
        }
        ordered = sorted(wanted)
    sizes, filtered = measured.result(), {row[7:47] for row in listed.result().split("\0")}
    for key in [key for key, blob in clean.items() if sizes.get(blob) != key[2] or blob in filtered]:
        del clean[key]
    return "".join([f"{blob} {sizes[blob]:9}" for blob in ordered if blob in sizes]).encode(), clean


def _sizes(program: str, repository: Path, blobs: Collection[str]) -> dict[str, int]:
    """Of those that the linked files hold. A partial clone, or one that shares another's objects, lacks some."""
    argv = [program, "cat-file", "--buffer", "--batch-check=%(objectsize)"]
    # On pipes, git would wait for the interpreter's lock at every few kilobytes.
    with TemporaryFile("w+", dir=repository) as asked, TemporaryFile("w+", dir=repository) as answer:
        asked.write("\n".join([*blobs, ""]))
        asked.seek(0)
        subprocess.run(argv, env=_alone(repository), stdin=asked, stdout=answer, stderr=subprocess.DEVNULL)
        answer.seek(0)
        found = zip(blobs, answer.read().split("\n"), strict=False)
    return {blob: size for blob, text in found if text.isdigit() and (size := int(text)) <= MAX_KEPT_BYTES}


def _alone(repository: Path) -> dict[str, str]:
    """The environment in which git reads the linked files, and no settings."""
    return {"GIT_DIR": str(repository), "GIT_CONFIG_NOSYSTEM": "1"}


def _link_objects(objects: Path, repository: Path, wanted: Container[str], spend: Callable[[int], None]) -> None:
    """All packs, and the loose objects that are wanted."""
    shutil.rmtree(repository, ignore_errors=True)
    (repository / "refs").mkdir(parents=True)
    (repository / "objects").mkdir()
    (repository / "HEAD").write_text("ref: refs/heads/none\n")
    for folder in filter(re.compile("pack|[0-9a-f]{2}").fullmatch, os.listdir(objects)):
        os.mkdir(target := f"{repository}/objects/{folder}")
        # A gc may be at work. What it takes is found missing, and copied.
        with suppress(FileNotFoundError), parent_of(target, "") as (fd, _), os.scandir(f"{objects}/{folder}") as found:
            for item in found:
                if (folder + item.name in wanted or _IS_PACK(item.name)) and item.is_file(follow_symlinks=False):
                    spend(1)
                    os.link(item.path, item.name, dst_dir_fd=fd, follow_symlinks=False)
    for place in filter(Path.exists, (repository / name for name in ("objects/pack", "objects", "HEAD", ""))):
        os.fsync(fd := os.open(place, os.O_RDONLY))  # as by git, nothing is done for loose objects
        os.close(fd)


class Borrowed:
    """The contents in a catalogue. The first that is read starts a git, which serves until `close`."""

    def __init__(self, directory: Path, catalogue: bytes, root: Path | None) -> None:
        self._repository, self._catalogue, self._root = directory / FOLDER, catalogue, root
        self._git: subprocess.Popen[bytes] | None = None

    def __bool__(self) -> bool:
        return bool(self._catalogue)

    def size(self, blob: str) -> int | None:
        """None if it is not borrowed."""
        text, wanted = self._catalogue, blob.encode()
        lines = range(0, len(text), _LINE_BYTES)
        at = bisect_left(lines, wanted, key=lambda start: text[start : start + 40]) * _LINE_BYTES
        return int(text[at + 40 : at + _LINE_BYTES]) if text[at : at + 40] == wanted else None

    def get(self, blob: str) -> bytes | None:
        if (size := self.size(blob)) is None:
            return None
        git = self._git = self._git or self._start()
        assert git.stdin
        assert git.stdout
        with suppress(BrokenPipeError):
            os.write(git.stdin.fileno(), f"{blob}\n".encode())
        found = git.stdout.readline().endswith(b" %d\n" % size)
        if not found or blob_id(data := git.stdout.read(size + 1)[:-1]) != blob:
            self.close()
            raise WorkspaceError(f"Git cannot read the object {blob} in {self._repository}.")
        return data

    def _start(self) -> "subprocess.Popen[bytes]":
        if (program := find_program("git", self._root)) is None:
            raise WorkspaceError(f"It takes git to read the files that are kept in {self._repository}. Install git.")
        env, pipe = _alone(self._repository), subprocess.PIPE
        argv = [program, "cat-file", "--batch"]
        return subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0)

    def close(self) -> None:
        git, self._git = self._git, None
        if git:
            with git:
                git.kill()
