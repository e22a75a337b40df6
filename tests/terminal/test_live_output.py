"""A running command's output, as the terminal and an editor show it."""

import io

import pytest
from rich.console import Console

from quintet import events
from quintet.frontends.terminal.event_view import EventView
from tests.terminal.test_rendering import event

RUNNING = [
    events.ToolStarted(call_id="c", tool="shell", arguments='{"command": "make"}', target="make"),
    events.ToolOutputDelta(call_id="c", text="\x1b[32mcompiling\x1b[0m\n10%\r5"),
    events.ToolOutputDelta(call_id="c", text="0% \x1b]0;title\x07\x08"),
]


def test_the_terminal_shows_the_end_until_the_result_replaces_it():
    view, console = EventView(), Console(file=io.StringIO())
    for payload in RUNNING:
        view.render(event(payload))
    console.print(*view.unfinished())
    assert console.file.getvalue().replace("│", "").split() == ["compiling", "50%", "\\x08"]
    view.render(event(events.ToolFinished(call_id="c", tool="shell", output="done", error=False)))
    assert view.unfinished() == []


def test_an_editor_gets_it_on_the_calls_card():
    pytest.importorskip("acp")
    from quintet.frontends.acp.updates import EditorView

    view = EditorView("/w", replay=False)
    first, *_, last = [update for payload in RUNNING for update in view.updates(event(payload))]
    assert (last.tool_call_id, "compiling\n50%" in last.content[0].content.text) == (first.tool_call_id, True)
