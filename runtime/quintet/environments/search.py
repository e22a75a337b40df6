"""Searching the text of a workspace's files, with ripgrep if it is installed."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import trio
from attrs import asdict, evolve

from quintet_actors.errors import ToolError
from quintet_actors.ports.commands import FoundLine, GrepQuery, Matches

from ..files import disk, project
from ..files import grep as fallback
from ..files.ignore_rules import UNSEEN
from ..files.placement import Placement
from ..files.repository import user_config
from ..files.snapshots.worker import python_calling
from ..util.processes import OutputBuffer, Processes
from ..util.threads import in_thread
from ..util.variables import find_program

GREP_BYTES = 4 << 20

MAX_SEARCHED_AGAIN = 300  # files

_ROW = re.compile(rb"([^\0]+)\0(\d+)([:-])([^\n]*)\n")
_CUT = re.compile(r" \[\.\.\. (?:omitted end of long line|\d+ more match(?:es)?)\]$")
_NOTICE = re.compile(rb"(?m)^[^\0\n]*: (?:WARNING: stopped searching )?binary file [^\0\n]*\n")
_FOR_LINES = (
    *("--no-config", "--hidden", "--no-require-git", "--no-ignore-dot", "--no-messages", "--no-ignore-messages"),
    *("--null", "--with-filename", "--line-number", "--no-heading", "--no-context-separator"),
    *(f"--max-columns={fallback.LINE_CHARACTERS}", "--max-columns-preview"),
    *(f"--glob=!{name}" for name in sorted(UNSEEN)),
)
_FOR_WORDS = (
    *("--no-config", "--hidden", "--no-require-git", "--no-messages", f"--max-filesize={project.MAX_SEARCHED_BYTES}"),
    *("--heading", "--null", "--no-line-number", "--only-matching", "--ignore-case", "--fixed-strings"),
    *(f"--glob=!{name}" for name in project.FOREIGN_FOLDERS),
)


async def grep(processes: Processes, placement: Placement, query: GrepQuery, timeout: float) -> Matches:
    """The caller holds a process slot. Files that ripgrep cannot decode or show well are searched again in Python."""
    root, search = placement.source, partial(_search, processes, placement, timeout)
    python, env = python_calling(fallback.main, str(root))

    async def in_python(files: Sequence[str] = ()) -> Matches:
        return await search([*python, str(root)], env, json.dumps({**asdict(query), "files": files}).encode())

    if not (ripgrep := await in_thread(partial(find_program, "rg", root))):
        return await in_python()
    # Of several globs the last counts, so the model's comes first.
    argv = [ripgrep, *([f"--glob={query.glob}"] if query.glob else []), *_FOR_LINES]
    amount, where = "--max-count=1" if query.files_only else f"--context={query.context}", ("--", f"./{query.start}")
    found = await search([*argv, "--crlf", amount, f"--regexp={query.pattern}", *where], user_config())
    again = [line.path for line in found.lines if "\ufffd" in line.text or (line.matches and _CUT.search(line.text))]
    if not query.pattern.isascii():  # `.` matches no byte that is not UTF-8
        undecoded = await search([*argv, "--max-count=1", "--invert-match", "--regexp=^.*$", *where], user_config())
        again += [line.path for line in undecoded.lines]
    if again := list(dict.fromkeys(again))[:MAX_SEARCHED_AGAIN]:
        with suppress(ToolError):  # Python does not know all of ripgrep's syntax
            better = await in_python(again)
            if not better.timed_out:
                lines = [*(line for line in found.lines if line.path not in again), *better.lines]
                return evolve(found, lines=sorted(lines), cut=found.cut or better.cut)
    return found


async def _search(
    processes: Processes,
    placement: Placement,
    timeout: float,
    argv: Sequence[str],
    env: dict[str, str],
    stdin: bytes = b"",
) -> Matches:
    argv, root = [*placement.enter, *argv], placement.source
    with disk.reported("search", "."):
        done = await processes.run(
            argv, cwd=root, env=env, timeout=timeout, stdin=stdin, split=True, cap=GREP_BYTES, queue=False
        )
    if done.status not in (0, 1, None) and done.errors and not done.output:
        raise ToolError(f"The search failed: {done.errors.decode(errors='replace')[-2000:]}")
    output = done.output[: GREP_BYTES // 2] if done.cut else done.output
    return Matches(lines=await in_thread(lambda: sorted(_parsed(output))), cut=done.cut, timed_out=done.status is None)


def _parsed(output: bytes) -> Iterator[FoundLine]:
    at = 0
    while found := _NOTICE.match(output, at) or _ROW.match(output, at):
        at = found.end()
        if found.re is _ROW:
            path, number, mark, data = found.groups()
            text = data.decode(errors="replace").removesuffix("\r")
            yield FoundLine(os.path.normpath(os.fsdecode(path)), int(number), text, mark == b":")


async def find_words(
    processes: Processes, placement: Placement, words: Sequence[str], timeout: float, limit: int
) -> tuple[dict[str, str], bool] | None:
    if not (ripgrep := await in_thread(partial(find_program, "rg", placement.source))):
        return None
    argv = [ripgrep, *_FOR_WORDS, *(f"--regexp={word}" for word in sorted(words, key=len, reverse=True)), "."]
    whole, output = False, _UntilFull(limit, trio.move_on_after(timeout))
    with output.scope, suppress(OSError):
        await processes.run([*placement.enter, *argv], cwd=placement.source, env={}, timeout=timeout, sink=output)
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
