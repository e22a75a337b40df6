"""Contents that git already holds, which a store borrows instead of copying. It blocks.

The store gets hard links to the repository's object files, in a small repository of its own. Git never changes such a
file, so the contents outlast a gc, an amend and the removal of `.git`. They go by git's ids in place of digests.
"""

import os
import re
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from quintet_actors.errors import WorkspaceError

from ...util.variables import find_program
from ..patches import blob_hash
from ..repository import ask_git
from .keeping import MAX_KEPT_BYTES

FOLDER = "borrowed"  # beside the store's file
# An index has about a hundred bytes for each file. Fewer than a thousand files are soon copied.
MIN_INDEX_BYTES, INDEX_BYTES_PER_STEP = 100_000, 100

Clean = dict[tuple[int, int, int], str]  # git's id of a file's contents, by `key_of`

_LINE_BYTES = 50  # of a catalogue: an id, a space, and a size of up to nine digits
_INDEX_BLOB = re.compile(r"\d+ (\w+) [^\0]*\0")
_INDEX_ENTRY = re.compile(r"\d+ (\w+) \d\t[^\0]*\0  ctime: (\d+):(\d+)\n.*\n.*\tino: (\d+)\n.*\n  size: (\d+)\t.*\n")
# Git's other conversions, of line ends and of `$Id$`, change a file's size, by which they are found.
_UNFILTERED = ":(attr:!filter !working-tree-encoding)"


def key_of(status: os.stat_result) -> tuple[int, int, int]:
    """What git's index notes of a file, and what any write would change."""
    return status.st_ctime_ns, status.st_ino & 0xFFFFFFFF, status.st_size


def borrow(root: Path, directory: Path, spend: Callable[[int], None]) -> tuple[bytes, Clean]:
    """Link a checkout's objects. Gives the catalogue of them, and the files that are known without reading them."""
    if not (os.path.exists(root / ".git") and (program := find_program("git", root))):
        return b"", {}
    git = partial(ask_git, program, {"GIT_DIR": str(root / ".git"), "GIT_WORK_TREE": str(root)}, root)
    try:
        places = git("rev-parse", "--git-path", "index", "--git-path", "objects").split("\n")
        if len(places) != 3 or (index := os.stat(root / places[0])).st_size < MIN_INDEX_BYTES:
            return b"", {}
        spend(index.st_size // INDEX_BYTES_PER_STEP)
        _link_objects(root / places[1], directory / FOLDER, spend)
    except OSError:  # as when the store is on another file system
        shutil.rmtree(directory / FOLDER, ignore_errors=True)
        return b"", {}
    with ThreadPoolExecutor(1) as beside:
        asked = beside.submit(
            lambda: _sizes(program, directory / FOLDER, _INDEX_BLOB.findall(git("ls-files", "-z", "--stage")))
        )
        listed = _INDEX_ENTRY.findall(git("ls-files", "-z", "--stage", "--debug", _UNFILTERED))
        sizes = asked.result()
    # A file that is as new as the index may have been written again within the same tick of the clock.
    clean = {
        (changed, int(inode), int(size)): blob
        for blob, seconds, nanoseconds, inode, size in listed
        if sizes.get(blob) == size and (changed := int(seconds) * 10**9 + int(nanoseconds)) < index.st_mtime_ns
    }
    return "".join(sorted([f"{blob} {size:>9}" for blob, size in sizes.items()])).encode(), clean


def _sizes(program: str, repository: Path, blobs: list[str]) -> dict[str, str]:
    """Of those that the linked files hold. A partial clone, or one that shares another's objects, lacks some."""
    query = "cat-file", "--buffer", "--batch-check=%(objectname) %(objectsize)"
    words = ask_git(program, {"GIT_DIR": str(repository)}, repository, *query, given="\n".join([*blobs, ""])).split()
    found = zip(words[::2], words[1::2], strict=False)
    return {blob: size for blob, size in found if len(blob) == 40 and size.isdigit() and int(size) <= MAX_KEPT_BYTES}


def _link_objects(objects: Path, repository: Path, spend: Callable[[int], None]) -> None:
    shutil.rmtree(repository, ignore_errors=True)
    (repository / "refs").mkdir(parents=True)
    (repository / "objects").mkdir()
    (repository / "HEAD").write_text("ref: refs/heads/none\n")
    for folder in filter(re.compile("pack|[0-9a-f]{2}").fullmatch, os.listdir(objects)):
        (target := repository / "objects" / folder).mkdir()
        for item in _object_files(objects / folder):
            spend(1)
            with suppress(FileNotFoundError):  # a gc is at work. What it took is found missing, and copied
                os.link(item.path, f"{target}/{item.name}", follow_symlinks=False)
    for place in filter(Path.exists, (repository / name for name in ("objects/pack", "objects", "HEAD", ""))):
        os.fsync(fd := os.open(place, os.O_RDONLY))  # as by git, nothing is done for loose objects
        os.close(fd)


def _object_files(folder: Path) -> Iterator[os.DirEntry[str]]:
    is_finished = re.compile(r"[0-9a-f]+|\w+-[0-9a-f]+\.(pack|idx)").fullmatch
    with suppress(FileNotFoundError), os.scandir(folder) as found:
        yield from (item for item in found if is_finished(item.name) and item.is_file(follow_symlinks=False))


def id_of(data: bytes) -> str:
    (blob := blob_hash(len(data))).update(data)
    return blob.hexdigest()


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
        if not found or id_of(data := git.stdout.read(size + 1)[:-1]) != blob:
            self.close()
            raise WorkspaceError(f"Git cannot read the object {blob} in {self._repository}.")
        return data

    def _start(self) -> "subprocess.Popen[bytes]":
        if (program := find_program("git", self._root)) is None:
            raise WorkspaceError(f"It takes git to read the files that are kept in {self._repository}. Install git.")
        env, pipe = {"GIT_DIR": str(self._repository), "GIT_CONFIG_NOSYSTEM": "1"}, subprocess.PIPE
        argv = [program, "cat-file", "--batch"]
        return subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0)

    def close(self) -> None:
        git, self._git = self._git, None
        if git:
            with git:
                git.kill()
