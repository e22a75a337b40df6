"""`write_file` and `edit_file`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import frozen

from quintet_actors.errors import ToolError
from quintet_actors.ports.files import FileReader
from quintet_actors.ports.tool import Access, Effect, ToolContext, ToolOutput
from quintet_actors.text import clip

from ..files import disk, edits, mishaps, notebooks
from ..files.diffs import ABSENT, Side, unified
from ..files.encodings import UTF_8, TextFile, encoding_of, require_text
from ..files.snapshots.object_store import digest_of
from ..util.threads import in_thread
from .define import define
from .reading import MAX_WHOLE_BYTES

PLAIN_MODE = 0o100644
CHANGE_CHARACTERS = 12_000  # of the diff that a refused write shows


@frozen
class _Target:
    """A file as it is before a write."""

    path: str  # relative to the workspace
    side: Side
    links: int
    digest: str
    readable: bool  # if not, nothing that is stored or shown may carry its lines

    @property
    def data(self) -> bytes:
        return self.side.data or b""


@frozen
class _Draft:
    """A write that has not been made yet."""

    data: bytes | None  # None if there is nothing to write
    output: ToolOutput


async def _target(context: ToolContext, path: str) -> _Target:
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give a file's path; its folders are made for it.")
    reader = await context.environment.files.reader()
    return await in_thread(partial(_read, reader, path, context.readable))


def _read(reader: FileReader, path: str, readable: Callable[[str], bool]) -> _Target:
    relative = reader.locate_for_writing(path)
    with disk.reported("write", path):
        if not (info := reader.info(relative)):
            return _Target(relative, ABSENT, 0, "", True)
        with reader.open(relative) as file:
            if info.size > MAX_WHOLE_BYTES:
                raise ToolError(f"{path} is over {MAX_WHOLE_BYTES >> 20} MiB, too large to edit. Use the shell on it.")
            if not info.writable:
                raise ToolError(f"{path} is read-only.")
            data = file.read()
            return _Target(relative, Side(info.mode, data), info.links, digest_of(data), readable(relative))


def _drafted(target: _Target, old: TextFile, text: str, *report: str, seen: bool) -> _Draft:
    """The write of `text`. With `seen`, the model then knows the whole file."""
    data, exists = old.encode(text), bool(target.side.mode)
    saw = (target.path, digest_of(data)) if seen else None
    if exists and data == target.data:
        return _Draft(None, ToolOutput(text=f"{target.path} already has this content.", saw=saw))
    remarks = [*report, mishaps.new_syntax_error(target.path, old.text if exists else None, text)]
    if target.links > 1:
        remarks.append("It had other hard links. They keep the old content, and are no longer linked to it.")
    diff = _diff(target, old, text)
    return _Draft(data, ToolOutput(text="\n".join(filter(None, remarks)), diff=diff, saw=saw))


def _diff(target: _Target, old: TextFile, text: str) -> str:
    """The diff of a write, in UTF-8 whatever the file's encoding."""
    before = target.data if old.encoding == UTF_8 else old.text.encode()
    after = Side(target.side.mode or PLAIN_MODE, text.encode())
    return unified(target.path, Side(target.side.mode, before if target.readable else None), after)


def _draft_write(target: _Target, content: str, seen: str | None, *, stale: bool) -> _Draft:
    encoding = encoding_of(target.data)
    old = TextFile.of(target.data, encoding) if encoding else TextFile(b"", "", UTF_8)
    text = edits.rewrite(old.text, content)
    if stale and text != old.text:
        return _refusal(target, old, text)
    report = f"{'Replaced' if target.side.mode else 'Created'} {target.path} ({len(old.encode(text)):,} bytes)."
    if text != content or old.encoding != UTF_8:
        report += " It keeps its encoding, line ends and byte order mark; the shell can change those."
    removed = mishaps.removed_lines(old.text, text, unread=seen is None) if target.readable else ""
    return _drafted(target, old, text, report, removed, seen=True)


