"""A model's Markdown, shown as it streams. Each block is parsed for good once, so the cost is linear."""

import re
from functools import cache
from typing import ClassVar

from attrs import frozen
from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from ..shared.sanitize import readable
from .render import Hanging, Verbatim

PROSE_COLUMNS = 120  # longer lines are hard to read
MAX_PARSED_CHARS = 100_000  # past this, parsing and wrapping would hold up the screen for seconds
MAX_DEPTH = 12  # six lists in one another; much deeper, the parser drops the text
TAIL_LINES, TAIL_CHARS = 12, 1500  # of the open block, which is parsed again for every frame

_PIECE = re.compile(r"[^\n]*\n|[^\n]+")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
# rich's own paint a black background, which suits only black terminals.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Hanging("  ", Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True))


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


_ELEMENTS = {"fence": _Code, "code_block": _Code, "heading_open": _Heading, "table_open": _Table}


@cache
def _parser() -> MarkdownIt:
    """A parser that hides nothing: `List<String>` is text, and so is the address of an image or a reference."""
    return MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["image", "reference"])


class _Markdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | _ELEMENTS

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # a link shows where it leads
        self.parsed = _parser().parse(text)
        for token in (child for block in self.parsed for child in block.children or ()):
            token.type = "hardbreak" if token.type == "softbreak" else token.type  # models mean their line breaks


@frozen
class _Trimmed:
    """Markdown without the blank lines that rich puts around lists and tables."""

    body: _Markdown

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with console.use_theme(_THEME):
            lines = list(Segment.split_lines(console.render(self.body, options)))
        filled = [number for number, line in enumerate(lines) if any(each.text.strip() for each in line)]
        for line in lines[filled[0] : filled[-1] + 1] if filled else ():
            yield from (*line, Segment.line())


def prose(text: str) -> RenderableType:
    text = readable(text)
    body = _Markdown(text) if len(text) <= MAX_PARSED_CHARS else None
    if body and all(token.level <= MAX_DEPTH for token in body.parsed):
        return Constrain(_Trimmed(body), PROSE_COLUMNS)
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
