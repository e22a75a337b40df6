"""AGENTS.md and CLAUDE.md: the user's own, the repository's, and those of folders that the model touches."""

import os
from collections.abc import Callable, Collection, Iterable
from functools import partial
from pathlib import Path, PurePath

import platformdirs
from attrs import frozen

from quintet_actors.ports.files import FileReader, Files
from quintet_actors.state.transcript import User
from quintet_actors.text import well_formed

from ..files.project import FOREIGN_FOLDERS
from ..files.reader import USER_FILES
from ..files.repository import ask_git
from ..util.threads import in_thread
from ..util.variables import find_program
from .files import (
    CLAUDE_FOLDER_FILE,
    INSTRUCTION_NAMES,
    Readable,
    Unusable,
    encoding_warnings,
    is_folder,
    read_text,
    resolve_inside,
    spellings,
)
from .mentions import mentioned

# About 8,000 tokens, a quarter of the smallest window that is assumed.
MAX_FILE_BYTES = 32 * 1024
MAX_IMPORTS = 20  # from one file, at any depth


@frozen(kw_only=True)
class InstructionBundle:
    """Instruction files in one text, the most specific last, each headed by its path."""

    text: str = ""
    warnings: tuple[str, ...] = ()


async def load_instructions(reader: FileReader, readable: Readable, *, user_files: bool = False) -> InstructionBundle:
    """The user's instructions if wanted, then those from the repository's root down to the workspace."""
    return await in_thread(partial(_load, reader, readable, user_files))


async def nested_instructions(files: Files, path: str, kept: Collection[str], readable: Readable) -> list[User]:
    """Notes for the folders below the root on the way to `path`, except those whose key is in `kept`."""
    return await in_thread(partial(_nested, await files.reader(), path, frozenset(kept), readable))


def _load(reader: FileReader, readable: Readable, user_files: bool) -> InstructionBundle:
    own = spellings(USER_FILES, platformdirs.user_config_path("quintet"), INSTRUCTION_NAMES[0]) if user_files else []
    bundles = [_first(USER_FILES, own, readable)]
    for folder in _from_repository_root(reader, user_files):
        paths = [path for name in INSTRUCTION_NAMES for path in spellings(reader, folder, name)]
        paths += [path for path in [folder / CLAUDE_FOLDER_FILE] if reader.info(str(path))]
        bundles.append(_first(reader, paths, readable))
    return _joined(bundles)


def _joined(bundles: Collection[InstructionBundle]) -> InstructionBundle:
    text = "\n\n".join(bundle.text for bundle in bundles if bundle.text)
    return InstructionBundle(text=text, warnings=tuple(warning for bundle in bundles for warning in bundle.warnings))


def _from_repository_root(reader: FileReader, user_files: bool) -> list[Path]:
    """The folders from the repository's top down to the workspace. A checkout that ignores it is not its project."""
    upward = [root := Path(reader.root), *root.parents]
    top = next((at for at, folder in enumerate(upward) if reader.info(str(folder / ".git"))), 0)
    if top and not user_files and ask_git(find_program("git", root), {}, root, "check-ignore", "."):
        return [root]
    return upward[top::-1]


def _nested(reader: FileReader, path: str, kept: Collection[str], readable: Readable) -> list[User]:
    root, notes = Path(reader.root), []
    for folder in _folders_to(reader, path):
        if (key := well_formed(f"instructions:{folder}")) not in kept:
            # Only the exact names count here: docs/agents.md is a page of documentation.
            paths = [root / folder / name for name in INSTRUCTION_NAMES]
            bundle = _first(reader, [path for path in paths if reader.info(str(path))], readable)
            if text := bundle.text or "\n".join(bundle.warnings):
                notes.append(User(text=well_formed(f"For files under {folder}/:\n\n{text}"), keep=key))
    return notes


def _folders_to(reader: FileReader, path: str) -> Iterable[PurePath]:
    root = Path(reader.root)
    try:
        parts = resolve_inside(reader, root, root / path).relative_to(root).parts
    except (Unusable, ValueError):
        return
    for depth, part in enumerate(parts, 1):
        if part in FOREIGN_FOLDERS or not is_folder(reader, root.joinpath(*parts[:depth])):
            return
        yield PurePath(*parts[:depth])


def _first(reader: FileReader, paths: Iterable[Path], readable: Readable) -> InstructionBundle:
    """The first of one folder's files that has something to say, followed by the files that it imports."""
    bundles = []
    for path in paths:
        resolve = partial(_resolve, reader, readable, path)
        bundles.append(bundle := _read(reader, path, resolve))
        if bundle.text:
            bundles += _imports(reader, path, bundle.text, resolve)
            break
    return _joined(bundles)


def _imports(reader: FileReader, first: Path, text: str, resolve: Callable[[Path], Path]) -> list[InstructionBundle]:
    bundles, pending, known = [], [(first, text)], {reader.resolve(str(first))}
    for importer, words in pending:
        for path in mentioned(reader, words, importer.parent):
            real = reader.resolve(str(path))
            if real not in known and len(known) <= MAX_IMPORTS and not is_folder(reader, real):
                known.add(real)
                bundles.append(bundle := _read(reader, path, resolve))
                pending.append((path, bundle.text))
    return bundles


def _read(reader: FileReader, path: Path, resolve: Callable[[Path], Path]) -> InstructionBundle:
    name = well_formed(str(path) if reader is USER_FILES else os.path.relpath(path, reader.root))
    try:
        text, cut = read_text(reader, resolve(path), MAX_FILE_BYTES)
    except Unusable as reason:
        return InstructionBundle(warnings=(well_formed(f"{name} was skipped: it {reason}."),))
    if not (text := text.strip()):
        return InstructionBundle()
    warnings = encoding_warnings(name, text)
    if cut:
        warnings.append(f"{name} was truncated to its first {MAX_FILE_BYTES:,} bytes.")
        text += f"\n[... truncated at {MAX_FILE_BYTES:,} bytes; the rest is in {name} ...]"
    return InstructionBundle(text=f"## Instructions from {name}\n\n{text}", warnings=tuple(warnings))


def _resolve(reader: FileReader, readable: Readable, first: Path, path: Path) -> Path:
    """Where `path` really is, if the instructions in `first` may lead there."""
    real, root = Path(reader.resolve(str(path))), Path(reader.root)
    if reader is USER_FILES:  # the user's own file, which may well link into their dotfiles
        return real
    if first.is_relative_to(root) or real.is_relative_to(root):
        return resolve_inside(reader, root, path, readable)
    # The permission rules do not reach above the workspace, so there only Markdown is read.
    folder = first.parent.parent if first.match(CLAUDE_FOLDER_FILE) else first.parent
    return resolve_inside(reader, folder, path, lambda target: target.lower().endswith(".md"))
