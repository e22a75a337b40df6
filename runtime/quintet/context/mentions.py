"""Files that a text names as `@path`: attachments to a prompt, and imports in instructions.

Either text may be a stranger's, so only what lies in the workspace and may be read without asking is shown.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from quintet_actors.errors import ToolError
from quintet_actors.ports.files import FileReader
from quintet_actors.state.transcript import User
from quintet_actors.text import well_formed

from ..files.images import read_image
from .files import Readable, Unusable, is_folder, read_text, resolve_inside

MAX_MENTIONS, MAX_ENTRIES = 50, 200
# Attachments may fill about an eighth of the window, at four bytes a token.
BYTES_PER_WINDOW_TOKEN = 0.5

_CODE = re.compile(r"(?ms)^ {0,3}(```|~~~).*?(?:^ {0,3}\1|\Z)|`[^`\n]*`")
_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n\0]{1,1000})"|([^\s\0]{1,1000}))')
_AFTER_A_NAME = re.compile(r"""(?:[:#]L?\d+(?:[-:]L?\d+)?)?(?:'s)?[.,;:!?)\]'"]*$""")


def mentioned(reader: FileReader, text: str, folder: Path) -> Iterator[Path]:
    """The paths from `folder` that the text names outside code, and that exist. `@someone` is usually no path."""
    found = dict.fromkeys(quoted or plain for quoted, plain in _MENTION.findall(_CODE.sub(" ", text)))
    for name in list(found)[:MAX_MENTIONS]:
        for form in filter(None, (name, _AFTER_A_NAME.sub("", name))):
            if reader.info(reader.resolve(str(folder / form))):
                yield folder / form
                break


def attachments(reader: FileReader, prompt: str, readable: Readable, window: int) -> tuple[list[User], list[str]]:
    """A note for each file or folder that the prompt mentions, and warnings about those left out. It blocks."""
    root, room = Path(reader.root), int(window * BYTES_PER_WINDOW_TOKEN)
    notes, warnings = [], []
    for path in dict.fromkeys(mentioned(reader, prompt, root)):
        name = well_formed(str(path.relative_to(root) if path.is_relative_to(root) else path))
        try:
            if room <= 0:
                raise Unusable("does not fit beside the other files")
            notes.append(_attachment(reader, name, resolve_inside(reader, root, path, readable), readable, room))
            room -= len(notes[-1].text.encode())
        except (Unusable, ToolError, OSError) as reason:
            warnings.append(
                f"@{name} was not attached: it {reason}." if isinstance(reason, Unusable) else f"@{name}: {reason}"
            )
    return notes, warnings


def _attachment(reader: FileReader, name: str, path: Path, readable: Readable, room: int) -> User:
    if is_folder(reader, path):
        folders, files = reader.entries(str(path))
        names = [*(f"{folder}/" for folder in folders), *files]
        shown = [each for each in names if readable(str((path / each).relative_to(reader.root)))][:MAX_ENTRIES]
        return User(text=well_formed("\n".join([f"The folder {name}, which the user mentioned, holds:", *shown])))
    with reader.open(str(path)) as file:
        if image := read_image(file):
            return User(text=f"The image {name}, which the user mentioned.", images=(image[0],))
    text, cut = read_text(reader, path, room)
    more = "\n[... Use read_file for the rest ...]" if cut else ""
    return User(text=f"The file {name}, which the user mentioned:\n\n{text}{more}")
