"""Searching the text of a workspace's files, with ripgrep if it is installed."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from quintet_actors.errors import ToolError
from quintet_actors.ports.environment import Matches

from ..files import disk, finder, project
from ..files.ignore_rules import UNSEEN
from ..files.repository import user_config
from ..files.snapshots.worker import python_calling
from ..util.processes import OutputBuffer, Processes
from ..util.threads import in_thread
from ..util.variables import find_program

GREP_BYTES = 4 << 20

_MATCH = re.compile(rb"([^\0]+)\0(\d+):([^\n]*)\n")
_NOTICE = re.compile(rb"(?m)^[^\0\n]*: (?:WARNING: stopped searching )?binary file [^\0\n]*\n")
_FOR_LINES = (
    *("--no-config", "--hidden", "--no-require-git", "--no-ignore-dot", "--no-messages", "--no-ignore-messages"),
    *("--null", "--with-filename", "--line-number", "--no-heading", "--crlf"),
    *(f"--max-columns={finder.MAX_LINE_BYTES}", "--max-columns-preview"),
    *(f"--glob=!{name}" for name in sorted(UNSEEN)),
)
_FOR_WORDS = (
    *("--no-config", "--hidden", "--no-require-git", "--no-messages", f"--max-filesize={project.MAX_SEARCHED_BYTES}"),
    *("--heading", "--null", "--no-line-number", "--only-matching", "--ignore-case", "--fixed-strings"),
    *(f"--glob=!{name}" for name in project.FOREIGN_FOLDERS),
)


async def grep(processes: Processes, root: Path, pattern: str, start: str, timeout: float) -> Matches:
    """The caller holds a process slot."""
    argv, env = await in_thread(partial(_grep_command, root, pattern, start))
    with disk.reported("search", start):
        done = await processes.run(argv, cwd=root, env=env, timeout=timeout, split=True, cap=GREP_BYTES, queue=False)
    if done.status not in (0, 1, None) and done.errors and not done.output:
        raise ToolError(f"The search failed: {done.errors.decode(errors='replace')[-2000:]}")
    output = done.output[: GREP_BYTES // 2] if done.cut else done.output
    return Matches(lines=await in_thread(lambda: sorted(_parsed(output))), cut=done.cut, timed_out=done.status is None)


def _grep_command(root: Path, pattern: str, start: str) -> tuple[list[str], dict[str, str]]:
    if ripgrep := find_program("rg", root):
        return [ripgrep, *_FOR_LINES, f"--regexp={pattern}", "--", f"./{start}"], user_config()
    python, env = python_calling(finder.main, str(root))
    return [*python, str(root), pattern, start], env


def _parsed(output: bytes) -> Iterator[tuple[str, int, str]]:
    at = 0
    while found := _NOTICE.match(output, at) or _MATCH.match(output, at):
        at = found.end()
        if found.re is _MATCH:
            path, number, text = found.groups()
            yield os.path.normpath(os.fsdecode(path)), int(number), text.decode(errors="replace").removesuffix("\r")


async def find_words(
    processes: Processes, root: Path, words: Sequence[str], timeout: float, limit: int
) -> tuple[dict[str, str], bool] | None:
    if not (ripgrep := await in_thread(partial(find_program, "rg", root))):
        return None
    argv = [ripgrep, *_FOR_WORDS, *(f"--regexp={word}" for word in sorted(words, key=len, reverse=True)), "."]
    whole, output = False, _UntilFull(limit, trio.move_on_after(timeout))
    with output.scope, suppress(OSError):
        await processes.run(argv, cwd=root, env={}, timeout=timeout, sink=output)
        whole = not output.scope.cancel_called
    return await in_thread(output.by_path), whole


class _UntilFull(OutputBuffer):
    """Ripgrep's output, which cancels `scope` once it passes a limit."""

    def __init__(self, limit: int, scope: trio.CancelScope) -> None:
        super().__init__()
        self._limit, self.scope, self._printed = limit, scope, bytearray()

    def add(self, chunk: bytes | bytearray) -> None:
        self._printed += chunk
        if len(self._printed) > self._limit:
            self.scope.cancel()

    def by_path(self) -> dict[str, str]:
        """For each file it prints the path, a NUL, a line for each match, and an empty line."""
        blocks = (block.partition("\0") for block in os.fsdecode(bytes(self._printed)).split("\n\n"))
        return {path.removeprefix("./"): matches for path, _, matches in blocks}
