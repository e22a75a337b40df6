"""From renderables to the text that a terminal gets. Everything that is shown passes through here."""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import frozen
from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from ..shared.sanitize import exact, one_line

POINTER = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
_ASCII = str.maketrans(f"●◆○◐✓✗•·{POINTER}│─━▌…→↳⠋⠙⠹⠸⠼⠴⠦⠧", "*#oo+x*->|-=|.>>|/-\\|/-\\")


class Renderer:
    """Makes text whose colours, width and characters suit `file`. It writes nothing there."""

    def __init__(self, file: Any) -> None:
        self._console = Console(file=file, markup=False, emoji=False, highlight=False)

    @property
    def can_redraw(self) -> bool:
        return self._console.file.isatty() and not self._console.is_dumb_terminal

    @property
    def size(self) -> tuple[int, int]:
        return self._console.size

    def text(self, parts: Iterable[RenderableType], width: int | None = None) -> str:
        """Render whole lines, with no escape sequence but our own colours."""
        console = self._console
        options = console.options.update_width(width or console.width)
        lines = (line for part in parts for line in Segment.split_lines(console.render(part, options)))
        with console.capture() as capture:
            console.print(Segments(each for line in lines for each in _finished(line)), crop=False, end="")
        return self.spelled(capture.get())

    def spelled(self, text: str) -> str:
        """The text, with plain stand-ins for our marks, where the terminal's encoding lacks them."""
        return text if self._console.encoding.startswith("utf") else text.translate(_ASCII)


def _finished(line: list[Segment]) -> list[Segment]:
    """The line, trimmed and sanitized once more, since Markdown has its own spellings, such as &#x202e;."""
    while line and not line[-1].text.strip(" "):
        line.pop()
    if line and not (line[-1].style and line[-1].style.reverse):
        line[-1] = line[-1]._replace(text=line[-1].text.rstrip(" "))
    return [*(Segment(exact(text), style) for text, style, _ in line), Segment.line()]


@frozen
class Hanging:
    """A mark in the margin, and a body that keeps clear of it."""

    mark: str
    body: RenderableType
    style: str = "none"
    repeat: bool = False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        margin = cell_len(self.mark)
        inner = options.update_width(max(options.max_width - margin, 1))
        for number, line in enumerate(Segment.split_lines(console.render(self.body, inner))):
            yield Segment(self.mark if self.repeat or not number else " " * margin, Style.parse(self.style))
            yield from line
            yield Segment.line()


@frozen
class Verbatim:
    """One line of code or output, folded wherever the window ends, so that no space is lost."""

    line: str
    style: str = "none"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for piece in chop_cells(self.line.expandtabs(4), max(options.max_width, 2)) or [""]:
            yield Segment(piece, Style.parse(self.style))
            yield Segment.line()


@frozen
class Row:
    """One line of styled parts, like `line` but far cheaper, for lists of thousands."""

    parts: Sequence[tuple[str, str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        segments = [Segment(text, Style.parse(style or "none")) for text, style in self.parts]
        if cell_len("".join(text for text, _ in self.parts).rstrip()) > options.max_width:
            *segments, last = Segment.adjust_line_length(segments, options.max_width - 1)
            segments.append(last._replace(text=f"{last.text}…"))
        yield from (*segments, Segment.line())


@frozen
class CommandHint:
    """A command to copy, which therefore stays on one line however narrow the window is."""

    purpose: str
    command: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from (Segment(f"  {self.purpose}", Style(dim=True)), Segment(self.command), Segment.line())


def line(*parts: str | tuple[str, str]) -> Text:
    """Words, each with its style if it has one, cut off at the window's edge."""
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def words(text: str, style: str = "") -> Text:
    """Untrusted text as one paragraph."""
    return Text(one_line(text), style)


def table(*headers: str | Column) -> Table:
    columns = [Column(each, overflow="fold") if isinstance(each, str) else each for each in headers]
    shown = any(column.header for column in columns)
    return Table(*columns, box=None, pad_edge=False, header_style="dim", show_header=shown)
