"""Reading the files that feed a prompt, from a workspace that cannot be trusted."""

import stat
from collections.abc import Callable
from pathlib import Path

from quintet_actors.errors import QuintetError
from quintet_actors.ports.files import FileReader

from ..files.encodings import encoding_of

Readable = Callable[[str], bool]  # may this path, relative to the workspace, be read without asking?

INSTRUCTION_NAMES = ("AGENTS.md", "CLAUDE.md")
CLAUDE_FOLDER_FILE = ".claude/CLAUDE.md"


class Unusable(QuintetError):
    """A file cannot be used. The message finishes a sentence that starts with the file's name."""


def resolve_inside(reader: FileReader, folder: Path, path: Path, readable: Readable = bool) -> Path:
    """Where `path` really is, provided that this is under the resolved `folder` and may be read."""
    real = Path(reader.resolve(str(path)))
    if not real.is_relative_to(folder):
        raise Unusable(f"leads outside {folder}")
    if ".git" in real.relative_to(folder).parts:
        raise Unusable("is one of git's own files")
    if not readable(real.relative_to(folder).as_posix()):
        raise Unusable("may not be read under the permission rules")
    return real


def read_text(reader: FileReader, path: Path, limit: int) -> tuple[str, bool]:
    """The text in a file's first `limit` bytes, with LF line ends, and whether the file holds more."""
    try:
        with reader.open(str(path)) as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Unusable(f"cannot be read ({str(error.strerror).lower()})") from None
    cut = len(data) > limit
    if not (encoding := encoding_of(data[:limit], whole=not cut)):
        raise Unusable("is not text")
    text = (
        data[:limit]
        .decode(encoding.name if encoding.sure else "utf-8", "replace")
        .removeprefix("\ufeff")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )
    return (text.removesuffix("\ufffd") if cut else text), cut


def encoding_warnings(name: str, text: str) -> list[str]:
    return [f"{name} has bytes that are not UTF-8, which were replaced; save it as UTF-8."] if "\ufffd" in text else []


def spellings(reader: FileReader, folder: Path, name: str) -> list[Path]:
    """The folder's entries that are called `name` in any case, the exact spelling first."""
    found = [entry for entries in reader.entries(str(folder)) for entry in entries if entry.lower() == name.lower()]
    return [folder / entry for entry in sorted(found, key=lambda entry: (entry != name, entry))]


def is_folder(reader: FileReader, path: Path | str) -> bool:
    """Whether a path is a folder, and not a link to one."""
    return bool((info := reader.info(str(path))) and stat.S_ISDIR(info.mode))
