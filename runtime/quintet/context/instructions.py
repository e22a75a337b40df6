"""AGENTS.md and CLAUDE.md: the user's own, the repository's, and those of folders that the model touches."""

import os
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path, PurePath

import platformdirs
from attrs import frozen

from quintet_actors.state.transcript import User
from quintet_actors.text import well_formed

from ..files.repository import repository_top
from ..util.threads import in_thread
from .files import (
    FOREIGN_FOLDERS,
    INSTRUCTION_NAMES,
    Readable,
    Unusable,
    encoding_warnings,
    read_text,
    resolve_inside,
    spellings,
)

# About 8,000 tokens, a quarter of the smallest window that is assumed.
MAX_FILE_BYTES = 32 * 1024


@frozen(kw_only=True)
class InstructionBundle:
    """Instruction files in one text, the most specific last, each headed by its path."""

    text: str = ""
    warnings: tuple[str, ...] = ()


async def load_instructions(root: Path | None, readable: Readable) -> InstructionBundle:
    """The user's instructions, then those from the repository's root down to the workspace."""
    return await in_thread(partial(_load, root, readable))


async def nested_instructions(root: Path, path: str, kept: Collection[str], readable: Readable) -> list[User]:
    """Notes for the folders below the root on the way to `path`, except those whose key is in `kept`."""
    return await in_thread(partial(_nested, root, path, frozenset(kept), readable))


def _load(root: Path | None, readable: Readable) -> InstructionBundle:
    own = spellings(platformdirs.user_config_path("quintet"), INSTRUCTION_NAMES[0])
    bundles = [_first(own, None, readable)]
    if root is not None:
        root = root.resolve()
        for folder in _from_repository_root(root):
            paths = [path for name in INSTRUCTION_NAMES for path in spellings(folder, name)]
            bundles.append(_first(paths, root, readable))
    text = "\n\n".join(bundle.text for bundle in bundles if bundle.text)
    return InstructionBundle(text=text, warnings=tuple(warning for bundle in bundles for warning in bundle.warnings))


def _from_repository_root(root: Path) -> list[Path]:
    top = repository_top(root) or root
    return [folder for folder in (*reversed(root.parents), root) if folder.is_relative_to(top)]


def _nested(root: Path, path: str, kept: Collection[str], readable: Readable) -> list[User]:
    root, notes = root.resolve(), []
    for folder in _folders_to(root, path):
        if (key := well_formed(f"instructions:{folder}")) not in kept:
            # Only the exact names count here: docs/agents.md is a page of documentation.
            paths = [root / folder / name for name in INSTRUCTION_NAMES]
            bundle = _first(filter(os.path.lexists, paths), root, readable)
            if text := bundle.text or "\n".join(bundle.warnings):
                notes.append(User(text=well_formed(f"For files under {folder}/:\n\n{text}"), keep=key))
    return notes


def _folders_to(root: Path, path: str) -> Iterable[PurePath]:
    try:
        parts = resolve_inside(root, root / path).relative_to(root).parts
    except (Unusable, ValueError):
        return
    for depth, part in enumerate(parts, 1):
        if part in FOREIGN_FOLDERS or not os.path.isdir(root.joinpath(*parts[:depth])):
            return
        yield PurePath(*parts[:depth])


def _first(paths: Iterable[Path], root: Path | None, readable: Readable) -> InstructionBundle:
    """The first of one folder's files that has something to say."""
    warnings = []
    for path in paths:
        name = well_formed(os.path.relpath(path, root) if root else str(path))
        try:
            text, cut = read_text(_resolve(path, root, readable), MAX_FILE_BYTES)
        except Unusable as reason:
            warnings.append(well_formed(f"{name} was skipped: it {reason}."))
            continue
        if text := text.strip():
            warnings += encoding_warnings(name, text)
            if cut:
                warnings.append(f"{name} was truncated to its first {MAX_FILE_BYTES:,} bytes.")
                text += f"\n[... truncated at {MAX_FILE_BYTES:,} bytes; the rest is in {name} ...]"
            return InstructionBundle(text=f"## Instructions from {name}\n\n{text}", warnings=tuple(warnings))
    return InstructionBundle(warnings=tuple(warnings))


def _resolve(path: Path, root: Path | None, readable: Readable) -> Path:
    if root is None:  # the user's own file, which may well link into their dotfiles
        return Path(os.path.realpath(path))
    if path.is_relative_to(root):
        return resolve_inside(root, path, readable)
    # The permission rules do not reach above the workspace, so a link there may lead only to Markdown.
    return resolve_inside(path.parent, path, lambda target: target.lower().endswith(".md"))
