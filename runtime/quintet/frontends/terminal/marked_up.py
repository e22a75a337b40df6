"""Markdown as rich draws it. It is slow to import."""

from copy import copy
from functools import cache
from typing import ClassVar

from attrs import frozen
from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from .render import Hanging

MAX_DEPTH = 12  # six lists in one another; much deeper, the parser drops the text
# rich's own paint a black background, which suits only black terminals.
_THEME = Theme({"markdown.code": "cyan", "markdown.code_block": "none"})


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lexer = self.lexer_name if console.color_system else "text"
        yield Hanging("  ", Syntax(str(self.text).rstrip(), lexer, theme="ansi_dark", word_wrap=True))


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


_BLANK = _Markdown("", hyperlinks=False)  # a link shows where it leads. Making one builds a parser, so it is copied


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


def marked_up(text: str) -> RenderableType | None:
    """The text as Markdown. None if it is nested too deeply."""
    body = copy(_BLANK)
    body.parsed = _parser().parse(text)
    for token in (child for block in body.parsed for child in block.children or ()):
        token.type = "hardbreak" if token.type == "softbreak" else token.type  # models mean their line breaks
    return _Trimmed(body) if all(token.level <= MAX_DEPTH for token in body.parsed) else None
