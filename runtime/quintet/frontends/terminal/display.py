"""The bottom of the screen during a conversation. All of this runs on prompt_toolkit's thread."""

import sys
from collections.abc import Callable, Iterable, Sequence

from prompt_toolkit import ANSI, Application
from prompt_toolkit.completion import Completer
from prompt_toolkit.filters import has_completions, is_searching
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    CompletionsMenu,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import RenderableType
from rich.text import Text

from .completion import open_history
from .event_view import EventView
from .keyboard import Key, Keyboard
from .render import POINTER, Renderer, line

FRAME_SECONDS = 0.1
INPUT_LINES, MENU_LINES = 12, 8
# How long an Esc may be the start of a longer key, such as Alt-Enter.
ESCAPE_SECONDS = 0.1

_STYLE = {
    "rule": "ansibrightblack",
    "mark": "bold ansiblue",
    "completion-menu": "bg:default default",
    "completion-menu.completion.current": "noreverse bold bg:default ansicyan",
    "completion-menu.meta.completion": "bg:default ansibrightblack",
    "completion-menu.meta.completion.current": "bg:default ansicyan",
}


class Display:
    """The reply so far, the input and the status, drawn below the finished output in the terminal's own history."""

    def __init__(self, completer: Completer, send: Callable[[str | Key], None]) -> None:
        self.view, self.keyboard = EventView(), Keyboard(completer, open_history(), send)
        self.modes: Sequence[str] = ()
        self._renderer = Renderer(sys.stdout)
        output = create_output(sys.stdout)
        output.enable_cpr = False  # type: ignore[attr-defined]  # or the input would fill the screen, and wait to do so
        self.app = Application[None](
            layout=self._layout(),
            key_bindings=self.keyboard.bindings(),
            style=Style.from_dict(_STYLE),
            output=output,
            erase_when_done=True,
            min_redraw_interval=FRAME_SECONDS / 4,
        )
        self.app.timeoutlen = self.app.ttimeoutlen = ESCAPE_SECONDS

    def print(self, parts: Sequence[RenderableType]) -> None:
        """Print above the input. Unlike `run_in_terminal`, this stays raw, so no key is echoed or signals."""
        if parts:
            text = self._renderer.text(parts, self._columns)
            self.app.renderer.erase()
            self.app.output.write_raw(text)
            self.app.output.flush()

    def tick(self) -> None:
        if self.view.status.activity():
            self.app.invalidate()

    @property
    def _columns(self) -> int:
        return self.app.output.get_size().columns

    def _layout(self) -> Layout:
        search = SearchToolbar(forward_search_prompt="search: ", backward_search_prompt="search: ")
        typing = Window(
            BufferControl(self.keyboard.buffer, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=INPUT_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda number, wraps: [
                ("class:mark", "  " if number or wraps else self._renderer.spelled(f"{POINTER} "))
            ],
        )
        rule = Window(char=self._renderer.spelled("─"), height=1, style="class:rule")
        footer = ConditionalContainer(self._window(self._footer), ~has_completions & ~is_searching)
        rows: list[AnyContainer] = [
            self._window(self._moving),
            rule,
            typing,
            rule,
            search,
            CompletionsMenu(MENU_LINES),
            footer,
        ]
        return Layout(HSplit(rows, align=VerticalAlign.TOP), typing)

    def _window(self, parts: Callable[[], Iterable[RenderableType]]) -> Window:
        def text() -> ANSI:
            room = max(self.app.output.get_size().rows - 5, 1)
            return ANSI("\n".join(self._renderer.text(parts(), self._columns).split("\n")[:-1][-room:]))

        return Window(FormattedTextControl(text), dont_extend_height=True)

    def _moving(self) -> Iterable[RenderableType]:
        if asking := self.keyboard.asking:
            return [Text(), asking.question.menu(None if self.keyboard.buffer.text else asking.chosen)]
        activity = self.view.status.activity("Esc interrupts")
        return [*self.view.unfinished(), Text(), *([activity] if activity else [])]

    def _footer(self) -> Iterable[RenderableType]:
        if self.keyboard.armed:
            return [line(("  Ctrl-C again to leave", "yellow"))]
        return [line(("  " + " · ".join([*self.view.status.figures, *self.modes]), "dim"))]
