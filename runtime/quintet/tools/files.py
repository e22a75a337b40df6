"""The tools that read and change one file."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, BinaryIO

import trio
from attrs import frozen
from msgspec import Meta

from quintet_actors.errors import ToolError
from quintet_actors.ports.environment import FileReader
from quintet_actors.ports.tool import Access, Effect, ToolContext, ToolOutput

from ..files import disk, edits
from ..files.diffs import ABSENT, Side, unified
from ..files.finder import SNIFF_BYTES
from ..files.images import read_image
from ..files.snapshots.scan import MAX_KEPT_BYTES
from ..util.threads import in_thread
from .define import define

# A page stays under the size at which a tool's output is clipped.
PAGE_CHARACTERS, PAGE_LINES = 28_000, 2000
PLAIN_MODE = 0o100644

Transform = Callable[[bytes | None], tuple[bytes, str]]  # from a file's bytes, if any, to new ones and a report


@define(Effect.READ, lambda call: Access("read", call.path))
async def read_file(
    path: str, context: ToolContext, offset: int | None = None, limit: Annotated[int, Meta(ge=1)] | None = None
) -> ToolOutput:
    """Read a text file with line numbers, or an image. Long files come in pages: `limit` lines from line `offset`."""
    reader = await context.environment.files.reader()

    def read() -> ToolOutput:
        with disk.reported("read", path), reader.open(reader.locate(path)) as file:
            if found := read_image(file):
                return ToolOutput(text=f"{path}: {found[1]}", images=(found[0],))
            require_text(path, file.read(SNIFF_BYTES))
            file.seek(0)
            return ToolOutput(text=_page(file, max(offset or 1, 1), limit or PAGE_LINES))

    if offset is not None and offset < 0:
        raise ToolError("`offset` is a line number, counted from 1.")
    return await in_thread(read)


async def visible_to(context: ToolContext) -> Callable[[str], bool]:
    """The test for whether a search or a listing may show a path to the model."""
    reader = await context.environment.files.reader()
    return lambda path: context.readable(path) and not reader.is_own(path)


def require_text(path: str, data: bytes) -> None:
    if b"\0" in data[:SNIFF_BYTES]:
        raise ToolError(f"{path} is binary, or text in UTF-16 or UTF-32. Use the shell (file, xxd, iconv) on it.")


def _page(file: BinaryIO, first: int, limit: int) -> str:
    rows: list[str] = []
    room, number = PAGE_CHARACTERS, 0
    for number, line in enumerate(_lines(file), 1):
        if number < first:
            continue
        text = line.decode("utf-8-sig" if number == 1 else "utf-8", "replace").removesuffix("\n").removesuffix("\r")
        if len(text) > PAGE_CHARACTERS:
            text = f"{text[:PAGE_CHARACTERS]} [The line is cut here. Use grep or the shell for the rest of it.]"
        room -= len(row := f"{number}\t{text}") + 1
        if rows and (room < 0 or len(rows) == limit):
            size = file.seek(0, os.SEEK_END)
            return "\n".join([*rows, f"[More follows, of {size:,} bytes in all. Go on with offset={number}.]"])
        rows.append(row)
    return "\n".join(rows) or (f"[The file ends at line {number}.]" if number else "[The file is empty.]")


def _lines(file: BinaryIO) -> Iterator[bytes]:
    """Each line, or as much of it as could fill a page."""
    read = partial(file.readline, 4 * PAGE_CHARACTERS + 8)
    for line in iter(read, b""):
        yield line
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = read()
            trio.from_thread.check_cancelled()
        if file.tell() >> 20 != (file.tell() - len(line)) >> 20:
            trio.from_thread.check_cancelled()


@frozen
class _Draft:
    path: str
    data: bytes | None  # None if the file holds it already
    output: ToolOutput


async def _draft(context: ToolContext, path: str, transform: Transform) -> _Draft:
    reader = await context.environment.files.reader()

    def make() -> _Draft:
        relative = reader.locate_for_writing(path)
        with disk.reported("write", path):
            old = _current(reader, relative)
        data, report = transform(old.data if old.mode else None)
        if old.mode and data == old.data:
            return _Draft(relative, None, ToolOutput(text=f"{path} already has this content."))
        # A diff is stored and published, so it must not carry the lines of a secrets file that was never read.
        shown = old if context.readable(relative) or not old.mode else old._replace(data=None)
        diff = unified(relative, shown, Side(old.mode or PLAIN_MODE, data))
        return _Draft(relative, data, ToolOutput(text=report, diff=diff))

    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give a file's path; its folders are made for it.")
    return await in_thread(make)


def _current(reader: FileReader, path: str) -> Side:
    try:
        file = reader.open(path)
    except FileNotFoundError:
        return ABSENT
    with file:
        if not (info := reader.info(path)):
            return ABSENT
        if info.size > MAX_KEPT_BYTES:
            raise ToolError(f"{path} is over {MAX_KEPT_BYTES >> 20} MiB, too large to undo. Use the shell on it.")
        if not info.writable:
            raise ToolError(f"{path} is read-only.")
        return Side(info.mode, file.read())


async def _apply(context: ToolContext, path: str, transform: Transform) -> ToolOutput:
    draft = await _draft(context, path, transform)
    if draft.data is not None:
        await context.environment.files.write(context.work.baseline, draft.path, draft.data)
    return draft.output


def _writing(path: str, content: str, old: bytes | None) -> tuple[bytes, str]:
    data = edits.rewrite(old or b"", content)
    report = f"{'Created' if old is None else 'Replaced'} {path} ({len(data):,} bytes)."
    if data != content.encode():
        report += " It keeps its line ends and byte order mark; the shell can change those."
    return data, report


def _editing(path: str, old: str, new: str, everywhere: bool, data: bytes | None) -> tuple[bytes, str]:
    if data is None:
        raise ToolError(f"{path} does not exist. Use glob to find it, or write_file to create it.")
    require_text(path, data)
    data, count = edits.replace(data, old, new, everywhere)
    return data, f"Edited {path}" + (f" in {count} places." if count > 1 else ".")


async def _preview_write(call: Any, context: ToolContext) -> str:
    return (await _draft(context, call.path, partial(_writing, call.path, call.content))).output.diff


async def _preview_edit(call: Any, context: ToolContext) -> str:
    reader = await context.environment.files.reader()
    relative = await in_thread(partial(reader.locate_for_writing, call.path))
    if not context.readable(relative):
        # Trying the edit would tell the model whether `old` is in the file, before anyone has allowed that.
        old, new = (Side(PLAIN_MODE, f"{text}\n".encode()) for text in (call.old, call.new))
        return await in_thread(partial(unified, relative, old, new))
    transform = partial(_editing, call.path, call.old, call.new, call.replace_all)
    return (await _draft(context, call.path, transform)).output.diff


def _write_access(call: Any) -> Access:
    return Access("write", call.path)


@define(Effect.FILES, _write_access, preview=_preview_write)
async def write_file(path: str, content: str, context: ToolContext) -> ToolOutput:
    """Create a file, with its folders, or replace all of it."""
    return await _apply(context, path, partial(_writing, path, content))


@define(Effect.FILES, _write_access, preview=_preview_edit)
async def edit_file(path: str, old: str, new: str, context: ToolContext, replace_all: bool = False) -> ToolOutput:
    """Replace the exact text `old` with `new`. It must match in one place only, unless `replace_all`."""
    return await _apply(context, path, partial(_editing, path, old, new, replace_all))
