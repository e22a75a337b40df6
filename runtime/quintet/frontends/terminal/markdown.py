"""A model's Markdown, shown as it streams. Each block is parsed for good once, so the cost is linear."""

import re

from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.text import Text

from ..shared.sanitize import readable
from .render import Verbatim

PROSE_COLUMNS = 120  # longer lines are hard to read
MAX_PARSED_CHARS = 100_000  # past this, parsing and wrapping would hold up the screen for seconds
TAIL_LINES, TAIL_CHARS = 12, 1500  # of the open block, which is parsed again for every frame

_PIECE = re.compile(r"[^\n]*\n|[^\n]+")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_SENTENCES = re.compile(r"[A-Za-z][A-Za-z0-9 ,.;:'?!/()-]{0,1000}\n*")  # which Markdown leaves as they are


def prose(text: str) -> RenderableType:
    if _SENTENCES.fullmatch(text := readable(text)):
        return Constrain(Text(text.rstrip()), PROSE_COLUMNS)
    from .marked_up import marked_up

    if len(text) <= MAX_PARSED_CHARS and (body := marked_up(text)):
        return Constrain(body, PROSE_COLUMNS)
    return Group(*map(Verbatim, text.rstrip().split("\n")))


class Blocks:
    """Cuts one streamed reply into blocks that no later text can change."""

    def __init__(self) -> None:
        self.closed = 0  # how many blocks are closed
        self._lines: list[str] = []  # the whole lines of the open block
        self._pieces: list[str] = []  # of its last line
        self._fence = self._fence_line = ""

    def feed(self, text: str) -> list[str]:
        """The blocks that this text closes."""
        closed = []
        for piece in _PIECE.findall(text):
            if self._at_gap() and not piece[0].isspace():
                closed.append("".join(self._lines))
                self._lines = []
            self._pieces.append(piece)
            if piece.endswith("\n"):
                self._end_line()
        self.closed += len(closed)
        return closed

    def open_block(self) -> str:
        return "".join([*self._lines, *self._pieces])

    def tail(self) -> str:
        """The end of the open block."""
        lines = [*self._lines[-TAIL_LINES:], "".join(self._pieces[-TAIL_CHARS:])]
        tail = "".join(line[-TAIL_CHARS:] for line in lines)[-TAIL_CHARS:]
        return tail if self._fence_line in tail else self._fence_line + tail

    def _at_gap(self) -> bool:
        return not (self._pieces or self._fence) and bool(self._lines) and self._lines[-1].isspace()

    def _end_line(self) -> None:
        self._lines.append(line := "".join(self._pieces))
        self._pieces = []
        if found := _FENCE.match(line):
            if not self._fence:
                self._fence, self._fence_line = found[1], line[:80].rstrip() + "\n"
            elif found[1].startswith(self._fence) and line.strip() == found[1]:
                self._fence = self._fence_line = ""
