"""How the front ends put changed tests to a person."""

import io

from rich.console import Console

from quintet import Allow, Deny, events
from quintet.frontends.acp.calls import card_for
from quintet.frontends.terminal.asks import question_for

DIFF = (
    "diff --git a/t.py b/t.py\n--- a/t.py\n+++ b/t.py\n@@ -1 +1 @@\n-assert add(2, 3) == 5\n+assert add(2, 3) == -1\n"
)
ASK = events.TestChangesRequested(request_id="r", tests=("t.py::test_add\x1b[2J",), files=("t.py",), diff=DIFF)


def test_the_terminal_shows_the_names_and_the_diff_as_text():
    question, console = question_for(ASK), Console(file=(shown := io.StringIO()), width=200)
    console.print(question.subject)
    assert [part in shown.getvalue() for part in ("t.py::test_add", "== -1", "\x1b")] == [True, True, False]
    assert [question.answer_to(typed) for typed in ("y", "n", "keep it")] == [Allow(), Deny(), Deny("keep it")]


def test_an_editor_gets_the_diff_on_a_card_of_its_own():
    card = card_for(ASK, (), "/work")
    assert (card.title, card.content[-1].new_text.strip()) == ("Review the changed tests", "assert add(2, 3) == -1")
