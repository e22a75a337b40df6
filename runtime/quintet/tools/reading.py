"""`read_file`: text in pages, notebooks as cells, and images."""

import base64
import io
import os
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated, BinaryIO, TextIO

import trio
from attrs import evolve
from msgspec import Meta

from quintet_actors.errors import ToolError
from quintet_actors.ports.commands import Commands
from quintet_actors.ports.files import FileReader
from quintet_actors.ports.tool import ConfinedRead, Effect, ToolContext, ToolOutput

from ..files import disk, notebooks
from ..files.encodings import SAMPLE_BYTES, UTF_8, require_text
from ..files.images import read_image
from ..files.snapshots.object_store import digest_of
from ..util.threads import in_thread
from .define import define

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

# A page stays under the size at which a tool's output is clipped.
PAGE_CHARACTERS, PAGE_LINES = 28_000, 2000
SKIP_CHARACTERS = 1 << 20
MAX_WHOLE_BYTES = 32 << 20  # of a file that is held in memory: a notebook, or one that is changed
# As base64, this much fits in what is kept of a command's output.
SANDBOX_READ_BYTES, SANDBOX_READ_SECONDS = 700_000, 30


@define(Effect.READ, lambda call: ConfinedRead("read", call.path))
async def read_file(
    path: str, context: ToolContext, offset: int | None = None, limit: Annotated[int, Meta(ge=1)] | None = None
) -> ToolOutput:
    """Read a text file with line numbers, a notebook or an image. Long files come in pages: `limit` lines from line
    `offset`."""
    if offset is not None and offset < 0:
        raise ToolError("`offset` is a line number, counted from 1.")
    environment, show = context.environment, partial(_show, path, max(offset or 1, 1), limit or PAGE_LINES)
    reader = await environment.files.reader()

    def read() -> ToolOutput:
        with disk.reported("read", path):
            if environment.sandbox != "none" and _is_outside(reader, path):
                return show(io.BufferedReader(_SandboxFile(environment.commands, path), SANDBOX_READ_BYTES))
            with reader.open(relative := reader.locate(path)) as file:
                # Digested first, so that a save in between counts as unseen.
                data = file.read(SAMPLE_BYTES + 1)
                file.seek(0)
                return evolve(show(file), saw=(relative, digest_of(data)) if len(data) <= SAMPLE_BYTES else None)

    return await in_thread(read)


async def visible_to(context: ToolContext) -> Callable[[str], bool]:
    """The test for whether a search or a listing may show a path to the model."""
    reader = await context.environment.files.reader()
    return lambda path: context.readable(path) and not reader.is_own(path)


def _is_outside(reader: FileReader, path: str) -> bool:
    """Whether a path is outside the workspace by its name. A link that leads out is not followed."""
    return (
        not f"{os.path.normpath(os.path.join(reader.root, path))}/".startswith(f"{reader.root}/") and "\0" not in path
    )


def _show(path: str, first: int, limit: int, file: BinaryIO) -> ToolOutput:
    if found := read_image(file):
        return ToolOutput(text=f"{path}: {found[1]}", images=(found[0],))
    encoding = require_text(path, file.read(SAMPLE_BYTES), whole=not file.read(1))
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    text: TextIO = io.TextIOWrapper(file, encoding.name, "replace", "\n")
    if path.lower().endswith(".ipynb") and size <= MAX_WHOLE_BYTES:
        notebook = notebooks.parse(path, whole := text.read())
        text = io.StringIO(notebooks.shown(notebook) if notebook else whole)
    page = _page(text, first, limit, size)
    return ToolOutput(text=page if encoding == UTF_8 else f"{page}\n[The file's encoding: {encoding}.]")


def _page(file: TextIO, first: int, limit: int, size: int) -> str:
    rows: list[str] = []
    room, number = PAGE_CHARACTERS, 0
    for number, line in _lines(file, first):
        if number < first:
            continue
        text = (line.removeprefix("\ufeff") if number == 1 else line).removesuffix("\r")
        if len(text) > PAGE_CHARACTERS:
            text = f"{text[:PAGE_CHARACTERS]} [The line is cut here. Use grep or the shell for the rest of it.]"
        room -= len(row := f"{number}\t{text}") + 1
        if rows and (room < 0 or len(rows) == limit):
            return "\n".join([*rows, f"[More follows, of {size:,} bytes in all. Go on with offset={number}.]"])
        rows.append(row)
    return "\n".join(rows) or (f"[The file ends at line {number}.]" if number else "[The file is empty.]")


def _lines(file: TextIO, first: int) -> Iterator[tuple[int, str]]:
    """Numbered lines, each cut to a little over a page. Of those before `first`, most are left out."""
    done, rest = 0, ""
    while chunk := file.read(SKIP_CHARACTERS):
        trio.from_thread.check_cancelled()
        whole, newline, rest = (rest + chunk).rpartition("\n")
        rest = rest[: PAGE_CHARACTERS + 2]
        if newline:
            count = whole.count("\n") + 1
            yield from enumerate(whole.split("\n"), done + 1) if done + count >= first else [(done + count, "")]
            done += count
    if rest:
        yield done + 1, rest


class _SandboxFile(io.RawIOBase):
    """A file outside the workspace, read from a thread through the sandbox, which decides what may be seen."""

    def __init__(self, commands: Commands, path: str) -> None:
        self._commands, self._path, self._at = commands, path, 0
        self._size = int(self._run('case $(realpath -- "$f") in /proc/*) false;; *) wc -c <"$f";; esac'))

    def _run(self, line: str) -> str:
        line = f'f={shlex.quote(self._path)}; [ -f "$f" ] && {line}'
        ended = trio.from_thread.run(self._commands.run, line, SANDBOX_READ_SECONDS)
        if ended.status != 0:
            raise ToolError(f"{self._path} is outside the workspace, and the sandbox shows no such file.")
        return ended.output

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        if (wanted := min(len(view), SANDBOX_READ_BYTES, self._size - self._at)) <= 0:
            return 0
        data = base64.b64decode(self._run(f'tail -c +{self._at + 1} <"$f" 2>/dev/null | head -c {wanted} | base64'))
        view[: len(data)] = data
        self._at += len(data)
        return len(data)