def _refusal(target: _Target, old: TextFile, text: str) -> _Draft:
    """The answer to a write over someone else's change. If that can be shown whole, the model has now seen it."""
    diff = _diff(target, old, text)
    whole = target.readable and len(diff) <= CHANGE_CHARACTERS
    words = (
        f"Not written: someone changed {target.path} after you last saw it. Their lines are among those that your "
        f"content would remove:\n{clip(diff, CHANGE_CHARACTERS)}\n"
        + ("Keep their change and write again, or use edit_file." if whole else "Read the file again first.")
    )
    return _Draft(None, ToolOutput(text=words, error=True, saw=(target.path, target.digest) if whole else None))


def _draft_edit(target: _Target, old: str, new: str, everywhere: bool, *, seen: bool) -> _Draft:
    if not target.side.mode:
        raise ToolError(f"{target.path} does not exist. Use glob to find it, or write_file to create it.")
    file = TextFile.of(target.data, require_text(target.path, target.data))
    notebook = notebooks.parse(target.path, file.text)
    if notebook and (old in notebooks.shown(notebook) or old not in file.text):
        text, count = notebooks.replace(file.text, notebook, old, new, everywhere)
    else:
        text, count = edits.replace(file.text, old, new, everywhere)
    report = f"Edited {target.path} in {count} places." if count > 1 else f"Edited {target.path}."
    return _drafted(target, file, text, report, seen=seen)


async def _is_stale(context: ToolContext, target: _Target) -> bool:
    """Whether someone other than the model has changed the file since the model last saw it."""
    files, seen = context.environment.files, context.work.seen.get(target.path)
    return bool(target.side.mode) and await files.changed_by_others(target.path, seen, target.digest)


async def _plan_write(context: ToolContext, path: str, content: str) -> tuple[_Target, _Draft]:
    target = await _target(context, path)
    seen, stale = context.work.seen.get(target.path), await _is_stale(context, target)
    return target, await in_thread(partial(_draft_write, target, content, seen, stale=stale))


async def _apply(context: ToolContext, target: _Target, draft: _Draft) -> ToolOutput:
    if draft.data is not None:
        await context.environment.files.write(context.work.baseline, target.path, draft.data)
    return draft.output


async def _preview_write(call: Any, context: ToolContext) -> str:
    return (await _plan_write(context, call.path, call.content))[1].output.diff


async def _preview_edit(call: Any, context: ToolContext) -> str:
    reader = await context.environment.files.reader()
    relative = await in_thread(partial(reader.locate_for_writing, call.path))
    if not context.readable(relative):
        # Trying the edit would tell the model whether `old` is in the file, before anyone has allowed that.
        old, new = (Side(PLAIN_MODE, f"{text}\n".encode()) for text in (call.old, call.new))
        return await in_thread(partial(unified, relative, old, new))
    target = await _target(context, call.path)
    return (await in_thread(partial(_draft_edit, target, call.old, call.new, call.replace_all, seen=False))).output.diff


def _write_access(call: Any) -> Access:
    return Access("write", call.path)


@define(Effect.FILES, _write_access, preview=_preview_write)
async def write_file(path: str, content: str, context: ToolContext) -> ToolOutput:
    """Create a file, with its folders, or replace all of it."""
    return await _apply(context, *await _plan_write(context, path, content))


@define(Effect.FILES, _write_access, preview=_preview_edit)
async def edit_file(path: str, old: str, new: str, context: ToolContext, replace_all: bool = False) -> ToolOutput:
    """Replace the exact text `old` with `new`. It must match in one place only, unless `replace_all`."""
    target = await _target(context, path)
    seen = target.path in context.work.seen and not await _is_stale(context, target)
    return await _apply(
        context, target, await in_thread(partial(_draft_edit, target, old, new, replace_all, seen=seen))
    )
